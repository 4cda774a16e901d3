"""Argument checks that hold in eager mode and under both exporters."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

IntOrPair = int | Sequence[int]
Pair = tuple[int, int]


@contextmanager
def untraced() -> Iterator[None]:
    """Keeps what runs inside out of a TorchScript trace. PyTorch has no public way to do so."""
    if not torch.jit.is_tracing():
        yield
        return
    trace = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        yield
    finally:
        torch._C._set_tracing_state(trace)


def sizes(name: str, tensor: Tensor, *ranks: int) -> list[int]:
    """The shape as integers (a trace would give tensors), if it has one of the ranks."""
    with untraced():
        shape = list(tensor.shape)
    if ranks and len(shape) not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} must have {wanted} dimensions, but has shape {shape}")
    return shape


def expect_shape(name: str, tensor: Tensor, expected: list[int]) -> None:
    actual = sizes(name, tensor)
    if actual != expected:
        raise ValueError(f"{name} must have shape {expected}, but has {actual}")


def quotient(what: str, total: int, by_what: str, divisor: int) -> int:
    if divisor < 1 or total < 1 or total % divisor:
        raise ValueError(f"{what} ({total}) must be a positive multiple of {by_what} ({divisor})")
    return int(total // divisor)


def pair(name: str, value: IntOrPair, least: int) -> Pair:
    """(height, width) from one number or two."""
    try:
        with untraced():
            values = [*map(operator.index, value if isinstance(value, Sequence) else [value])]
    except TypeError:
        values = []
    if len(values) not in (1, 2) or min(values) < least:
        raise ValueError(f"{name} must be one or two integers of at least {least}, not {value!r}")
    return values[0], values[-1]
