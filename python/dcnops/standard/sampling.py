"""Bilinear sampling through GridSample. All of it is float32, as coordinates need."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from dcnops.graph.editor import Patch

FLOAT = ir.DataType.FLOAT


def sample(patch: Patch, image: ir.Value, pixels: ir.Value, border: str) -> ir.Value:
    """image [N, C, H, W] at pixels [N, A, B, (x, y)] gives [N, C, A, B]."""
    extent = patch.cast(patch.sizes(image, 3, 2), FLOAT)
    step = patch.op("Div", 2.0, extent)
    first = patch.op("Sub", patch.op("Div", 1.0, extent), 1.0)
    grid = patch.op("Add", patch.op("Mul", pixels, step), first)
    mode = "zeros" if border == "zero" else "border"
    samples = patch.op("GridSample", image, grid, align_corners=0, padding_mode=mode)
    if border != "clamp_inside":
        return samples
    within = patch.op("GreaterOrEqual", pixels, 0.0), patch.op("Less", pixels, extent)
    inside = patch.op("And", *within)
    both = patch.op("And", *(patch.op("Gather", inside, axis, axis=3) for axis in (0, 1)))
    return patch.op("Mul", samples, patch.cast(patch.op("Unsqueeze", both, [1]), FLOAT))


def sample_window(
    patch: Patch,
    x: ir.Value,
    offsets: ir.Value,
    taps: np.ndarray,
    groups: int,
    strides: Sequence[int],
    border: str,
) -> ir.Value:
    """Samples x [N, C, H, W] around each output pixel, giving [N * groups, C / groups, P, Ho, Wo].

    `offsets` is [N * groups, P, Ho, Wo, (x, y)], and `taps` [P, (x, y)] is the first window.
    """
    pixels = patch.constant(taps.astype(np.float32).reshape(-1, 1, 1, 2))
    for axis, shape, step in ((2, [-1, 1, 1], [0.0, strides[0]]), (3, [-1, 1], [strides[1], 0.0])):
        count = patch.cast(patch.op("Gather", patch.op("Shape", offsets), axis), FLOAT)
        indices = patch.reshape(patch.op("Range", 0.0, count, 1.0), shape)
        pixels = patch.op("Add", pixels, patch.op("Mul", indices, step))
    grid = patch.reshape(patch.op("Add", offsets, pixels), [0, -1], patch.sizes(offsets, 3, 4))
    depth = patch.op("Div", patch.sizes(x, 1), groups)
    image = patch.reshape(patch.cast(x, FLOAT), [-1], depth, patch.sizes(x, 2, 3))
    return patch.reshape(sample(patch, image, grid, border), [0, 0], patch.sizes(offsets, 1, 2, 3))
