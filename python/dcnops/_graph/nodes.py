"""Questions about the nodes of our own domain, whose attributes are in canonical spelling."""

import math
from collections.abc import Callable, Mapping
from operator import floordiv
from typing import Any

import onnx_ir as ir

from dcnops._graph.query import attributes
from dcnops._schema import (
    ACTIVATIONS,
    AGGREGATIONS,
    ATTENTIONS,
    CONVOLUTIONS,
    DCN_V1,
    DCN_V2,
    DCN_V2_PACKED,
    DOMAIN,
    MODULES,
    ROLES,
    SAMPLE,
    Window,
)

Shape = tuple[Any, ...]
"""Each size is an int, or None where it is unknown or changes with the input."""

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
    return Window.of(settings).points - settings.get("remove_center", 0)


def output_shape(
    node: ir.Node,
    shape_of: Callable[[ir.Value], Shape | None],
    divide: Callable[[Any, int], Any] = floordiv,
) -> Shape | None:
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
    if node.op_type in MODULES:
        window = Window.of(attributes(node))._replace(kernel=guide[2:])
        batch, _, *extent = as_nchw(x, order)
        height, width = (
            None if None in (size, *window.kernel) else window.positions(axis, size, divide)
            for axis, size in enumerate(extent)
        )
    else:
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
