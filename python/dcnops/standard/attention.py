"""Deformable attention as one GridSample for each level."""

from typing import Any

import onnx_ir as ir

from dcnops.errors import Refusal
from dcnops.graph.editor import Patch
from dcnops.standard.sampling import FLOAT, sample


def lower(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any], dtype: ir.DataType
) -> ir.Value:
    points = settings.get("points") or _equal_points(patch, roles["locations"])
    value = patch.op("Transpose", patch.cast(roles["x"], FLOAT), perm=[0, 2, 3, 1])
    depth, queries = patch.sizes(value, 2), patch.sizes(roles["locations"], 1)

    def by_head(role: str, *tail: int) -> ir.Value:
        """[N, Q, M, ...] becomes [N * M, Q, all points, *tail]."""
        flat = patch.reshape(patch.cast(roles[role], FLOAT), [0, 0, 0, -1])
        swapped = patch.op("Transpose", flat, perm=[0, 2, 1, 3])
        return patch.reshape(swapped, [-1], queries, [sum(points), *tail])

    locations, weights = by_head("locations", 2), by_head("weights")
    if settings.get("softmax"):
        weights = patch.op("Softmax", weights, axis=-1)
    extents, starts = (
        patch.cast(roles[role], ir.DataType.INT64)
        for role in ("spatial_shapes", "level_start_index")
    )
    samples = []
    for level, count in enumerate(points):
        extent, start = patch.op("Gather", extents, level), patch.op("Gather", starts, [level])
        end = patch.op("Add", start, patch.op("ReduceProd", extent))
        image = patch.reshape(patch.op("Slice", value, start, end, [3]), [-1], depth, extent)
        first = sum(points[:level])
        fractions = patch.op("Slice", locations, [first], [first + count], [2])
        scaled = patch.op("Mul", fractions, patch.cast(patch.op("Gather", extent, [1, 0]), FLOAT))
        pixels = patch.op("Sub", scaled, 0.5)
        samples.append(sample(patch, image, pixels, settings.get("border", "zero")))
    joined = patch.op("Concat", *samples, axis=3)
    weighted = patch.op("Mul", joined, patch.op("Unsqueeze", weights, [1]))
    total = patch.op("ReduceSum", weighted, [3], keepdims=0)
    merged = patch.reshape(total, patch.sizes(value, 0), [-1], queries)
    return patch.cast(patch.op("Transpose", merged, perm=[0, 2, 1]), dtype)


def _equal_points(patch: Patch, locations: ir.Value) -> list[int]:
    shape = patch.editor.shapes.shape(locations)
    if shape is None or None in shape[3:5]:
        raise Refusal("its levels and points are unknown: give --input-shape")
    return [shape[4]] * shape[3]
