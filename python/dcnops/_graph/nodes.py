"""The nodes of our own domain, with their attributes in canonical spelling."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import onnx_ir as ir

from dcnops._graph.query import attributes

DOMAIN = "custom.op.dcn"

Shape = tuple[Any, ...]
"""Each size is an int, or None where it is unknown or changes with the input."""

DCN_V1 = "DeformableConv"
DCN_V2 = "DCNv2"
DCN_V2_PACKED = "DCNv2Packed"
DCN_V3 = "DCNv3"
DCN_V4 = "DCNv4"
ATTENTION = "DeformableAttention"
ATTENTION_FROM_OFFSETS = "DeformableAttentionFromOffsets"
SAMPLE = "Sample"
SWISH = "Swish"
HARD_SWISH = "HardSwish"

_LEVELS = ("x", "spatial_shapes", "level_start_index")
ROLES = {
    DCN_V1: ("x", "offset", "weight", "bias"),
    DCN_V2: ("x", "offset", "mask", "weight", "bias"),
    DCN_V2_PACKED: ("x", "offset_mask", "weight", "bias"),
    DCN_V3: ("x", "offset", "mask"),
    DCN_V4: ("x", "offset_mask"),
    ATTENTION: (*_LEVELS, "locations", "weights"),
    ATTENTION_FROM_OFFSETS: (*_LEVELS, "offsets", "weights", "reference"),
    SAMPLE: ("x", "grid"),
    SWISH: ("x",),
    HARD_SWISH: ("x",),
}
CONVOLUTIONS = (DCN_V1, DCN_V2, DCN_V2_PACKED)
AGGREGATIONS = (DCN_V3, DCN_V4)
ATTENTIONS = (ATTENTION, ATTENTION_FROM_OFFSETS)
ACTIVATIONS = (SWISH, HARD_SWISH)
INTEGER_ROLES = _LEVELS[1:]
MAP_ROLES = ("x", "offset", "mask", "offset_mask")
"""The inputs that the attribute `layout` describes."""

BORDERS = ("zero", "clamp", "clamp_inside")
TO_NHWC = [0, 2, 3, 1]
TO_NCHW = [0, 3, 1, 2]


def is_ours(node: ir.Node | None, *op_types: str) -> bool:
    return node is not None and node.domain == DOMAIN and node.op_type in (op_types or ROLES)


def inputs(node: ir.Node) -> dict[str, ir.Value]:
    """The inputs that are present, by role."""
    pairs = zip(ROLES[node.op_type], node.inputs, strict=False)
    return {role: value for role, value in pairs if value is not None}


def convolution_type(roles: Mapping[str, object]) -> str:
    if "offset_mask" in roles:
        return DCN_V2_PACKED
    return DCN_V2 if "mask" in roles else DCN_V1


def layout(op_type: str, settings: Mapping[str, Any]) -> str:
    return settings.get("layout", "nhwc" if op_type in AGGREGATIONS else "nchw")


def as_nchw(shape: Shape, order: str) -> Shape:
    return tuple(shape[axis] for axis in TO_NCHW) if order == "nhwc" else shape


def in_layout(shape: Shape, order: str) -> Shape:
    """The inverse of `as_nchw`."""
    return tuple(shape[axis] for axis in TO_NHWC) if order == "nhwc" else shape


def point_count(settings: Mapping[str, Any]) -> int:
    """The samples per group and pixel of DCNv3 and DCNv4."""
    return settings["kernel_h"] * settings["kernel_w"] - settings.get("remove_center", 0)


def output_shape(node: ir.Node, shape_of: Callable[[ir.Value], Shape | None]) -> Shape | None:
    shapes: dict[str, Any] = {role: shape_of(value) for role, value in inputs(node).items()}
    x = shapes.get("x")
    if node.op_type in ACTIVATIONS:
        return x
    guide = shapes.get(ROLES[node.op_type][3 if node.op_type in ATTENTIONS else 1])
    if not x or not guide or len(x) != 4 or len(guide) < 4:
        return None
    if node.op_type in ATTENTIONS:
        return (x[0], guide[1], product(x[2:]))
    order = layout(node.op_type, attributes(node))
    batch, _, height, width = as_nchw(guide[:4], "nhwc" if node.op_type == SAMPLE else order)
    channels = (shapes["weight"] or (None,))[0] if "weight" in shapes else as_nchw(x, order)[1]
    return in_layout((batch, channels, height, width), order)


def multiply_adds(node: ir.Node, shape_of: Callable[[ir.Value], Shape | None]) -> int | None:
    """One per weight and output, and four per bilinear sample."""
    output, values = output_shape(node, shape_of), inputs(node)
    outputs = product(output)
    if not output or not outputs:
        return None
    if node.op_type == SAMPLE:
        return 4 * outputs
    if node.op_type in AGGREGATIONS:
        return 4 * outputs * point_count(attributes(node))
    if node.op_type in ATTENTIONS:
        points = product((shape_of(values["weights"]) or (None,) * 4)[3:])
        return points and 4 * outputs * points
    if node.op_type in CONVOLUTIONS:
        weight = shape_of(values["weight"])
        if weight and (count := product(weight)):
            samples = count // weight[0] * attributes(node).get("group", 1)
            return outputs // weight[0] * (count + 4 * samples)
    return None


def product(shape: Shape | None) -> int | None:
    return None if shape is None or None in shape else math.prod(shape)
