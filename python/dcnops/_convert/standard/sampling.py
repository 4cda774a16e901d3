"""Bilinear sampling through GridSample. All of it is float32, as coordinates need."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._graph.editor import Patch
from dcnops._schema import Window

FLOAT = ir.DataType.FLOAT


def lower(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any], dtype: ir.DataType
) -> ir.Value:
    """The Sample node. Its input is NCHW."""
    image, grid = (patch.cast(roles[role], FLOAT) for role in ("x", "grid"))
    border, aligned = settings.get("border", "zero"), settings.get("align_corners", 0)
    samples = _grid_sample(patch, image, grid, border, aligned)
    if border == "clamp_inside":
        extent = _extent(patch, image)
        centre = patch.op("Mul", patch.op("Sub", extent, 1.0), 0.5)
        radius = centre if aligned else patch.op("Mul", extent, 0.5)
        pixels = patch.op("Add", patch.op("Mul", grid, radius), centre)
        samples = _zero_outside(patch, samples, pixels, extent)
    return patch.cast(samples, dtype)


def sample(patch: Patch, image: ir.Value, pixels: ir.Value, border: str) -> ir.Value:
    """image [N, C, H, W] at pixels [N, A, B, (x, y)] gives [N, C, A, B]."""
    extent = _extent(patch, image)
    step = patch.op("Div", 2.0, extent)
    first = patch.op("Sub", patch.op("Div", 1.0, extent), 1.0)
    grid = patch.op("Add", patch.op("Mul", pixels, step), first)
    samples = _grid_sample(patch, image, grid, border, 0)
    return _zero_outside(patch, samples, pixels, extent) if border == "clamp_inside" else samples


def sample_window(
    patch: Patch,
    x: ir.Value,
    offsets: ir.Value,
    points: np.ndarray,
    groups: int,
    window: Window,
    border: str,
) -> ir.Value:
    """Samples x [N, C, H, W] around each output pixel, giving [N * groups, C / groups, P, Ho, Wo].

    `offsets` is [N * groups, P, Ho, Wo, (x, y)], and `points` [P, (x, y)] is the first window, in
    the padded map.
    """
    if pads := window.pads_for((patch.editor.shapes.shape(x) or (None,) * 4)[2:]):
        pixels = patch.constant((points - pads[1::-1]).astype(np.float32).reshape(-1, 1, 1, 2))
    else:
        first = points.astype(np.float32).reshape(-1, 1, 1, 2)
        pixels = patch.op("Sub", first, _same_padding(patch, x, offsets, window))
    down, across = window.strides
    for axis, shape, step in ((2, [-1, 1, 1], [0.0, down]), (3, [-1, 1], [across, 0.0])):
        count = patch.cast(patch.op("Gather", patch.op("Shape", offsets), axis), FLOAT)
        indices = patch.reshape(patch.op("Range", 0.0, count, 1.0), shape)
        pixels = patch.op("Add", pixels, patch.op("Mul", indices, step))
    rows = patch.op("Mul", patch.sizes(offsets, 2), len(points))
    grid = patch.reshape(patch.op("Add", offsets, pixels), [0], rows, patch.sizes(offsets, 3, 4))
    depth = patch.op("Div", patch.sizes(x, 1), groups)
    image = patch.reshape(patch.cast(x, FLOAT), [-1], depth, patch.sizes(x, 2, 3))
    return patch.reshape(sample(patch, image, grid, border), [0, 0], patch.sizes(offsets, 1, 2, 3))


def _same_padding(patch: Patch, x: ir.Value, offsets: ir.Value, window: Window) -> ir.Value:
    """(left, top), where `auto_pad` makes them depend on the input's size."""
    steps = patch.op("Mul", patch.op("Sub", patch.sizes(offsets, 3, 2), 1), window.strides[::-1])
    covered = patch.op("Add", steps, [window.reach(1), window.reach(0)])
    total = patch.op("Relu", patch.op("Sub", patch.cast(covered, FLOAT), _extent(patch, x)))
    rounding = "Floor" if window.auto_pad == "SAME_UPPER" else "Ceil"
    return patch.op(rounding, patch.op("Mul", total, 0.5))


def _extent(patch: Patch, image: ir.Value) -> ir.Value:
    return patch.cast(patch.sizes(image, 3, 2), FLOAT)


def _grid_sample(
    patch: Patch, image: ir.Value, grid: ir.Value, border: str, aligned: int
) -> ir.Value:
    mode = "zeros" if border == "zero" else "border"
    return patch.op("GridSample", image, grid, align_corners=aligned, padding_mode=mode)


def _zero_outside(patch: Patch, samples: ir.Value, pixels: ir.Value, extent: ir.Value) -> ir.Value:
    within = patch.op("GreaterOrEqual", pixels, 0.0), patch.op("Less", pixels, extent)
    inside = patch.op("And", *within)
    both = patch.op("And", *(patch.op("Gather", inside, axis, axis=3) for axis in (0, 1)))
    return patch.op("Mul", samples, patch.cast(patch.op("Unsqueeze", both, [1]), FLOAT))
