"""Multi-scale deformable attention as Deformable DETR, RT-DETR and D-FINE export it.

Each level of the value has a GridSample at 2 * location - 1. The samples of all levels are
joined, weighted and summed.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops.errors import Refusal
from dcnops.graph.editor import Patch
from dcnops.graph.query import attributes, made_by, operands
from dcnops.graph.shapes import Shapes
from dcnops.graph.trace import Trace
from dcnops.patterns import walk
from dcnops.patterns.candidate import Candidate, Sizes, as_it_is, known_shape

NAME = "attention as GridSample"


def is_anchor(node: ir.Node) -> bool:
    """Even a single level is stacked or cut out of the locations, as DCNv3's grid never is."""
    samples = walk.weighted_samples(node)
    return samples is not None and (
        len(samples.samplers) > 1
        or walk.origin(operands(samples.samplers[0])[1], *walk.SELECTIONS) is not None
    )


def candidates(total: ir.Node, shapes: Shapes) -> Iterator[Candidate]:
    trace = shapes.traces[0]
    samples = walk.weighted_samples(total)
    assert samples is not None
    for each in shapes.traces:
        known_shape(each, total.outputs[0])
    images, grids = ([operands(node)[index] for node in samples.samplers] for index in (0, 1))
    if any(len(known_shape(trace, image)) != 4 for image in images):
        raise Refusal("it is not 2-D")
    planes, depth, *_ = known_shape(trace, images[0])
    queries, points = known_shape(trace, grids[0])[1], [known_shape(trace, g)[2] for g in grids]
    values = _shared([walk.sources(image, *walk.SELECTIONS) for image in images])[::-1]
    clamps = attributes(samples.samplers[0]).get("padding_mode") == "border"
    extent = max(max(known_shape(trace, image)[2:]) for image in images)
    rounding = extent * float(np.finfo(np.float32).eps)

    for locations in _shared([_location_sources(trace, grid) for grid in grids]):
        shape = known_shape(trace, locations)
        per_level = (len(points), points[0], 2)
        if shape[3:] not in ((sum(points), 2), per_level):
            continue
        batch, rows, heads = shape[:3]
        if (batch * heads, rows) != (planes, queries):
            continue
        settings: dict[str, Any] = {"points": points} if len(shape) == 5 else {}
        settings |= {"border": "clamp"} if clamps else {}
        value_sizes, weight_sizes = _sizes(locations, images)
        levels = per_level[:2] if len(set(points)) == 1 else (sum(points),)
        choices = itertools.product(
            walk.views(trace, values, value_sizes(trace), value_sizes(trace)),
            walk.views(trace, walk.sources(samples.weights), shape[:-1], (*shape[:3], *levels)),
            walk.views(
                trace,
                walk.results(total.outputs[0]),
                (batch, queries, heads * depth),
                (batch, queries, heads, depth),
            ),
        )
        for value, weights, output in choices:
            inputs = {
                "x": (value, value_sizes),
                "locations": as_it_is(locations),
                "weights": (weights, weight_sizes),
            }
            derive = functools.partial(_levels, images)
            yield Candidate(
                "DeformableAttention", inputs, settings, output, samples.samplers, derive, rounding
            )


def _shared(chains: list[list[ir.Value]]) -> list[ir.Value]:
    return [value for value in chains[0] if all(value in chain for chain in chains)]


def _location_sources(trace: Trace, grid: ir.Value) -> list[ir.Value]:
    """The forms of the value from which two steps of arithmetic lead to `grid`."""
    chain = walk.sources(grid, *walk.SELECTIONS)
    for _ in range(2):
        source = walk.variable_operand(trace, chain[-1].producer())
        if source is None:
            raise Refusal("its grid is not 2 * location - 1")
        chain = walk.sources(source, *walk.SELECTIONS)
    return chain


def _sizes(locations: ir.Value, images: list[ir.Value]) -> tuple[Sizes, Sizes]:
    def value(trace: Trace) -> tuple[int, ...]:
        batch, _, heads, *_ = known_shape(trace, locations)
        levels = [known_shape(trace, image) for image in images]
        return (batch, sum(h * w for *_, h, w in levels), heads, levels[0][1])

    return value, lambda trace: known_shape(trace, locations)[:-1]


def _levels(images: list[ir.Value], patch: Patch) -> dict[str, Any]:
    extents = [(patch.editor.shapes.shape(image) or (None,) * 4)[2:] for image in images]
    if all(map(all, extents)):
        areas = np.prod(extents, axis=1)
        return {"spatial_shapes": extents, "level_start_index": (areas.cumsum() - areas).tolist()}
    sizes = [_height_and_width(patch, image) for image in images]
    starts = [patch.constant([0])]
    for height, width in sizes[:-1]:
        starts.append(patch.op("Add", starts[-1], patch.op("Mul", height, width)))
    flat = patch.join(*itertools.chain(*sizes))
    return {
        "spatial_shapes": patch.reshape(flat, [-1, 2]),
        "level_start_index": patch.join(*starts),
    }


def _height_and_width(patch: Patch, image: ir.Value) -> list[ir.Value]:
    """Taken from the Reshape that made `image` if possible, so that `image` itself can go."""
    shapes = patch.editor.shapes
    reshape = made_by(image, "Reshape")
    target = made_by(operands(reshape)[1], "Concat") if reshape else None
    parts = operands(target)[-2:] if target else []
    if parts and all(
        [trace.is_constant(part) and trace.array(part).tolist() for part in parts]
        == [[size] for size in known_shape(trace, image)[2:]]
        for trace in shapes.traces
    ):
        return parts
    return [patch.sizes(image, 2), patch.sizes(image, 3)]
