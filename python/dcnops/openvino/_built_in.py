"""The nodes that OpenVINO's own operations run as fast as ours. See docs/openvino.md."""

import math
import platform
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset8 as ops

from dcnops.graph import nodes

# On other processors its DeformableConvolution is plain scalar code.
_HAS_FAST_CONVOLUTION = platform.machine().lower() in ("x86_64", "amd64")
# Ours samples faster, which stops mattering on a wide layer until its weights outgrow the caches.
_WIDE_CHANNELS, _MAX_CHANNELS = 256, 512
# On a map this small, the call into Python costs more than ours gains.
_FEW_PIXELS = 256

_BORDERS = ("zero", "clamp_inside")
_PLAIN = {"group": 1, "offset_group": 1, "layout": "nchw", "precision": "full"}
_FREE = {"kernel_shape", "strides", "dilations", "pads", "mask_logits", "border", "activation"}


def _swish(x: Any, alpha: float = 1.0) -> ov.Node:
    return ops.swish(x, ops.convert_like(np.float32(alpha), x))


_ACTIVATIONS: dict[str, Callable[..., ov.Node]] = {
    "none": lambda x: x,
    "relu": ops.relu,
    "leaky_relu": lambda x, alpha=0.01: ops.prelu(
        x, ops.convert_like(np.array([alpha], np.float32), x)
    ),
    "swish": _swish,
}


def activation(kind: str, x: ov.Output, settings: Mapping[str, Any]) -> ov.Node:
    """OpenVINO fuses these into the layer before them."""
    return _swish(x, **settings) if kind == nodes.SWISH else ops.hswish(x)


def is_as_fast(x: ov.PartialShape, output: ov.PartialShape, settings: Mapping[str, Any]) -> bool:
    """Of a convolution, whose shapes are checked."""
    others = {k: v for k, v in settings.items() if k not in {*_FREE, "activation_alpha"}}
    expressible = (
        _PLAIN | others == _PLAIN
        and {"kernel_shape", "offset_group"} <= settings.keys()
        and settings.get("border", "zero") in _BORDERS
        and settings.get("activation", "none") in _ACTIVATIONS
    )
    if not (_HAS_FAST_CONVOLUTION and expressible and x.rank.is_static and x[1].is_static):
        return False
    channels, plane = x[1].get_length(), output[2:]
    is_small = plane.is_static and 0 < math.prod(plane.to_shape()) <= _FEW_PIXELS
    return channels <= _MAX_CHANNELS and (channels >= _WIDE_CHANNELS or is_small)


def convolution(
    kind: str, inputs: Sequence[ov.Output], settings: Mapping[str, Any], layer: str
) -> ov.Node:
    roles = dict(zip(nodes.ROLES[kind], inputs, strict=False))
    offset, mask = roles.get("offset"), roles.get("mask")
    if kind == nodes.DCN_V2_PACKED:
        points = math.prod(settings["kernel_shape"])
        offset, mask = ops.variadic_split(roles["offset_mask"], 1, [2 * points, points]).outputs()
    if settings.get("mask_logits"):
        mask = ops.sigmoid(mask)
    pads = settings["pads"]
    y = ops.deformable_convolution(
        *(roles["x"], offset, roles["weight"]),
        *(settings["strides"], pads[:2], pads[2:], settings["dilations"], mask),
        bilinear_interpolation_pad=settings.get("border", "zero") == "zero",
    )
    y.friendly_name = f"{layer}/DeformableConvolution"
    if "bias" in roles:
        y = ops.add(y, ops.unsqueeze(roles["bias"], [0, 2, 3]))
    alpha = [settings["activation_alpha"]] if "activation_alpha" in settings else []
    return _ACTIVATIONS[settings.get("activation", "none")](y, *alpha)
