"""Deformable attention as the samples of each level, weighted and summed."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.sampling import FLOAT, INT64, at_grid, sum_over
from dcnops._errors import Refusal
from dcnops._graph.editor import Patch
from dcnops._graph.shapes import Shapes


def lower(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any], dtype: ir.DataType
) -> ir.Value:
    points = points_of(patch.editor.shapes, roles, settings)
    if not (count := sum(points)):
        raise Refusal("it has no points")
    locations = roles.get("locations") or from_offsets(patch, roles, settings)
    value = patch.op("Transpose", patch.cast(roles["x"], FLOAT), perm=[0, 2, 3, 1])
    depth, queries = patch.sizes(value, 2), patch.sizes(locations, 1)
    planes = patch.op("Mul", patch.sizes(value, 0), patch.sizes(value, 1))

    def by_head(tensor: ir.Value, *sizes: Any) -> ir.Value:
        """[N, M, ...] becomes [N * M, *sizes]."""
        return patch.reshape(patch.op("Flatten", tensor, axis=2), planes, *sizes)

    def by_point(tensor: ir.Value, width: int) -> ir.Value:
        """[N, Q, M, ...] becomes [N * M, Q, all points, width]."""
        flat = patch.cast(patch.reshape(tensor, [0, 0, 0, count * width]), FLOAT)
        return by_head(patch.op("Transpose", flat, perm=[0, 2, 1, 3]), queries, [count, width])

    grids = patch.op("Sub", patch.op("Mul", by_point(locations, 2), 2.0), 1.0)
    weights = patch.op("Transpose", by_point(roles["weights"], 1), perm=[0, 3, 1, 2])
    if settings.get("softmax"):
        weights = patch.op("Softmax", weights, axis=-1)
    extents, starts = (patch.cast(roles[r], INT64) for r in ("spatial_shapes", "level_start_index"))
    samples = []
    for level in np.flatnonzero(points).tolist():
        extent, start = patch.op("Gather", extents, level), patch.op("Gather", starts, [level])
        area = patch.op("Mul", *(patch.op("Gather", extent, [axis]) for axis in (0, 1)))
        tokens = patch.op("Slice", value, start, patch.op("Add", start, area), [3])
        image, first = by_head(tokens, depth, extent), sum(points[:level])
        grid = patch.op("Slice", grids, [first], [first + points[level]], [2])
        samples.append(at_grid(patch, image, grid, settings.get("border", "zero")))
    total = sum_over(patch, patch.op("Mul", patch.op("Concat", *samples, axis=3), weights), 3)
    channels = patch.op("Mul", patch.sizes(value, 1), depth)
    merged = patch.reshape(total, patch.sizes(value, 0), channels, queries)
    return patch.cast(patch.op("Transpose", merged, perm=[0, 2, 1]), dtype)


def points_of(shapes: Shapes, roles: dict[str, ir.Value], settings: dict[str, Any]) -> list[int]:
    """The points of each level."""
    if "points" in settings:
        return settings["points"]
    shape = shapes.shape(roles.get("locations") or roles["offsets"])
    if shape is None or None in shape[3:5]:
        raise Refusal("its levels and points are unknown: give --input-shape")
    return [shape[4]] * shape[3]


def from_offsets(patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any]) -> ir.Value:
    """The locations, as [N, Q, M, all points * 2]."""
    points = points_of(patch.editor.shapes, roles, settings)
    levels = np.repeat(np.arange(len(points), dtype=np.int64), points)
    width = (patch.editor.shapes.shape(roles["reference"]) or (None,))[-1]
    if width is None:
        raise Refusal("its references may be points or boxes: give --input-shape")
    by_level = patch.op("Expand", patch.cast(roles["reference"], FLOAT), [len(points), 1])
    reference = patch.reshape(by_level, [0, 0, 1, len(points) * width])
    pairs = (width * levels[:, None] + [0, 1]).ravel()
    centre = patch.op("Gather", reference, pairs, axis=3)
    offsets = patch.cast(patch.reshape(roles["offsets"], [0, 0, 0, len(pairs)]), FLOAT)
    if width == 2:
        sizes = patch.op("Gather", patch.reshape(roles["spatial_shapes"], [-1]), pairs ^ 1)
        return patch.op("Add", centre, patch.op("Div", offsets, patch.cast(sizes, FLOAT)))
    shares = settings.get("box_scale", 0.5) / np.repeat(points, points).repeat(2)
    size = patch.op("Gather", reference, pairs + 2, axis=3)
    step = patch.op("Mul", size, shares.astype(np.float32))
    return patch.op("Add", centre, patch.op("Mul", offsets, step))
