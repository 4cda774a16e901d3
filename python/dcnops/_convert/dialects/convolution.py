"""DCNv1 and DCNv2, under every name that exporters give them."""

import itertools
import json
from typing import Any

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.dialects import dyhead
from dcnops._convert.dialects.reading import (
    OPENVINO,
    Attributes,
    Hints,
    Reading,
    assign,
    expect,
    ranked,
)
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Patch
from dcnops._graph.nodes import Shape
from dcnops._graph.shapes import Shapes
from dcnops._schema import Window

_V1, _V2 = schema.ROLES[schema.DCN_V1], schema.ROLES[schema.DCN_V2]
_PACKED = schema.ROLES[schema.DCN_V2_PACKED]
ONNX_ORDER = ("x", "weight", "offset", "bias", "mask")
_OPENVINO = ("x", "offset", "weight", "mask")
_PADDLE = ("x", "weight", "mask", "offset")

# These run mmcv's kernel, or a copy of it.
_MMCV_V2 = (
    *("MMCVModulatedDeformConv2d", "ModulatedDeformConv2d"),
    *("ModulatedDeformableConv2dTRT", "ModulatedDeformableConv2dTRT2"),
)
# These apply the sigmoid to a mask that comes packed with the offsets.
_TENSORRT_PRO = ("Plugin", "DCNv2_TRT", "_DCNv2")

# The input orders seen under each name. Shapes decide between them.
ORDERS = {
    schema.DCN_V1: (_V1, ONNX_ORDER),
    schema.DCN_V2: (_V2,),
    schema.DCN_V2_PACKED: (_PACKED,),
    **{op_type: (schema.ROLES[op_type],) for op_type in schema.MODULES},
    "DeformConv": (ONNX_ORDER, _V1),
    "DeformConv2d": (_V2, _V1),
    "DeformableConv2D": (_OPENVINO, _V1, ONNX_ORDER),
    "DCNv2_2": (_V2,),
    "deformable_conv": (_PADDLE, ONNX_ORDER[:3]),
    "MMCVDeformConv2d": (_V1,),
    **dict.fromkeys(_MMCV_V2, (_V2,)),
    **dict.fromkeys(_TENSORRT_PRO, (_PACKED, _V2)),
}
_ONNX_ATTRIBUTES = {"strides", "pads", "dilations", "kernel_shape", "group", "offset_group"}
_PER_POINT = {"mask": 1, "offset": 2, "offset_mask": 3}
_OFFSET_GROUPS = ("offset_group", "offset_groups", "deform_group", "deform_groups")


def is_standard(node: ir.Node) -> bool:
    standard_name = (node.domain, node.op_type) == ("", "DeformConv")
    return standard_name and set(node.attributes) <= _ONNX_ATTRIBUTES


def read(node: ir.Node, patch: Patch, hints: Hints) -> Reading:
    given, shapes = Attributes(node), patch.editor.shapes
    if not nodes.is_ours(node):
        _take_quirks(node, given)
    assumptions = []
    paddings = [None] if given.states_padding() else _default_paddings(node)
    window, settings = given.window(), _take_settings(node, given)
    out_channels, needs_bias = given.number("out_channels"), given.flag("bias")
    if settings.get("layout") != "nhwc" and given.choice("data_format", "NCHW"):
        pairs = "the offsets are (dy, dx) pairs, kernel row by kernel row, as torchvision's are"
        assumptions += [] if nodes.is_ours(node) else [pairs]
    given.finish()

    third_party = not (nodes.is_ours(node) or is_standard(node))
    if third_party and hints.border:
        settings["border"] = hints.border
    elif node.domain == OPENVINO and "border" not in settings:
        settings["border"] = "clamp_inside"
        assumptions.append(
            "OpenVINO's border rule (clamp_inside); a model trained with mmcv needs --border zero"
        )

    orders = ORDERS[node.op_type]
    if nodes.is_ours(node) or node.domain == OPENVINO:
        orders = orders[:1]
    if third_party and hints.input_order:
        orders = (hints.input_order,)
    readings, reasons = [], []
    for order, pads in itertools.product(orders, paddings):
        try:
            roles = assign(node, order, "bias", *(("mask",) if order[-1] == "mask" else ()))
            if needs_bias and "bias" not in roles:
                raise Refusal("attribute bias is set, but there is no bias input")
            padded = window._replace(pads=pads or window.pads)
            op_type = node.op_type if "offset_weight" in roles else nodes.convolution_type(roles)
            reading = Reading(op_type, roles, {**settings}, [*assumptions])
            if node.op_type in _TENSORRT_PRO and "offset_mask" in roles:
                reading.settings["mask_logits"] = 1
            if node.op_type in _MMCV_V2:
                dyhead.cut_to_size(patch, reading, padded)
            _complete(shapes, reading, padded, out_channels)
            readings.append(reading)
        except Refusal as reason:
            reasons.append(reason)
    if not readings:
        raise reasons[0]
    return _choose(node, shapes, readings)


def check_weights(
    shapes: Shapes,
    roles: dict[str, ir.Value],
    settings: dict[str, Any],
    channels: int | None,
    weight: Shape,
    out_channels: int | None,
) -> None:
    """Of a layer of any rank, against its input's channels and its groups."""
    group, offset_group = settings["group"], settings.get("offset_group", 1)
    for count, groups in ((channels, group), (weight[0], group), (channels, offset_group)):
        if count and count % groups:
            raise Refusal(f"{count} channels do not divide into {groups} groups")
    kernel = settings.get("kernel_shape", weight[2:])
    expected = (out_channels, channels and channels // group, *kernel)
    expect("weight", weight, expected, "out_channels, channels of a group and kernel")
    if "bias" in roles:
        expect("bias", ranked(shapes, roles, "bias", 1), weight[:1])


def _take_quirks(node: ir.Node, given: Attributes) -> None:
    """Translates the attributes that only one dialect has."""
    info = given.left.pop("info", "")
    try:
        given.left.update(json.loads(info) if info else {})
    except (ValueError, TypeError):
        raise Refusal("attribute info is not a JSON object") from None
    if node.op_type in _TENSORRT_PRO and "oc" in given.left:
        given.left["out_channels"] = given.left.pop("oc")
    # mmdeploy writes its own order of padding even in OpenVINO's node, which gets `groups` from it.
    if node.domain == OPENVINO and {"groups", "pads"} <= set(given.left):
        given.left.setdefault("padding", given.left.pop("pads"))


def _take_settings(node: ir.Node, given: Attributes) -> dict[str, Any]:
    settings: dict[str, Any] = {"group": given.number("group", "groups") or 1}
    if groups := given.number(*_OFFSET_GROUPS, "deformable_group", "deformable_groups"):
        settings["offset_group"] = groups
    if not nodes.is_ours(node, schema.DCN_V1, *schema.MODULES):
        settings |= given.flag("mask_logits")
    return settings | given.output_stage() | given.choice("precision", *schema.PRECISIONS)


def _default_paddings(node: ir.Node) -> list[Any]:
    if node.op_type in _TENSORRT_PRO:
        return [[1] * 4]
    onnx_spelling = _ONNX_ATTRIBUTES & set(node.attributes)
    if (node.domain, node.op_type) == ("", schema.DCN_V2) and not onnx_spelling:
        return [[1] * 4, [0] * 4]  # TensorRT-CenterNet's importer pads by 1
    return [[0] * 4]


def _complete(shapes: Shapes, reading: Reading, window: Window, out_channels: int | None) -> None:
    """Checks the shapes against the settings, and adds the settings that follow from them."""
    roles, settings = reading.roles, reading.settings
    order = settings.get("layout", "nchw")
    maps = {role: ranked(shapes, roles, role, 4) for role in schema.MAP_ROLES if role in roles}
    batch, channels, *extent = nodes.as_nchw(maps.pop("x"), order)
    weight = ranked(shapes, roles, "weight", 4)
    if not all(window.kernel):
        window = window._replace(kernel=weight[2:])
    settings |= window.as_lists()
    if "mask_logits" in settings and set(maps) == {"offset"}:
        raise Refusal("mask_logits is set, but there is no mask")

    points = nodes.product(tuple(window.kernel))
    per_group = {role: points and points * _PER_POINT[role] for role in maps}
    for role, shape in maps.items():
        if (count := per_group[role]) and (depth := nodes.as_nchw(shape, order)[1]):
            settings.setdefault("offset_group", max(depth // count, 1))
    if reading.op_type in schema.MODULES:
        _complete_module(shapes, reading, channels, window)
    check_weights(shapes, roles, settings, channels, weight, out_channels)
    groups, size = settings.get("offset_group"), window.output(extent)
    for role, shape in maps.items():
        depth = groups and per_group[role] and groups * per_group[role]
        expect(role, shape, nodes.in_layout((batch, depth, *size), order))


def _complete_module(
    shapes: Shapes, reading: Reading, channels: int | None, window: Window
) -> None:
    roles, settings = reading.roles, reading.settings
    weight = ranked(shapes, roles, "offset_weight", 4)
    count = nodes.product((schema.MODULES[reading.op_type], *window.kernel))
    if count and weight[0]:
        settings.setdefault("offset_group", max(weight[0] // count, 1))
    depth = nodes.product((count, settings.get("offset_group")))
    expect("offset_weight", weight, (depth, channels, *window.kernel))
    expect("offset_bias", ranked(shapes, roles, "offset_bias", 1), (depth,))


def _choose(node: ir.Node, shapes: Shapes, readings: list[Reading]) -> Reading:
    """One of the readings that the shapes allow."""
    if is_standard(node):
        readings[0].settings.setdefault("offset_group", 1)
        return readings[0]
    if any(reading.roles != readings[0].roles for reading in readings):
        is_constant = shapes.exact.is_constant
        readings = [r for r in readings if is_constant(r.roles["weight"])] or readings
    first = readings[0]
    if any(reading.roles != first.roles for reading in readings):
        options = " or ".join(dict.fromkeys(",".join(reading.roles) for reading in readings))
        raise Refusal(f"the order of its inputs is ambiguous: give --input-order {options}")
    if any(reading.settings != first.settings for reading in readings):
        first.assumptions.append("a padding of 1, as the node states none")
    return first
