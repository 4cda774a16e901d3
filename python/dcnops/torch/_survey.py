"""Sorts a model's layers: those that swap knows, our own, and those that it must leave."""

import re
from functools import partial
from typing import Any

import torch
from torch import nn

from ._layers import is_swapped
from ._recognition import Unknown, forward_stand_in, name_of, recognise, stand_in
from ._references import attributes, references

_DEFORMABLE_NAME = re.compile("deform(able)?_?(conv|att|roi)|dcn(?!n)", re.IGNORECASE)


class Survey:
    def __init__(self, model: nn.Module) -> None:
        self.known: set[nn.Module] = set()
        self.ours: set[nn.Module] = set()
        # Each is a name, with the reason.
        self.left: set[str] = set()
        self._globals: dict[type, list[Any]] = {}
        self._visit(model, is_part=False)

    def _visit(self, module: nn.Module, is_part: bool) -> bool:
        """Whether it, or something in it, is a deformable layer. `is_part` if it lies in one."""
        is_layer = self._sort(module)
        inside = [self._visit(child, is_part or is_layer) for child in module.children()]
        if is_layer or any(inside):
            return True
        if reason := None if is_part else self._suspicion(module):
            self.left.add(f"{type(module).__name__} ({reason})")
        return bool(reason)

    def _sort(self, module: nn.Module) -> bool:
        """By the operators that the module itself calls. False if there are none."""
        if _is_ours(type(module)):
            self.ours.add(module)
            return True
        layer, reasons, is_known = type(module).__name__, set(), is_swapped(module)
        try:
            is_known |= forward_stand_in(type(module), module) is not None
        except Unknown as reason:
            reasons.add(f"{layer} ({reason})")
        is_ours = any(map(_is_ours, type(module).__mro__))
        for value in self._values(module):
            is_ours |= _is_ours(value)
            try:
                is_known |= recognise(value) is not None
            except Unknown as reason:
                reasons.add(f"{name_of(value)} in {layer} ({reason})")
        if is_known:
            self.known.add(module)
        elif is_ours:
            self.ours.add(module)
        self.left |= reasons
        return is_known or is_ours or bool(reasons)

    def _suspicion(self, module: nn.Module) -> str | None:
        """Why a module that calls no operator is left, if it looks deformable."""
        name = getattr(module, "original_name", type(module).__name__)  # of a scripted one
        is_named = _DEFORMABLE_NAME.search(name) and any(True for _ in module.parameters())
        if not is_named and not any("offset" in name for name, _ in module.named_children()):
            return None
        if isinstance(module, torch.jit.ScriptModule):
            return f"it is a scripted {name}; try accelerate()" if is_named else None
        if any(value is nn.functional.grid_sample for value in self._values(module)):
            return "it calls grid_sample itself, which `dcnops convert` may fuse after an export"
        has_filter = any(weight.ndim == 4 for weight in module.parameters(recurse=False))
        return "it calls no known operator by name in `forward`" if is_named or has_filter else None

    def _values(self, module: nn.Module) -> list[Any]:
        """Those of the global names that its forward pass can use, and of its attributes."""
        if type(module) not in self._globals:
            found = references(type(module), stand_in)
            self._globals[type(module)] = [namespace[name] for namespace, name in found]
        return [*self._globals[type(module)], *attributes(module).values()]


def _is_ours(value: Any) -> bool:
    value = value.func if isinstance(value, partial) else value
    return str(getattr(value, "__module__", None)).startswith(f"{__package__}.")
