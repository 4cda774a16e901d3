"""DCNv3 and DCNv4 as a weighted sum of samples."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.sampling import sum_over
from dcnops._convert.standard.window import by_group, sample_window, unpaired
from dcnops._graph import nodes
from dcnops._graph.editor import Patch
from dcnops._schema import Window


def lower(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any], dtype: ir.DataType
) -> ir.Value:
    """All tensors are NCHW."""
    x, groups, points = roles["x"], settings["group"], nodes.point_count(settings)
    if "offset_mask" in roles:
        used = patch.op("Slice", roles["offset_mask"], [0], [3 * groups * points], [1])
        offset = by_group(patch, used, groups)
        mask = patch.op("Slice", offset, [2 * points], [3 * points], [1])
    else:
        offset, mask = (by_group(patch, roles[role], groups) for role in ("offset", "mask"))
    if settings.get("softmax"):  # along the last axis, which all opsets take alike
        shares = patch.op("Softmax", patch.op("Transpose", mask, perm=nodes.TO_NHWC), axis=-1)
        mask = patch.op("Transpose", shares, perm=nodes.TO_NCHW)
    window, scale = Window.of(settings), settings["offset_scale"]
    scaled = offset if scale == 1 else patch.op("Mul", offset, scale)
    offsets = unpaired(patch, scaled, points)[::-1]
    starts = np.array(window.scaled_points(scale, settings.get("remove_center", 0))).T[::-1]
    image, border = by_group(patch, x, groups), settings.get("border", "zero")
    samples = sample_window(patch, image, offsets, mask, starts, window, border)
    sizes = patch.sizes(x, 0, 1), patch.sizes(offset, 2, 3)
    return patch.cast(patch.reshape(sum_over(patch, samples, 2), *sizes), dtype)
