"""DCNv1 and DCNv2 as DeformConv or, where that will not do, as GridSample and a 1x1 Conv."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.sampling import FLOAT, sample_window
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
    rows_and_columns = np.indices(settings["kernel_shape"]).reshape(2, -1).T
    points = (rows_and_columns * settings["dilations"])[:, ::-1]
    plane = patch.sizes(offset, 2, 3)
    pairs = patch.reshape(patch.cast(offset, FLOAT), [-1, len(points), 2], plane)
    offsets = patch.op("Transpose", patch.op("Gather", pairs, [1, 0], axis=2), perm=[0, 1, 3, 4, 2])
    groups, border = settings["offset_group"], settings.get("border", "zero")
    samples = sample_window(patch, x, offsets, points, groups, Window.of(settings), border)
    if mask is not None:
        factors = patch.reshape(patch.cast(mask, FLOAT), [-1, 1, len(points)], plane)
        samples = patch.op("Mul", samples, factors)
    return patch.reshape(samples, [-1], patch.op("Mul", patch.sizes(x, 1), len(points)), plane)
