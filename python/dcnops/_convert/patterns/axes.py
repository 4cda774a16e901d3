"""Tells the axes of a region's result apart, by what changes along each."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import indexing
from dcnops._convert.analysis.elements import Elements, ranks
from dcnops._convert.analysis.lineage import Lineage
from dcnops._convert.analysis.normal import NormalForm
from dcnops._convert.patterns import terms
from dcnops._convert.patterns.regions import Region
from dcnops._convert.patterns.samplers import Sampler

_NEXT_TENSOR = 2**32  # stands for the step from one tensor to another, as from head to head


@dataclass(frozen=True)
class Digit:
    """A part of the result's flat index. A Reshape may have merged several into one axis."""

    size: int
    stride: int
    plane_stride: int
    """In the tensor that the maps come from."""
    coordinate_stride: int | None
    """In the tensor that the coordinates come from; None if they stay the same."""


def count(digits: Sequence[Digit]) -> int:
    return math.prod(digit.size for digit in digits)


def offset(digits: Sequence[Digit], numbers: np.ndarray) -> np.ndarray:
    """In the result, of steps along the axis that `digits` make up, the outermost first."""
    return indexing.restride(numbers, [d.size for d in digits], [d.stride for d in digits])


class Axes:
    """Of a region at one input size.

    A copy of an element may be the layer's own doing, as when it repeats its input for each
    point, or may be how that input was made. With `sees_copies`, it counts as the same element.
    """

    def __init__(self, form: NormalForm, region: Region, sees_copies: bool) -> None:
        self.form, self._region, self._sees_copies = form, region, sees_copies
        rounded = [frozenset(Sampler(form, value).rounded) for value in region.samplers]
        self.samplers = {
            value: Sampler(form, value, is_2d=rounded.count(own) > 2)
            for value, own in zip(region.samplers, rounded, strict=True)
        }
        self._across = int(self.samplers[region.samplers[0]].map.resting == 0)
        """The axis whose coordinate tells the places apart."""
        digits = list(self._digits())[::-1]
        self.filters = [d for d in digits if not d.plane_stride and d.coordinate_stride is None]
        """The same samples, with other weights."""
        places = [d for d in digits if not d.plane_stride and d.coordinate_stride is not None]
        self.places = sorted(places, key=lambda digit: -abs(digit.coordinate_stride or 0))
        """Pixels or queries."""
        self.planes = [digit for digit in digits if digit.plane_stride]
        """Images, groups and channels."""
        self.width = self._width()
        """The places in a row, if they are pixels."""

    @property
    def points(self) -> int:
        """The most at which one GridSample reads a plane."""
        grids = (value for value, sampler in self.samplers.items() if not sampler.is_gather)
        return max((math.prod(self.form.shape(value)[2:]) for value in grids), default=0)

    def batches(self) -> Iterator[list[Digit]]:
        """A group that has coordinates of its own is like an image, so each split is an option."""
        own = [digit for digit in self.planes if digit.coordinate_stride is not None]
        own.sort(key=lambda digit: -digit.plane_stride)
        return (own[:length] for length in range(len(own) + 1))

    def source(self, lineage: Lineage) -> Elements:
        """The elements, where they are told apart."""
        return lineage.roots() if self._sees_copies else (*lineage.shared(), lineage.start)[0]

    def edges(self, sampler: ir.Value, axis: int) -> tuple[int, int]:
        """The size of its map, and the margin of zeros."""
        found = self.samplers[sampler].map
        return found.extent[axis], max(found.first[axis], 0)

    def _first_terms(self, index: np.ndarray) -> tuple[Lineage, Lineage]:
        """The plane and a coordinate of one sample in each output. Those become the columns."""
        owners, planes, rows, edges = [], [], [], []
        missing = np.ones(len(index), bool)
        for block in terms.expand(self.form, self._region, index[None], only_first=True):
            if block.value in self.samplers and missing[block.owner].any():
                points = self.samplers[block.value].locate(block.index)
                new = missing[block.owner[points.columns]]
                owners.append(block.owner[points.columns][new])
                planes.append(points.planes[new])
                rows.append((points.y, points.x)[self._across][new])
                edges += [self.edges(block.value, self._across)] * new.sum()
                missing[owners[-1]] = False
            if not missing.any():
                order = np.argsort(np.hstack(owners))
                y = Lineage(self.form, Elements.join(rows)[order], True, np.array(edges)[order].T)
                return Lineage(self.form, Elements.join(planes)[order]), y
        raise indexing.Irregular

    def _digits(self) -> Iterator[Digit]:
        """From the innermost. A digit ends with its axis, or where an index stops being even."""
        shape = self.form.shape(self._region.end)
        steps = _divisors(math.prod(shape))[:-1]
        planes, coordinates = map(_changes, self._first_terms(np.array([0, *steps])))
        changes = dict(zip(steps, np.hstack([planes, coordinates]), strict=True))
        stride = 1
        for end in itertools.accumulate(shape[::-1], int.__mul__):
            while stride < end:
                sizes = _divisors(end // stride)[1:]
                ends = (n for n in sizes[:-1] if (changes[n * stride] != n * changes[stride]).any())
                size, probe = next(ends, sizes[-1]), steps.index(stride)
                plane = int(planes[probe, -1 if self._sees_copies else 0])
                near, far = coordinates[probe, [0, -1]].tolist()
                yield Digit(size, stride, plane, far if near else None)
                stride *= size

    def _width(self) -> int:
        steps = _divisors(count(self.places))
        _, y = self._first_terms(offset(self.places, np.array([0, *steps[:-1]])))
        roots = y.roots()
        is_resting = all(self.form.trace.is_constant(value) for value, _ in roots.by_tensor())
        rows = roots.numbers(self.form)[0] if is_resting else roots.shift[0]
        # A new row moves y, and brings x back.
        is_new_row = (abs(rows[1:] - rows[0]) > 0.5) != self._across
        is_new_row &= self.samplers[self._region.samplers[0]].map.extent[0] > 1 or not self._across
        return steps[int(np.argmax([*is_new_row, True]))]


def _changes(lineage: Lineage) -> np.ndarray:
    """From the first column to each other, in each tensor on the way: [columns - 1, tensors]."""
    start = lineage.start.index[0] + ranks(lineage.start.which) * _NEXT_TENSOR
    index = np.column_stack([start, *(elements.index[0] for elements in lineage.shared())])
    return index[1:] - index[0]


def _divisors(number: int) -> list[int]:
    small = np.flatnonzero(number % np.arange(1, math.isqrt(number) + 1) == 0) + 1
    return sorted({*small.tolist(), *(number // small).tolist()})
