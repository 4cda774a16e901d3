"""Points an operator's global name at dcnops, for the threads that are inside a swapped layer.

Global names are shared between threads and models. So while any swapped layer runs, the name holds
a switch, which gives everyone else the original.
"""

import functools
import threading
from collections import Counter
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from ._recognition import ORIGINALS, original, stand_in
from ._references import Reference
from ._stand_ins import Operator, running

_lock = threading.RLock()
_users: Counter[tuple[int, str]] = Counter()
_switches: dict[int, object] = {}  # by the id of the original, which the switch keeps alive


def install(references: Iterable[Reference]) -> None:
    with _lock:
        for namespace, name in references:
            _users[id(namespace), name] += 1
            theirs = original(namespace[name])
            if id(theirs) not in _switches and (ours := stand_in(theirs)):
                switch = _switches[id(theirs)] = _switch(theirs, ours)
                ORIGINALS[id(switch)] = theirs
            namespace[name] = _switches.get(id(theirs), theirs)


def remove(references: Iterable[Reference]) -> None:
    """Undoes one `install`."""
    with _lock:
        for namespace, name in references:
            _users[id(namespace), name] -= 1
            if not _users[id(namespace), name]:
                namespace[name] = original(namespace[name])


def _switch(theirs: Any, ours: Operator) -> object:
    if not isinstance(theirs, FunctionType):
        return _ObjectSwitch(theirs, ours)

    @functools.wraps(theirs)
    def switch(*args: Any, **kwargs: Any) -> Any:
        return (theirs if running.precision is None else ours)(*args, **kwargs)

    vars(switch)["__prepare_scriptable__"] = lambda: theirs  # for torch.jit.script
    return switch


class _ObjectSwitch:
    """For an autograd function, its `apply`, or an operator of torch.ops."""

    def __init__(self, theirs: Any, ours: Operator) -> None:
        self.theirs, self.ours = theirs, ours

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self.theirs if running.precision is None else self.ours)(*args, **kwargs)

    def apply(self, *args: Any) -> Any:
        return (self.theirs.apply if running.precision is None else self.ours)(*args)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "theirs"), name)
