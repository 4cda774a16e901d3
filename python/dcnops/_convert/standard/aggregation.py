"""DCNv3 and DCNv4 as GridSample, Mul and ReduceSum."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.sampling import FLOAT, sample_window
from dcnops._graph import nodes
from dcnops._graph.editor import Patch
from dcnops._schema import Window


def lower(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any], dtype: ir.DataType
) -> ir.Value:
    """All tensors are NCHW."""
    x, groups, points = roles["x"], settings["group"], nodes.point_count(settings)
    plane = patch.sizes(roles.get("offset") or roles["offset_mask"], 2, 3)
    if "offset_mask" in roles:
        used = patch.op("Slice", roles["offset_mask"], [0], [3 * groups * points], [1])
        by_group = patch.reshape(used, [-1, 3 * points], plane)
        offset = patch.op("Slice", by_group, [0], [2 * points], [1])
        mask = patch.op("Slice", by_group, [2 * points], [3 * points], [1])
    else:
        offset, mask = roles["offset"], roles["mask"]
    offset = patch.op("Mul", patch.cast(offset, FLOAT), settings["offset_scale"])
    pairs = patch.reshape(offset, [-1, points, 2], plane)
    offsets = patch.op("Transpose", pairs, perm=[0, 1, 3, 4, 2])
    mask = patch.reshape(patch.cast(mask, FLOAT), [-1, 1, points], plane)
    if settings.get("softmax"):
        mask = patch.op("Softmax", mask, axis=2)
    window, border = Window.of(settings), settings.get("border", "zero")
    starts = np.array(
        window.scaled_points(settings["offset_scale"], settings.get("remove_center", 0))
    )
    samples = sample_window(patch, x, offsets, starts, groups, window, border)
    total = patch.op("ReduceSum", patch.op("Mul", samples, mask), [2], keepdims=0)
    return patch.cast(patch.reshape(total, [-1], patch.sizes(x, 1), plane), dtype)
