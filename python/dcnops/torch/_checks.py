"""Reads shapes and settings as plain numbers, in eager mode and under both exporters."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from dcnops._native import rules
from dcnops._schema import PRECISIONS

from ._private import untraced

Result = TypeVar("Result")


def on_shapes(
    rule: Callable[..., Result], tensors: tuple[Tensor | None, ...], *rest: Any
) -> Result:
    """Calls `rule` with the tensors' shapes as integers, where a trace would give tensors."""
    if torch.jit.is_tracing():
        with untraced():
            return on_shapes(rule, tensors, *rest)
    return rule(*[None if tensor is None else tensor.shape for tensor in tensors], *rest)


def sizes(name: str, tensor: Tensor, *ranks: int) -> list[int]:
    """The shape, if it has one of the ranks."""
    shape: list[int] = on_shapes(list, (tensor,))
    return list(rules.ranked(name, shape, *ranks)) if ranks else shape


def check_tensors(optional: str = "", /, **tensors: object) -> None:
    """Those whose names `optional` lists may be None."""
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor) and not (tensor is None and name in optional.split()):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")


def check_precision(precision: str) -> str:
    return rules.one_of("precision", precision, PRECISIONS)
