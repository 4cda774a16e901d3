"""ONNX's DeformConv in three or more dimensions, as a Gather for each corner and a 1x1 Conv."""

import itertools
import math
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.sampling import FLOAT, Axis, neighbours
from dcnops._graph.editor import Patch


def lower(patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any]) -> ir.Value:
    """S stands for the axes of the output, G for the offset groups and K for the kernel."""
    dtype = patch.editor.shapes.dtype(roles["x"])
    roles = {role: patch.cast(value, FLOAT) for role, value in patch.in_one_type(roles).items()}
    rank, groups = len(settings["strides"]), settings["offset_group"]
    points, axes = math.prod(settings["kernel_shape"]), range(2, 2 + rank)
    space = patch.sizes(roles["offset"], *axes)
    depth = patch.op("Div", patch.sizes(roles["x"], 1), groups)

    # With a frame of zeros, and one more layer at the far end, every corner has a voxel to read.
    grouped = patch.reshape(roles["x"], [-1], depth, patch.sizes(roles["x"], *axes))
    voxels = patch.op("Transpose", grouped, perm=[0, *axes, 1])
    framed = patch.op("Pad", voxels, [0, *[1] * rank, 0, 0, *[2] * rank, 0])
    table = patch.reshape(framed, [-1], depth)
    offsets = patch.reshape(roles["offset"], [-1, points, rank], space)
    extents = [patch.op("Gather", patch.op("Shape", framed), axis) for axis in range(rank + 1)]
    images = patch.reshape(patch.op("Range", 0, extents[0], 1), [-1, *[1] * (rank + 1)])
    mask = patch.reshape(roles["mask"], [-1, points], space) if "mask" in roles else 1.0

    corners: list[tuple[ir.Value, Any]] = [(images, mask)]  # each is [N * G, K, *S]
    for axis, extent in enumerate(extents[1:]):
        sides = _sides(patch, offsets, settings, axis, extent)
        corners = [
            (patch.op("Add", patch.op("Mul", index, extent), at), patch.op("Mul", share, part))
            for (index, share), (at, part) in itertools.product(corners, sides)
        ]
    total = None
    for index, share in corners:
        factor = patch.with_axes("Unsqueeze", share, rank + 2)
        term = patch.op("Mul", patch.op("Gather", table, index), factor)
        total = patch.op("Add", total, term) if total else term
    samples = patch.op("Transpose", total, perm=[0, rank + 2, *range(1, rank + 2)])
    columns = patch.reshape(samples, [-1], patch.op("Mul", depth, groups * points), space)
    weight = patch.reshape(roles["weight"], [0, -1, *[1] * rank])
    bias = [roles["bias"]] if "bias" in roles else []
    return patch.cast(patch.op("Conv", columns, weight, *bias, group=settings["group"]), dtype)


def _sides(
    patch: Patch, offsets: ir.Value, settings: dict[str, Any], axis: int, extent: ir.Value
) -> list[tuple[ir.Value, ir.Value]]:
    """The index and the share of each sample's two neighbours along one axis of the framed map."""
    rank = len(settings["strides"])
    kernel = np.indices(settings["kernel_shape"])[axis].reshape(-1, *[1] * rank)
    first = kernel * settings["dilations"][axis] - settings["pads"][axis]
    count, stride = (
        patch.op("Gather", patch.op("Shape", offsets), 3 + axis),
        settings["strides"][axis],
    )
    steps = patch.op("Range", 0, patch.op("Mul", count, stride), stride)
    base = patch.op(
        "Add", first.astype(np.int64), patch.reshape(steps, [-1, *[1] * (rank - 1 - axis)])
    )
    positions = Axis(patch.op("Gather", offsets, axis, axis=2), base)
    low, (near, far) = neighbours(patch, positions, patch.op("Sub", extent, 3), 1)
    return [(low, near), (patch.op("Add", low, 1), far)]
