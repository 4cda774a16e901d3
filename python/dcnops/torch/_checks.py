"""Argument checks that hold in eager mode and under both exporters."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

IntOrPair = int | Sequence[int]
Pair = tuple[int, int]


@contextmanager
def untraced() -> Iterator[None]:
    """For reading values that are meant to stay out of a trace, without its warning."""
    if not torch.jit.is_tracing():
        yield
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        yield


def sizes(name: str, tensor: Tensor, *ranks: int) -> list[int]:
    """The shape as integers (a trace would give tensors), if it has one of the ranks."""
    with untraced():
        shape = [int(size) if isinstance(size, Tensor) else size for size in tensor.shape]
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
    with untraced():
        values = [int(item) for item in value] if isinstance(value, Sequence) else [int(value)]
    if len(values) not in (1, 2) or min(values) < least:
        raise ValueError(f"{name} must be one or two integers of at least {least}, not {value}")
    return values[0], values[-1]
