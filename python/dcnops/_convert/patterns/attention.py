"""Deformable attention: each channel is a weighted sum of its own samples, from several maps."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.analysis import views
from dcnops._convert.analysis.elements import Elements, firsts, ranks
from dcnops._convert.analysis.lineage import Cut, Lineage
from dcnops._convert.analysis.sizer import Size, Sizer
from dcnops._convert.analysis.views import Frame, View
from dcnops._convert.patterns import aggregation, factors
from dcnops._convert.patterns.match import Match
from dcnops._convert.patterns.sums import SampleSum
from dcnops._errors import Refusal

NAME = "attention"


def applies(total: SampleSum) -> bool:
    return aggregation.is_weighted_sum(total) and (total.is_nearest or not total.has_window)


def matches(total: SampleSum) -> Iterator[Match]:
    form = total.form
    table, scale, variables = aggregation.by_group(total)
    order, counts = _by_level(total, table[0, 0])
    table = table[..., order]
    heads, _, samples = table.shape
    points, planes = table[:, 0].ravel(), table[..., np.cumsum(counts) - 1].transpose(2, 0, 1)
    extents = [total.extent(level[0, 0]) for level in planes]

    def frame(*blocks: tuple[int, ...]) -> Frame:
        return Frame([total.batch, total.places], total.probes, 2, blocks)

    forms = [(heads, len(counts), counts[0])] * (len(set(counts)) == 1) + [(heads, samples)]
    sizes = np.repeat([[w[0], h[0]] for h, w in extents], counts, axis=0)
    pairs = frame(*((*form, 2) for form in forms))
    if total.is_nearest:
        options = [_unrounded(total, points, frame((heads, samples, 2)))]
    else:
        options = _locations(total, points, np.tile(sizes.ravel(), heads), pairs)
    value = _value(total, planes, extents)
    if max(counts) == 1 and (value[1:] or value[0].cost[1]):
        return  # a blend of warped images, which is quicker in place
    outputs = total.outputs(total.terms.owner[table[..., 0].ravel()])
    for locations in options:
        is_joined = len(locations.shape) == 5
        shares = frame(*(forms[-1:] if is_joined else forms))
        parts = [variable[points] for variable in variables]
        weights = factors.as_views(form, parts, scale[points], shares, "weights")
        match = Match(
            schema.ATTENTION,
            {"x": value, "locations": [locations], "weights": weights},
            {"points": counts} if is_joined else {},
            views.cheapest(form, outputs, frame(), "result"),
            levels=extents,
        )
        if total.is_nearest:
            match.prepare, match.borders = functools.partial(_at_centres, counts), ["clamp", "zero"]
        yield match


def _unrounded(total: SampleSum, points: np.ndarray, frame: Frame) -> View:
    """The very numbers that the graph rounds, since one bit of them can pick another pixel."""
    cuts = Lineage(total.form, total.coordinates(points, "xy").start.with_map(1, 0)).cuts()
    return views.cheapest(total.form, cuts, frame, "coordinates")


def _at_centres(counts: list[int], sizer: Sizer, roles: dict[str, Any], border: str) -> str:
    """A nearest sample is a bilinear one at the centre of its pixel."""
    patch, levels = sizer.patch, np.repeat(np.arange(len(counts)), counts)
    sizes = patch.op("Gather", patch.op("Gather", roles["spatial_shapes"], levels), [1, 0], axis=1)
    pixels = patch.op("Floor", patch.cast(roles["locations"], ir.DataType.FLOAT))
    sizes = patch.folded(patch.cast(sizes, ir.DataType.FLOAT))
    roles["locations"] = patch.op("Div", patch.op("Add", pixels, 0.5), sizes)
    return border


def _locations(total: SampleSum, points: np.ndarray, sizes: np.ndarray, frame: Frame) -> list[View]:
    """A Clip to the map may be the border rule, or the model's own."""
    found: dict[tuple[ir.Value, ...], View] = {}
    for clamps in (False, True):
        lineage = total.coordinates(points, "xy", clamps)
        restate = functools.partial(_as_locations, sizes, lineage)
        with contextlib.suppress(Refusal):
            view = views.cheapest(total.form, lineage.cuts(), frame, "grid", restate)
            found.setdefault(tuple(view.sources), view)
    if not found:
        raise Refusal("its grid is not 2 * location - 1, nor another known form")
    return list(found.values())


def _by_level(total: SampleSum, terms: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """An order for one output's terms, and each level's points. Where the maps lie in one tensor,
    or the coordinates, the order is theirs."""
    planes = Lineage(total.form, total.terms.planes[terms]).roots()
    x = total.coordinates(terms, "xy", clamps=False).roots()[::2]
    level = ranks(total.plane[terms], np.array([total.map(term).extent[0] for term in terms]))
    tokens = planes.index[0] * (len(set(planes.which)) == 1)
    order = np.lexsort([x.index[0] * (len(set(x.which)) == 1), level, tokens])
    return order, np.diff([*firsts(ranks(level[order])), len(order)]).tolist()


def _as_locations(sizes: np.ndarray, lineage: Lineage, pixels: Elements) -> Elements | None:
    """Locations are taken as they are. Coordinates of another kind get arithmetic, unless the
    graph seems to make them from locations by a rule of its own."""
    scale, shift = pixels.scale / sizes, (pixels.shift + 0.5) / sizes
    tolerance, start, roots = 4 * pixels.rounding, lineage.start, lineage.roots()
    if max(abs(scale - 1).max(), abs(shift).max()) <= tolerance:
        return pixels.with_map(1, 0)
    is_given = np.array_equal(roots.scale, start.scale) and np.array_equal(roots.shift, start.shift)
    in_pixels = abs(roots.scale - 1).max() <= tolerance
    has_references = np.ptp(roots.shift, axis=0).any()
    return pixels.with_map(scale, shift) if is_given or in_pixels or has_references else None


def _value(total: SampleSum, planes: np.ndarray, extents: list[list[Size]]) -> list[View]:
    """One view of all levels if they lie in order in one tensor, and else one of each.

    `planes` has a term for each [level, head, channel].
    """
    areas: list[Size] = [tuple(np.prod(extent, axis=0).tolist()) for extent in extents]
    last, block = total.batch[0] - 1, [planes.shape[1:]]
    probes, pixels = [], []
    for level, (_, width), area in zip(planes, extents, areas, strict=True):
        end = [last, area[0] - 1]
        probes.append(np.minimum([[0, 0], [1, 0], [0, 1], [0, width[0]], end], end))
        places = np.column_stack([probes[-1][:, 0], *np.divmod(probes[-1][:, 1], width[0])])
        pixels.append(total.pixels(level.ravel(), places[:, None]))

    def stacked(found: Elements) -> Any:
        if len(set(found.which)) > 1:
            return None
        index = np.vstack(np.hsplit(found.index, len(planes)))
        return found[: planes[0].size].at(index)

    starts = np.cumsum([(0, 0), *((0, area[0]) for area in areas[:-1])], axis=0)
    tokens = tuple(np.sum(areas, axis=0).tolist())
    whole = Frame([total.batch, tokens], np.vstack(probes + starts[:, None]), 2, block)
    cuts: list[Cut] = Lineage(total.form, Elements.join(pixels)).cuts()
    try:
        return [views.cheapest(total.form, cuts, whole, "value", stacked)]
    except Refusal:
        frames = (Frame([total.batch, a], p, 2, block) for a, p in zip(areas, probes, strict=True))
        return [
            views.cheapest(total.form, Lineage(total.form, level).cuts(), frame, "value")
            for level, frame in zip(pixels, frames, strict=True)
        ]
