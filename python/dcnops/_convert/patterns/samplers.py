"""Where a GridSample, or a gather at rounded coordinates, reads its map."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import indexing
from dcnops._convert.analysis.elements import Elements, ranks
from dcnops._convert.analysis.evaluation import evaluate, grid_reads
from dcnops._convert.analysis.indexing import LOST
from dcnops._convert.analysis.lineage import Lineage
from dcnops._convert.analysis.normal import GATHERS, Kind, NormalForm
from dcnops._errors import Refusal

_GUESSES = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])
"""Coordinates, of which some pair lies in the map, whatever its padding."""
_SIZES = 8  # as many numbers as a shape may have
_LENGTHS = (2**9, 2**14, 2**20)  # of the lines along which a map is measured

Pixels = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The index that is read at each pair of whole coordinates."""


class Unrelated(Refusal):
    """It is no deformable layer, so there is nothing to report."""


@dataclass(frozen=True)
class Map:
    """A sampler's planes, without the zeros that were put around them. Pairs are (y, x)."""

    tensor: ir.Value
    extent: tuple[int, ...]
    strides: tuple[int, ...]
    first: tuple[int, ...] = (0, 0)
    """The sampler's coordinates of the first pixel."""
    resting: int | None = None
    """The axis along which the indices are constants, if there is one."""


@dataclass(frozen=True)
class Points:
    """Samples. Their coordinates are in pixels of the map."""

    columns: np.ndarray
    """Of the elements that were asked for, those that read the map."""
    planes: Elements
    """Each plane's first pixel."""
    y: Elements
    x: Elements


def rounded_values(form: NormalForm, value: ir.Value) -> set[ir.Value]:
    """The real values whose rounding gives the indices of the gather that makes `value`."""
    floored, truncated = set[ir.Value](), set[ir.Value]()
    stack, seen = [form.step(value).inputs[1]], set[ir.Value]()
    while stack:
        if (top := stack.pop()) in seen or form.is_constant(top):
            continue
        seen.add(top)
        step = form.step(top)
        if step.op_type in ("Floor", "Ceil", "Round"):
            floored.add(step.inputs[0])
        elif step.kind in (Kind.MOVE, Kind.MAP):
            dtype = form.shapes.dtype(step.inputs[0])
            if (step.kind, step.op_type) == (Kind.MAP, "Cast") and dtype and not dtype.is_integer():
                truncated |= {step.inputs[0]} if dtype != ir.DataType.BOOL else set()
            stack.extend(step.data)
    return floored or truncated


def resting_coordinates(form: NormalForm, gather: ir.Value) -> set[ir.Value]:
    """What follows from the sizes and is rounded into its indices, as along a snake."""
    found, stack, seen = set(), [form.step(gather).inputs[1]], set[ir.Value]()
    while stack:
        value = stack.pop()
        if value in seen or math.prod(form.trace.shape(value) or ()) <= _SIZES:
            continue
        seen.add(value)
        step = form.step(value)
        if step.op_type == "Floor":
            found |= {v for v in step.inputs if form.is_constant(v) and not form.is_fixed(v)}
        elif step.kind in (Kind.MOVE, Kind.MAP):
            stack.extend(step.data)
    return found


class Sampler:
    def __init__(self, form: NormalForm, value: ir.Value, is_2d: bool = False) -> None:
        """`is_2d` tells that of a gather which rounds only one coordinate."""
        self._is_2d = is_2d
        self.form, self.value, self.step = form, value, form.step(value)
        self.is_gather = self.step.op_type in GATHERS
        self.rounded = rounded_values(form, value) if self.is_gather else set()
        self._chain = _padded_chain(form, self.step.inputs[0])
        self._swaps = False
        """Whether a gather's first coordinate is x."""

    @functools.cached_property
    def map(self) -> Map:
        data, first = self.step.inputs[0], np.zeros((1, 1), np.int64)
        if not self.is_gather:
            grid_reads(self.form, self.step, first)
            height, width = self.form.shape(data)[2:]
            if not self._chain:
                return Map(data, (height, width), (width, 1))
            return self._measure(
                lambda i, j: np.where(
                    (np.minimum(i, j) >= 0) & (i < height) & (j < width), i * width + j, LOST
                )
            )
        pair = self._coordinates(first)
        found = self._measure(lambda i, j: self._gather(first, pair, i, j).ravel())
        if not pair[0].scale.any():
            found = self._with_resting_axis(found) if self._is_2d else replace(found, resting=0)
        if 0 < found.strides[0] < found.strides[1]:
            self._swaps, resting = True, None if found.resting is None else 1
            return Map(
                found.tensor, found.extent[::-1], found.strides[::-1], found.first[::-1], resting
            )
        return found

    def _with_resting_axis(self, line: Map) -> Map:
        """The axis next to that of `line`, as the nearest 4-D tensor upstream has it."""
        (_, length), (_, stride) = line.extent, line.strides
        shape = self.form.shape(self.step.inputs[0])
        unit = indexing.strides_of(shape)[self.step.settings.get("axis", 0)]
        step = unit if stride > unit else stride * length
        probes = Elements.of(line.tensor, np.array([[0], [step % self.form.size(line.tensor)]]))
        for found in Lineage(self.form, probes).shared():
            own = self.form.shape(found.tensors[0])
            for size, distance in zip(own, indexing.strides_of(own), strict=True):
                if len(own) == 4 and size > 1 and distance == found.index[1, 0]:
                    return Map(line.tensor, (size, length), (step, stride), (0, line.first[1]), 0)
        raise Refusal("its map is not 2-D")

    def locate(self, index: np.ndarray) -> Points:
        """For a gather, each element is one corner, and is taken for the top left one."""
        found, columns = self.map, np.arange(index.shape[1])
        if not self.is_gather:
            plane, axes = grid_reads(self.form, self.step, index)
            corner = found.first[0] * self.form.shape(self.step.inputs[0])[3] + found.first[1]
            y, x = (
                Elements.of(self.step.inputs[1], at, scale, shift - first)
                for (at, scale, shift), first in zip(axes, found.first, strict=True)
            )
            if ((planes := self._unpadded(plane + corner)) == LOST).any():
                raise indexing.Irregular
            return Points(columns, Elements.of(found.tensor, planes), y, x)

        pair = self._coordinates(index)[:: -1 if self._swaps else 1]
        middle = np.add(found.first, np.array(found.extent) // 2)
        pixel = self._unpadded(self._gather(index, pair, *middle[:, None]).reshape(index.shape))
        columns, placed = columns[(pixel != LOST).all(0)], []
        for axis, coordinate in enumerate(pair):
            stride = found.strides[axis]
            at = pixel // max(stride, 1) % found.extent[axis]
            pixel = pixel - at * stride
            shift = at if axis == found.resting else at - middle[axis]
            placed.append(coordinate.with_map(coordinate.scale, shift)[columns])
        return Points(columns, Elements.of(found.tensor, pixel)[columns], *placed)

    def _measure(self, pixels: Pixels) -> Map:
        """Walks along a column and a row, for as long as each step is to the next pixel."""
        guesses = np.stack(np.meshgrid(_GUESSES, _GUESSES)).reshape(2, -1)
        i, j = guesses[:, self._unpadded(pixels(*guesses)).argmax()]
        axes = (
            self._walk(lambda line: pixels(line, np.full_like(line, j))),
            self._walk(lambda line: pixels(np.full_like(line, i), line)),
        )
        extent, strides, first = (tuple(map(int, pair)) for pair in zip(*axes, strict=True))
        return Map(self._tensor(), extent, strides, first)

    def _walk(self, pixels: Callable[[np.ndarray], np.ndarray]) -> tuple[Any, Any, Any]:
        """The length, the stride and the first coordinate of the longest even run."""
        for coordinates in (np.arange(-8, length) for length in _LENGTHS):
            line = self._unpadded(pixels(coordinates))
            steps = np.where((line[:-1] != LOST) & (line[1:] != LOST), np.diff(line), 0)
            if steps[-1] <= 0:
                break
        starts = np.flatnonzero(np.diff(steps, prepend=-1, append=-1))
        lengths = np.diff(starts) * (steps[starts[:-1]] > 0)
        if not lengths.any():
            return 1, 0, max(coordinates[(line != LOST).argmax()], 0)
        start = starts[lengths.argmax()]
        return lengths.max() + 1, steps[start], coordinates[start]

    def _tensor(self) -> ir.Value:
        return _variable(self.form, self._chain[-1]) if self._chain else self.step.inputs[0]

    def _unpadded(self, index: np.ndarray) -> np.ndarray:
        """From the sampler's input to the map."""
        flat = index.ravel()
        for value in self._chain:
            source, onward = _variable(self.form, value), np.full_like(flat, LOST)
            for read in indexing.moved(self.form, value, np.maximum(flat, 0)[None]):
                if read.value is source:
                    onward[read.columns] = read.at[0]
            flat = np.where(flat == LOST, LOST, onward)
        return flat.reshape(index.shape)

    def _coordinates(self, index: np.ndarray) -> list[Elements]:
        """The two rounded elements that decide each pixel of a gather. If it has only one, the
        map is one row, and the first is that element times zero."""
        reads = indexing.addresses(self.form, self.value, index)[1].values()
        columns = np.arange(index.shape[1])
        leaves = [leaf for at in reads for leaf in self._leaves(self.step.inputs[1], columns, at)]
        if not leaves:
            raise Unrelated
        owner = np.hstack([owners for owners, _ in leaves])
        found = Elements.join([elements for _, elements in leaves])
        distinct = np.unique(ranks(owner, found.identity()), return_index=True)[1]
        counts = np.bincount(owner[distinct], minlength=len(columns))
        if set(counts) not in ({1}, {2}):
            raise Unrelated  # as in 3-D, where gathers are the form that we write ourselves
        keys = (found.index[0], ranks(found.which), owner)
        pairs = distinct[np.lexsort([key[distinct] for key in keys])].reshape(len(columns), -1)
        return [found[pairs[:, 0]].with_map(counts[0] - 1, 0), found[pairs[:, -1]]]

    def _leaves(
        self, value: ir.Value, columns: np.ndarray, index: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Elements]]:
        form, step = self.form, self.form.step(value)
        if value in self.rounded:
            yield columns, Elements.of(value, index)
        elif form.is_constant(value):
            return
        elif step.kind is Kind.MOVE:
            for source, part, at in indexing.moved(form, value, index):
                yield from self._leaves(source, columns[part], at)
        elif step.kind is Kind.MAP:
            # A Where only replaces an index that is out of range.
            for source in step.data[step.op_type == "Where" :]:
                at = indexing.broadcast(form, value, source, index)
                yield from self._leaves(source, columns, at)

    def _gather(
        self, index: np.ndarray, pair: list[Elements], first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        """What it reads at each pair of coordinates, as [pairs, elements]."""

        def coordinate(value: ir.Value, at: np.ndarray) -> np.ndarray:
            own = [pair[0].index[:, columns] for v, columns in pair[0].by_tensor() if v is value]
            is_first = np.isin(at, own) & pair[0].scale.any()
            return np.where(is_first, first[:, None], second[:, None]) + 0.25

        given = {value: functools.partial(coordinate, value) for value in self.rounded}
        look_up = functools.partial(evaluate, self.form, self.step.inputs[1], given=given)
        found = indexing.gathered(self.form, self.value, index.ravel(), look_up)
        return np.broadcast_to(found, (len(first), index.size))


def _padded_chain(form: NormalForm, value: ir.Value) -> list[ir.Value]:
    """`value` and what it is moved from, as far as the first that has zeros added."""
    chain, length = [], 0
    for count in itertools.count(1):
        step = form.step(value)
        variables = [source for source in step.data if not form.is_zero(source)]
        if step.kind is not Kind.MOVE or len(variables) != 1:
            break
        chain.append(value)
        length = count if step.op_type == "Pad" or len(step.data) > 1 else length
        value = variables[0]
    return chain[:length]


def _variable(form: NormalForm, value: ir.Value) -> ir.Value:
    return next(source for source in form.step(value).data if not form.is_zero(source))
