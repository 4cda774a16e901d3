"""Finds the global names that a module's forward pass can use."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

Namespace = dict[str, Any]
Reference = tuple[Namespace, str]

_LIBRARIES = sys.stdlib_module_names | {"dcnops", "numpy", "torch"}


def attributes(module: object) -> dict[str, Any]:
    """The instance's own, and its class's functions that take no `self`."""
    found: dict[str, Any] = {}
    for owner in reversed(type(module).__mro__):
        found |= vars(owner)
    static = {
        name: value.__func__ if isinstance(value, staticmethod) else value
        for name, value in found.items()
        if not isinstance(value, FunctionType)
    }
    return {name: value for name, value in (static | vars(module)).items() if callable(value)}


def references(module_class: type, is_end: Callable[[object], object]) -> Iterator[Reference]:
    """Each (namespace, name) mentioned by `forward`, or by a method or function that it leads to.

    Dotted names such as torchvision.ops.deform_conv2d are followed through their modules. A
    function for which `is_end` holds is not entered.
    """
    classes = module_class.__mro__
    pending = [vars(owner).get("forward") for owner in classes]
    seen = set()
    while pending:
        function = pending.pop()
        while isinstance(function, staticmethod | classmethod | partial):
            function = function.func if isinstance(function, partial) else function.__func__
        if not isinstance(function, FunctionType) or function in seen:
            continue
        seen.add(function)
        pending += [each for each in _wrapped(function) if not is_end(each)]
        if function.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES:
            continue
        names = _names(function.__code__)
        pending += [vars(owner).get(name) for owner in classes for name in names]
        for namespace in _namespaces(function.__globals__, names):
            for name in names & namespace.keys():
                if not is_end(value := namespace[name]):
                    members = map(vars(value).get, names) if isinstance(value, type) else ()
                    pending += [value, *members]
                yield namespace, name


def _wrapped(function: FunctionType) -> Iterator[object]:
    """What a decorator's result may call, whether or not it used functools.wraps."""
    yield inspect.unwrap(function)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            yield cell.cell_contents


def _names(code: CodeType) -> set[str]:
    nested = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*nested)


def _namespaces(start: Namespace, names: set[str]) -> list[Namespace]:
    """`start`, and those of the modules that the names lead to, also by an import in the code."""
    found = {id(start): start}
    pending = [start, sys.modules]
    while pending:
        namespace = pending.pop()
        for value in map(namespace.get, names):
            if isinstance(value, ModuleType) and id(vars(value)) not in found:
                found[id(vars(value))] = vars(value)
                pending.append(vars(value))
    return list(found.values())
