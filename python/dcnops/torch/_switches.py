"""Points an operator's global name at dcnops, for the threads that are inside a swapped layer.

Global names are shared between threads and models. So while any swapped layer runs, the name holds
a switch, which gives everyone else the original.
"""

import functools
import threading
import weakref
from collections import Counter
from types import FunctionType
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from ._asserts import SkipTensorAsserts
from ._recognition import ORIGINALS, original, stand_in
from ._references import Reference, references
from ._stand_ins import Operator, running

_lock = threading.RLock()
_users: Counter[tuple[int, str]] = Counter()
_switches: dict[int, object] = {}  # by the id of the original, which the switch keeps alive
# The names to switch, for each class of layer.
names: weakref.WeakKeyDictionary[type, list[Reference]] = weakref.WeakKeyDictionary()


def run(precision: str, layer_class: type, function: Operator, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function` as a part of a swapped layer."""
    outer, running.layer = running.layer, (precision, layer_class)
    try:
        if torch.compiler.is_dynamo_compiling():
            _install_for_good(layer_class)
            return function(*args, **kwargs)
        return _run_switched(layer_class, function, args, kwargs)
    finally:
        running.layer = outer


def _run_switched(layer_class: type, function: Operator, args: Any, kwargs: Any) -> Any:
    _install(found := _names_in(layer_class))
    try:
        if torch.compiler.is_exporting():
            with SkipTensorAsserts():
                return function(*args, **kwargs)
        return function(*args, **kwargs)
    finally:
        _remove(found)


@torch.compiler.assume_constant_result
def _install_for_good(layer_class: type) -> bool:
    """torch.compile calls this as it traces, and checks before each run that no name changed."""
    _install([(n, name) for n, name in _names_in(layer_class) if stand_in(n[name])])
    return True


def _checkpoint(function: Operator, *args: Any, **kwargs: Any) -> Any:
    """The backward pass calls `function` again, long after the layer has returned."""
    return checkpoint(functools.partial(run, *running.layer, function), *args, **kwargs)


def _inside(value: object) -> Operator | None:
    return _checkpoint if original(value) is checkpoint else stand_in(value)


def _names_in(layer_class: type) -> list[Reference]:
    if (found := names.get(layer_class)) is None:
        every = references(layer_class, stand_in)
        found = names[layer_class] = [(n, name) for n, name in every if _inside(n[name])]
    return found


def _install(found: list[Reference]) -> None:
    with _lock:
        for namespace, name in found:
            _users[id(namespace), name] += 1
            theirs = original(namespace[name])
            if id(theirs) not in _switches and (ours := _inside(theirs)):
                switch = _switches[id(theirs)] = _switch(theirs, ours)
                ORIGINALS[id(switch)] = theirs
            namespace[name] = _switches.get(id(theirs), theirs)


def _remove(found: list[Reference]) -> None:
    with _lock:
        for namespace, name in found:
            _users[id(namespace), name] -= 1
            if not _users[id(namespace), name]:
                namespace[name] = original(namespace[name])


def _switch(theirs: Any, ours: Operator) -> object:
    if not isinstance(theirs, FunctionType):
        return _ObjectSwitch(theirs, ours)

    @functools.wraps(theirs)
    def switch(*args: Any, **kwargs: Any) -> Any:
        return (theirs if running.layer is None else ours)(*args, **kwargs)

    vars(switch)["__prepare_scriptable__"] = lambda: theirs  # for torch.jit.script
    return switch


class _ObjectSwitch:
    """For an autograd function, its `apply`, or an operator of torch.ops."""

    def __init__(self, theirs: Any, ours: Operator) -> None:
        self.theirs, self.ours = theirs, ours

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self.theirs if running.layer is None else self.ours)(*args, **kwargs)

    def apply(self, *args: Any) -> Any:
        return (self.theirs.apply if running.layer is None else self.ours)(*args)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "theirs"), name)
