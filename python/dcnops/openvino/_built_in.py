"""The nodes that OpenVINO's own operations run as fast as ours. See docs/openvino.md."""

import math
import platform
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset9 as ops

from dcnops.graph import nodes

# Its DeformableConvolution and GridSample have been measured on x86-64 alone.
_HAS_FAST_SAMPLING = platform.machine().lower() in ("x86_64", "amd64")
# Ours samples faster, which stops mattering on a wide layer until its weights outgrow the caches.
_WIDE_CHANNELS, _MAX_CHANNELS = 128, 512
# Ours puts channels in a vector's lanes, and its GridSample pixels.
_FEW_CHANNELS = 4
# On this little work, the call into Python costs more than ours gains.
_FEW_PIXELS, _FEW_SAMPLES = 256, 2**16

_PADDING_MODES = {"zero": "zeros", "clamp": "border"}
_BORDERS = ("zero", "clamp_inside")
_PLAIN = {"group": 1, "offset_group": 1, "layout": "nchw", "precision": "full"}
_FREE = {"kernel_shape", "strides", "dilations", "pads", "mask_logits", "border"}
_FREE |= {"activation", "activation_alpha"}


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


def as_fast(
    kind: str,
    inputs: Sequence[ov.Output],
    output: ov.PartialShape,
    settings: Mapping[str, Any],
    layer: str,
) -> ov.Node | None:
    """The node in OpenVINO's operations, unless ours is faster. Its shapes are checked already."""
    x = inputs[0].get_partial_shape()
    is_planar = nodes.layout(kind, settings) == "nchw" and x.rank == ov.Dimension(4)
    if not (_HAS_FAST_SAMPLING and is_planar and x[1].is_static):
        return None
    channels, plane = x[1].get_length(), output[2:]
    pixels = math.prod(plane.to_shape()) if plane.is_static else math.inf
    if kind == nodes.SAMPLE and settings.get("border", "zero") in _PADDING_MODES:
        stays = channels <= _FEW_CHANNELS or channels * pixels <= _FEW_SAMPLES
        return _sample(inputs, settings) if stays else None
    if kind in nodes.CONVOLUTIONS and _is_plain(settings) and channels <= _MAX_CHANNELS:
        stays = channels >= _WIDE_CHANNELS or pixels <= _FEW_PIXELS
        return _convolution(kind, inputs, settings, layer) if stays else None
    return None


def _sample(inputs: Sequence[ov.Output], settings: Mapping[str, Any]) -> ov.Node:
    padding = _PADDING_MODES[settings.get("border", "zero")]
    options = {"align_corners": bool(settings.get("align_corners")), "padding_mode": padding}
    return ops.grid_sample(*inputs, options | {"mode": "bilinear"})


def _is_plain(settings: Mapping[str, Any]) -> bool:
    return (
        _PLAIN | {name: value for name, value in settings.items() if name not in _FREE} == _PLAIN
        and {"kernel_shape", "offset_group"} <= settings.keys()
        and settings.get("border", "zero") in _BORDERS
        and settings.get("activation", "none") in _ACTIVATIONS
    )


def _convolution(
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
