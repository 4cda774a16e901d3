"""A region as a sum of weighted samples: what each pattern is matched against."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import indexing
from dcnops._convert.analysis.elements import Elements, firsts, ranks
from dcnops._convert.analysis.lineage import Cut, Lineage
from dcnops._convert.analysis.normal import Kind, NormalForm, between
from dcnops._convert.analysis.sizer import Size
from dcnops._convert.patterns import factors, terms
from dcnops._convert.patterns.axes import Axes, Digit, count, offset
from dcnops._convert.patterns.regions import Region
from dcnops._convert.patterns.samplers import Map, Unrelated
from dcnops._convert.patterns.terms import ONE, Block
from dcnops._errors import Refusal
from dcnops._graph.query import is_op

_MOST_POINTS_AT_ONE_PLACE = 49
_MOST_CHANNELS = 2**16
PLACES = slice(-1)
"""The probes of images and places. The last probe is of the second filter."""


@dataclass(frozen=True)
class Terms:
    """One for each column: a sample, times its masks and weights."""

    owner: np.ndarray
    """Its output channel, with filters left aside."""
    sampler: np.ndarray
    planes: Elements
    y: Elements
    x: Elements
    masks: list[Elements]
    """The factors that change from place to place."""
    weights: list[Elements]

    def __getitem__(self, columns: np.ndarray) -> "Terms":
        def pick(part: list[Elements]) -> list[Elements]:
            return [elements[columns] for elements in part]

        planes, y, x = pick([self.planes, self.y, self.x])
        lines = (self.owner[columns], self.sampler[columns])
        return Terms(*lines, planes, y, x, pick(self.masks), pick(self.weights))


class SampleSum:
    """The terms of every channel, probed in two images and at a few places."""

    def __init__(self, region: Region, axes: Sequence[Axes], batch: list[Digit]) -> None:
        self.region, self.form, self._axes = region, axes[0].form, axes
        first = axes[0]
        channels = [digit for digit in first.planes if digit not in batch]
        self.owners, self.filters = count(channels), count(first.filters)
        if self.owners * self.filters > _MOST_CHANNELS:
            raise Refusal("it has too many channels")
        self.places: Size = tuple(count(each.places) for each in axes)
        self.width: Size = tuple(each.width for each in axes)
        per_image = [self.owners * self.filters * places for places in self.places]
        totals = [each.form.size(region.end) for each in axes]
        if any(total % size for total, size in zip(totals, per_image, strict=True)):
            raise Refusal("its channels change with the input's size")
        self.batch: Size = tuple(a // b for a, b in zip(totals, per_image, strict=True))

        last = np.array([self.batch[0], self.places[0]]) - 1
        self.probes = np.minimum([[0, 0], [1, 0], [0, 1], [0, first.width], last], last)
        """(image, place)"""
        starts = offset(batch, self.probes[:, 0]) + offset(first.places, self.probes[:, 1])
        owners, filters = (offset(d, np.arange(count(d))) for d in (channels, first.filters))
        self._outputs = starts[:, None] + (owners[:, None] + filters).ravel()
        index = np.append(starts, filters[:2][-1])[:, None] + owners
        blocks = list(terms.expand(self.form, region, index))
        self.addends = [block for block in blocks if block.value not in first.samplers]
        corners = self._locate(blocks)
        self.terms = self._merge_corners(corners)
        self.is_nearest = region.has_gathers and len(corners.owner) == len(self.terms.owner)
        """Whether each sample is one pixel."""
        self.plane = self._planes(self.terms)
        """For each term, a number that tells its plane from the others."""
        self.point = self._points(self.terms)[0]
        """The same for its coordinates."""

    @classmethod
    def readings(
        cls, forms: Sequence[NormalForm], region: Region, sees_copies: bool
    ) -> list["SampleSum"]:
        """One for each way to tell images from groups, those with the most images first."""
        axes = [Axes(form, region, sees_copies) for form in forms]
        if not any(each.places for each in axes) and axes[0].points > _MOST_POINTS_AT_ONE_PLACE:
            raise Unrelated  # a whole warped map is pooled, or goes to a dense layer
        found, reasons = [], []
        for batch in axes[0].batches():
            try:
                found.append(cls(region, axes, batch))
            except Refusal as reason:
                reasons.append(reason)
        if not found:
            raise reasons[-1]
        return found[::-1]

    def map(self, term: int) -> Map:
        return self._axes[0].samplers[self.region.samplers[self.terms.sampler[term]]].map

    def extent(self, term: int) -> list[Size]:
        """The height and width of its map."""
        sampler = self.region.samplers[self.terms.sampler[term]]
        return list(zip(*(axes.samplers[sampler].map.extent for axes in self._axes), strict=True))

    def pixels(self, columns: np.ndarray, places: np.ndarray) -> Elements:
        """Of these terms' planes, at [probes, 1 or columns, (image, row, column)]."""
        planes, maps = self.terms.planes[columns], self._axes[0].samplers
        strides = np.array([maps[value].map.strides for value in self.region.samplers])
        image, pixel = places[..., 0], places[..., 1:] * strides[self.terms.sampler[columns]]
        return planes.at(
            planes.index[0] + image * (planes.index[1] - planes.index[0]) + pixel.sum(2)
        )

    def coordinates(self, columns: np.ndarray, pairs: str, clamps: bool = True) -> Lineage:
        """Of these terms, each as a column for each letter of `pairs`."""
        return self._lineage(self.terms[columns], pairs, clamps)

    def outputs(self, channels: np.ndarray) -> list[Cut]:
        """These channels of the result, in each form that is only a rearrangement of it."""
        form, value, index = self.form, self.region.end, self._outputs[:, channels]
        cuts, saves = [Cut(Elements.of(value, index), 0)], 0
        while not value.is_graph_output():
            readers = [node for node in value.consumers() if not is_op(node, "Shape", "Size")]
            if (
                len(readers) != 1
                or len(readers[0].outputs) != 1
                or readers[0].graph is not value.graph
            ):
                break
            source, value = value, readers[0].outputs[0]
            step = form.step(value)
            shape = form.trace.shape(value)
            if step.kind is not Kind.MOVE or step.inputs[0] is not source or shape is None:
                break
            if step.op_type == "Transpose":
                order = np.argsort(indexing.transposition(step, shape)[1])
                strides = np.take(indexing.strides_of(shape), order)
                index = indexing.restride(index, form.shape(source), strides.tolist())
            elif step.op_type not in ("Reshape", "Cast"):
                break
            saves += step.op_type == "Transpose"
            if not is_op(readers[0], "QuantizeLinear", "DequantizeLinear"):
                cuts.append(Cut(Elements.of(value, index), saves))
        return cuts

    @functools.cached_property
    def leaders(self) -> np.ndarray:
        """The terms of the first output that read the first plane."""
        return np.flatnonzero((self.terms.owner == 0) & (self.plane == self.plane[0]))

    @functools.cached_property
    def mixes(self) -> bool:
        """Whether an output has several filters, or reads several planes at one point."""
        own = self.terms.owner == 0
        return self.filters > 1 or ranks(self.point[own]).max() < own.sum() - 1

    @functools.cached_property
    def is_free(self) -> bool:
        """Whether an output reads a plane at several points, which move independently of each other
        and of the next output's."""
        roots = self.coordinates(self.leaders, "yx").roots()
        places = [0, 2] if self.places[0] > 1 else [0]
        distinct = ranks(np.tile(roots.which, len(places)), roots.index[places].ravel()).max() + 1
        return len(self.leaders) > 1 and distinct == len(places) * len(roots)

    @functools.cached_property
    def has_window(self) -> bool:
        """Whether its points start apart, in a pattern that moves with the output pixel. Points
        of attention start together."""
        lineage = self.coordinates(self.leaders, "yx")
        roots = lineage.roots()
        if not self.is_free or any(self.form.is_constant(value) for value, _ in roots.by_tensor()):
            return False
        shifts = (
            found.shift.reshape(len(found.shift), -1, 2) for found in (*lineage.shared(), roots)
        )
        moving = next((shift for shift in shifts if np.ptp(shift, axis=0).max() > 0.01), None)
        return moving is not None and np.ptp(moving[0], axis=0).max() > 0.01

    def _lineage(self, found: Terms, pairs: str, clamps: bool) -> Lineage:
        axes, order = self._axes[0], ["yx".index(letter) for letter in pairs]
        columns = np.arange(2 * len(found.owner)).reshape(2, -1)[order].T.ravel()
        both = Elements.join([found.y, found.x]).probes(PLACES)[columns]
        edges = np.array([[axes.edges(v, axis) for axis in order] for v in self.region.samplers])
        return Lineage(
            self.form, both, True, edges[found.sampler].reshape(-1, 2).T if clamps else None
        )

    def _planes(self, found: Terms) -> np.ndarray:
        return self._axes[0].source(Lineage(self.form, found.planes)).identity()

    def _points(self, found: Terms) -> tuple[np.ndarray, np.ndarray]:
        """A number for each point, and the sum of its constant coordinates."""
        near = ranks(
            found.sampler,
            found.y.identity(),
            found.x.identity(),
            *found.y.shift,
            *found.x.shift,
        )
        lineage = self._lineage(found[firsts(near)], "yx", clamps=True)
        roots = lineage.roots() if self.region.has_gathers else self._axes[0].source(lineage)
        identity, shift = roots.identity().reshape(-1, 2).T, roots.shift[0].reshape(-1, 2).T
        # A gather's corners are a pixel apart, and are one point.
        apart = () if self.region.has_gathers else (*shift.round(2), roots.scale[0, ::2].round(2))
        total = roots.shift.sum(0).reshape(-1, 2).sum(1)
        return ranks(*identity, *apart)[near], total[near]

    def _locate(self, blocks: list[Block]) -> Terms:
        samplers, shares = self._axes[0].samplers, self._shares(blocks)
        numbers = {value: number for number, value in enumerate(self.region.samplers)}
        parts = []
        for whole in (block for block in blocks if block.value in samplers):
            for block in terms.without_shares(self.form, whole, shares):
                points = samplers[block.value].locate(block.index)
                owner, own = (
                    block.owner[points.columns],
                    [f[points.columns] for f in block.factors],
                )
                if owner.size:
                    kinds = list(map(self._is_mask, own))
                    masks, weights = (
                        [f for f, is_mask in zip(own, kinds, strict=True) if is_mask == wanted]
                        for wanted in (True, False)
                    )
                    sampler = np.full(len(owner), numbers[block.value])
                    parts.append(
                        Terms(owner, sampler, points.planes, points.y, points.x, masks, weights)
                    )
        joined = _join(parts)
        return joined[np.argsort(joined.owner, kind="stable")]

    def _shares(self, blocks: list[Block]) -> set[ir.Value]:
        """What is computed from the coordinates that the gathers round."""
        shares = set[ir.Value]().union(*(s.rounded for s in self._axes[0].samplers.values()))
        for tensor in {factor.tensors[0] for block in blocks for factor in block.factors if shares}:
            for value in reversed(between(self.form, tensor, shares, (Kind.MOVE, Kind.MAP))):
                step = self.form.step(value)
                if step.kind in (Kind.MOVE, Kind.MAP) and not shares.isdisjoint(step.data):
                    shares.add(value)
        return shares

    def _is_mask(self, factor: Elements) -> bool:
        roots = Lineage(self.form, factor).roots()
        if (roots.index[PLACES] != roots.index[0]).any():
            return True
        is_alone = (
            self.batch[0] == self.places[0] == 1 and (roots.index[-1] == roots.index[0]).all()
        )
        return is_alone and not all(self.form.is_fixed(value) for value, _ in roots.by_tensor())

    def _merge_corners(self, found: Terms) -> Terms:
        """The top left corner stands for a sample. The proof covers the rest."""
        if not self.region.has_gathers:
            return found
        point, shift = self._points(found)
        sample = ranks(found.owner, point, self._planes(found))
        order = np.lexsort([shift.round(1), sample])
        found = found[order[firsts(sample[order])]]
        if self._axes[0].samplers[self.region.samplers[0]].map.resting is None:
            return found
        # The shares along that axis are constants, which are part of the rule at the border.
        return replace(found, masks=[m for m in found.masks if not factors.is_fixed(self.form, m)])


def grouped(
    channel: np.ndarray, point: np.ndarray, key: np.ndarray, within: np.ndarray
) -> np.ndarray:
    """The terms as [group, channel, point]. In a group, all channels have the same keys.

    Channels are reordered only among those of one `within`.
    """
    if np.ptp(np.bincount(channel)):
        raise Refusal("its channels are not all read at as many points")
    table = np.lexsort([point, channel]).reshape(channel.max() + 1, -1)
    kinds = ranks(*key[table].T)
    order = np.lexsort([kinds, within[table[:, 0]]])
    runs = np.diff(np.flatnonzero(np.diff(kinds[order], prepend=-1, append=-1)))
    return table[order].reshape(-1, math.gcd(*runs), table.shape[1])


def _join(parts: list[Terms]) -> Terms:
    def aligned(lists: list[list[Elements]]) -> list[Elements]:
        ones = [Elements.of(ONE, np.zeros_like(part.y.index)) for part in parts]
        return [
            Elements.join(
                [[*own, *[one] * (at + 1)][at] for own, one in zip(lists, ones, strict=True)]
            )
            for at in range(max(map(len, lists)))
        ]

    if not parts:
        raise indexing.Irregular
    owner, sampler = (np.hstack([getattr(p, name) for p in parts]) for name in ("owner", "sampler"))
    planes, y, x = (
        Elements.join([getattr(p, name) for p in parts]) for name in ("planes", "y", "x")
    )
    masks, weights = (aligned([getattr(p, name) for p in parts]) for name in ("masks", "weights"))
    return Terms(owner, sampler, planes, y, x, masks, weights)
