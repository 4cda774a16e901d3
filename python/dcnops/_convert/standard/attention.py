"""Deformable attention as one GridSample for each level."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.sampling import FLOAT, sample
from dcnops._errors import Refusal
from dcnops._graph.editor import Patch
from dcnops._graph.shapes import Shapes


def lower(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any], dtype: ir.DataType
) -> ir.Value:
    points = points_of(patch.editor.shapes, roles, settings)
    locations = roles.get("locations") or from_offsets(patch, roles, settings)
    value = patch.op("Transpose", patch.cast(roles["x"], FLOAT), perm=[0, 2, 3, 1])
    depth, queries = patch.sizes(value, 2), patch.sizes(locations, 1)
    planes = patch.op("Mul", patch.sizes(value, 0), patch.sizes(value, 1))

    def by_head(tensor: ir.Value, *tail: int) -> ir.Value:
        """[N, Q, M, ...] becomes [N * M, Q, all points, *tail]."""
        flat = patch.reshape(patch.cast(tensor, FLOAT), [0, 0, 0, sum(points), *tail])
        swapped = patch.op("Transpose", flat, perm=[0, 2, 1, *range(3, 4 + len(tail))])
        rows = patch.op("Flatten", swapped, axis=2)
        return patch.reshape(rows, planes, queries, [sum(points), *tail])

    locations, weights = by_head(locations, 2), by_head(roles["weights"])
    if settings.get("softmax"):
        weights = patch.op("Softmax", weights, axis=-1)
    extents, starts = (
        patch.cast(roles[role], ir.DataType.INT64)
        for role in ("spatial_shapes", "level_start_index")
    )
    samples = []
    for level, count in enumerate(points):
        if not count:
            continue
        extent, start = patch.op("Gather", extents, level), patch.op("Gather", starts, [level])
        end = patch.op("Add", start, patch.op("ReduceProd", extent))
        image = patch.reshape(patch.op("Slice", value, start, end, [3]), [-1], depth, extent)
        first = sum(points[:level])
        fractions = patch.op("Slice", locations, [first], [first + count], [2])
        scaled = patch.op("Mul", fractions, patch.cast(patch.op("Gather", extent, [1, 0]), FLOAT))
        pixels = patch.op("Sub", scaled, 0.5)
        samples.append(sample(patch, image, pixels, settings.get("border", "zero")))
    if not samples:
        raise Refusal("it has no points")
    joined = patch.op("Concat", *samples, axis=3)
    weighted = patch.op("Mul", joined, patch.op("Unsqueeze", weights, [1]))
    total = patch.op("ReduceSum", weighted, [3], keepdims=0)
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
    """The locations, as [N, Q, M, all points, 2]."""
    points = points_of(patch.editor.shapes, roles, settings)
    levels = np.repeat(np.arange(len(points), dtype=np.int64), points)
    width = (patch.editor.shapes.shape(roles["reference"]) or (None,))[-1]
    if width is None:
        raise Refusal("its references may be points or boxes: give --input-shape")
    reference = patch.op("Expand", patch.cast(roles["reference"], FLOAT), [len(points), 1])
    reference = patch.with_axes("Unsqueeze", patch.op("Gather", reference, levels, axis=2), 2)
    offsets = patch.reshape(patch.cast(roles["offsets"], FLOAT), [0, 0, 0, len(levels), 2])
    if width == 2:
        extents = patch.op("Gather", patch.cast(roles["spatial_shapes"], FLOAT), levels)
        sizes = patch.op("Gather", extents, [1, 0], axis=1)
        return patch.op("Add", reference, patch.op("Div", offsets, sizes))
    centre, size = (patch.op("Slice", reference, [at], [at + 2], [4]) for at in (0, 2))
    shares = settings.get("box_scale", 0.5) / np.repeat(points, points)[:, None]
    step = patch.op("Mul", size, shares.astype(np.float32))
    return patch.op("Add", centre, patch.op("Mul", offsets, step))
