"""The samples in a window around each output pixel, as DCNv1 to v4 take them."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.sampling import FLOAT, Axis, at_pixels
from dcnops._graph.editor import Patch
from dcnops._schema import Window


def by_group(patch: Patch, maps: ir.Value, groups: int) -> ir.Value:
    """[N, C, H, W] becomes [N * groups, C / groups, H, W], in float32."""
    maps = patch.cast(maps, FLOAT)
    if groups == 1:
        return maps
    batch = patch.op("Mul", patch.sizes(maps, 0), groups)
    depth = patch.op("Div", patch.sizes(maps, 1), groups)
    return patch.reshape(maps, batch, depth, patch.sizes(maps, 2, 3))


def unpaired(patch: Patch, offset: ir.Value, points: int) -> list[ir.Value]:
    """The first and the second of each pair of channels."""
    return [patch.op("Slice", offset, [at], [2 * points], [1], [2]) for at in (0, 1)]


def sample_window(
    patch: Patch,
    image: ir.Value,
    offsets: Sequence[ir.Value],
    mask: ir.Value | None,
    points: np.ndarray,
    window: Window,
    border: str,
) -> ir.Value:
    """The masked samples of image [N, C, H, W], as [N, C, P, Ho * Wo].

    The offsets (y, x) and the mask are each [N, P, Ho, Wo]. `points` [(y, x), P] is the first
    window, in the padded map.
    """
    axes = []
    for at, offset in enumerate(offsets):
        whole, fraction = np.divmod(points[at].reshape(-1, 1, 1), 1)
        count, stride = patch.op("Gather", patch.op("Shape", offset), 2 + at), window.strides[at]
        steps = patch.op("Range", 0, patch.op("Mul", count, stride), stride)
        starts = patch.op("Sub", steps, _padding(patch, image, count, window, at))
        starts = patch.with_axes("Unsqueeze", starts, 1 - at)
        moved = patch.op("Add", offset, fraction.astype(np.float32)) if fraction.any() else offset
        axes.append(Axis(moved, patch.op("Add", starts, whole.astype(np.int64))))
    return at_pixels(patch, image, axes, border, mask)


def _padding(
    patch: Patch, image: ir.Value, count: ir.Value, window: Window, axis: int
) -> ir.Value | int:
    """That before the map, for `count` outputs."""
    if pads := window.pads_for((None, None)):
        return pads[axis]
    stride = window.strides[axis]
    covered = patch.op("Add", patch.op("Mul", count, stride), window.reach(axis) - stride)
    excess = patch.op("Sub", covered, patch.sizes(image, 2 + axis))
    total = patch.op("Where", patch.op("Less", excess, 0), 0, excess)
    return patch.op("Div", patch.op("Add", total, int(window.auto_pad == "SAME_LOWER")), 2)
