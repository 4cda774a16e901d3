"""DCNv1 and DCNv2 as DeformConv or, where that will not do, as samples and a 1x1 Conv."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.window import by_group, sample_window, unpaired
from dcnops._errors import Refusal
from dcnops._graph.editor import Patch
from dcnops._schema import Window

DEFORM_CONV_OPSET = 19


def lower(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any], dtype: ir.DataType
) -> ir.Value:
    """All tensors are NCHW."""
    has_node = patch.editor.opset >= DEFORM_CONV_OPSET and settings.get("border", "zero") == "zero"
    needs_kernel = not has_node or "auto_pad" in settings or "offset_mask" in roles
    if "offset_group" not in settings or (needs_kernel and "kernel_shape" not in settings):
        raise Refusal("its kernel size or offset groups are unknown: give --input-shape")
    pads = Window.of(settings).pads_for((patch.editor.shapes.shape(roles["x"]) or (None,) * 4)[2:])
    offset, mask = _offset_and_mask(patch, roles, settings)
    if not (has_node and pads):
        columns = patch.cast(_columns(patch, roles["x"], offset, mask, settings), dtype)
        weight = patch.reshape(roles["weight"], [0, -1, 1, 1])
        bias = [roles["bias"]] if "bias" in roles else []
        return patch.op("Conv", columns, weight, *bias, group=settings["group"])
    names = ("kernel_shape", "strides", "dilations", "group", "offset_group")
    inputs = [roles["x"], roles["weight"], offset, roles.get("bias"), mask]
    while inputs[-1] is None:
        inputs.pop()
    kept = {name: settings[name] for name in names if name in settings}
    return patch.op("DeformConv", *inputs, pads=pads, **kept)


def _offset_and_mask(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any]
) -> tuple[ir.Value, ir.Value | None]:
    if "offset_mask" in roles:
        third = settings["offset_group"] * int(np.prod(settings["kernel_shape"]))
        offset = patch.op("Slice", roles["offset_mask"], [0], [2 * third], [1])
        mask: Any = patch.op("Slice", roles["offset_mask"], [2 * third], [3 * third], [1])
    else:
        offset, mask = roles["offset"], roles.get("mask")
    return offset, patch.op("Sigmoid", mask) if settings.get("mask_logits") else mask


def _columns(
    patch: Patch, x: ir.Value, offset: ir.Value, mask: ir.Value | None, settings: dict[str, Any]
) -> ir.Value:
    """The masked samples, as [N, C * kernel points, Ho, Wo]."""
    points = np.indices(settings["kernel_shape"]).reshape(2, -1) * np.c_[settings["dilations"]]
    count, groups, window = points.shape[1], settings["offset_group"], Window.of(settings)
    image, pairs = (by_group(patch, value, groups) for value in (x, offset))
    offsets, mask = unpaired(patch, pairs, count), mask and by_group(patch, mask, groups)
    border = settings.get("border", "zero")
    samples = sample_window(patch, image, offsets, mask, points, window, border)
    channels = patch.op("Mul", patch.sizes(x, 1), count)
    return patch.reshape(samples, patch.sizes(x, 0), channels, patch.sizes(offset, 2, 3))
