"""Runs another project's attention function on a small input, to learn what it takes.

Projects give the same name and arguments to functions that lay their value out in different ways,
and the shapes of a call do not always tell which: RF-DETR has 16 heads of 16 channels.
"""

import enum
import functools
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from . import _compute
from ._stand_ins import Operator, attention_core_v2, on_levels, on_planes

_SHAPES, _STARTS, _POINTS = [(3, 5), (2, 4)], [0, 15], [3, 3]


class Verdict(enum.Enum):
    DIFFERS = enum.auto()
    DOES_NOT_RUN = enum.auto()


@functools.cache
def probe(theirs: Operator, core: Operator) -> Operator | Verdict:
    """`core`, for the layout in which `theirs` gives attention's result."""
    # A new thread is outside the caller's trace, export, autocast and default device.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_probe, theirs, core).result()


def _probe(theirs: Operator, core: Operator) -> Operator | Verdict:
    random = functools.partial(torch.rand, generator=torch.Generator().manual_seed(0))
    value, weights = random(2, 23, 4, 6), random(2, 5, 4, 2, 3)
    locations = 1.4 * random(2, 5, 4, 2, 3, 2) - 0.2  # Some lie outside, to show the border.
    levels = torch.tensor(_SHAPES), torch.tensor(_STARTS)
    expected = _compute.attention(value, *levels, locations, weights, points=_POINTS, softmax=False)

    planes = value.permute(0, 2, 3, 1).contiguous()
    layouts: list[tuple[Any, Operator]] = [
        (value, core),
        (planes, functools.partial(on_planes, core)),
        (planes.split([15, 8], 3), functools.partial(on_levels, core)),
    ]
    counts = [_POINTS] if core is attention_core_v2 else []
    verdict = Verdict.DOES_NOT_RUN
    for laid_out, stand_in in layouts:
        for arguments in _forms(locations, weights):
            with suppress(Exception):  # A form that it does not take can fail in any way.
                actual = theirs(laid_out, *arguments, *counts)
                verdict = Verdict.DIFFERS
                if actual.shape == expected.shape and actual.allclose(expected, 0.01, 0.01):
                    return stand_in
    return verdict


def _forms(locations: Tensor, weights: Tensor) -> Iterator[tuple[Any, ...]]:
    """Shapes as a tensor or a list, and levels and points apart or joined."""
    return itertools.product(
        (torch.tensor(_SHAPES), _SHAPES),
        (locations, locations.flatten(3, 4)),
        (weights, weights.flatten(3)),
    )
