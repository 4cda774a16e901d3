"""DCNv1 and DCNv2, under every name that exporters give them."""

import itertools
import json
from typing import Any

import onnx_ir as ir

from dcnops.dialects.reading import Attributes, Hints, Reading, assign, expect, ranked
from dcnops.errors import Refusal
from dcnops.graph import nodes
from dcnops.graph.shapes import Shapes

_V1 = nodes.ROLES["DeformableConv"]
_V2 = nodes.ROLES["DCNv2"]
_PACKED = nodes.ROLES["DCNv2Packed"]
_ONNX = ("x", "weight", "offset", "bias", "mask")
_OPENVINO = ("x", "offset", "weight", "mask")

# The input orders seen under each name. Shapes decide between them.
ORDERS = {
    "DeformConv": (_ONNX, _V1),
    "DeformConv2d": (_V2, _V1),
    "DeformableConv": (_V1, _ONNX),
    "DeformableConv2D": (_OPENVINO, _V1, _ONNX),
    "DCNv2": (_V2,),
    "DCNv2Packed": (_PACKED,),
    "MMCVDeformConv2d": (_V1,),
    "MMCVModulatedDeformConv2d": (_V2,),
    "ModulatedDeformConv2d": (_V2,),
    "ModulatedDeformableConv2dTRT": (_V2,),
    "ModulatedDeformableConv2dTRT2": (_V2,),
    "Plugin": (_PACKED,),
}
_ONNX_ATTRIBUTES = {"strides", "pads", "dilations", "kernel_shape", "group", "offset_group"}
_OFFSET_GROUPS = ("offset_group", "offset_groups", "deform_group", "deform_groups")


def is_standard(node: ir.Node) -> bool:
    standard_name = (node.domain, node.op_type) == ("", "DeformConv")
    return standard_name and set(node.attributes) <= _ONNX_ATTRIBUTES


def read(node: ir.Node, shapes: Shapes, hints: Hints) -> Reading:
    given = Attributes(node)
    assumptions = _take_quirks(node, given)
    out_channels = given.number("out_channels")
    settings = _take_settings(node, given)
    given.finish()

    third_party = not (nodes.is_ours(node) or is_standard(node))
    if third_party and hints.border:
        settings["border"] = hints.border
    elif node.domain == "org.openvinotoolkit" and "border" not in settings:
        settings["border"] = "clamp_inside"
        assumptions.append(
            "OpenVINO's border rule (clamp_inside); a model trained with mmcv needs --border zero"
        )

    orders = ORDERS[node.op_type]
    if nodes.is_ours(node) or node.domain == "org.openvinotoolkit":
        orders = orders[:1]
    if third_party and hints.input_order:
        orders = (hints.input_order,)
    paddings = [settings["pads"]] if "pads" in settings else _default_paddings(node)
    readings, reasons = [], []
    for order, pads in itertools.product(orders, paddings):
        try:
            roles = assign(node, order, "bias", *(("mask",) if order[-1] == "mask" else ()))
            complete = _complete(shapes, roles, {**settings, "pads": pads}, out_channels)
            readings.append(Reading(nodes.convolution_type(roles), roles, complete, assumptions))
        except Refusal as reason:
            reasons.append(reason)
    if not readings:
        raise reasons[0]
    return _choose(node, shapes, readings)


def _take_quirks(node: ir.Node, given: Attributes) -> list[str]:
    """Removes or translates the attributes that only one dialect has."""
    info = given.left.pop("info", "")
    try:
        given.left.update(json.loads(info) if info else {})
    except (ValueError, TypeError):
        raise Refusal("attribute info is not a JSON object") from None
    if node.op_type == "Plugin":
        given.left["mask_logits"] = 1
    if given.flag("bias") and len(node.inputs) < 4:
        raise Refusal("attribute bias is set, but there is no bias input")
    if given.choice("data_format", "NCHW"):
        return ["the offsets are (dy, dx) pairs, kernel row by kernel row, as torchvision's are"]
    return []


def _take_settings(node: ir.Node, given: Attributes) -> dict[str, Any]:
    settings = {
        **_take_padding(node, given),
        "strides": given.pair("stride", "strides") or [1, 1],
        "dilations": given.pair("dilation", "dilations") or [1, 1],
        "kernel_shape": given.pair("kernel", "kernel_shape", "kernel_size"),
        "group": given.number("group", "groups") or 1,
        "offset_group": given.number(*_OFFSET_GROUPS, "deformable_group", "deformable_groups"),
        **given.flag("mask_logits"),
        **given.output_stage(),
    }
    return {name: value for name, value in settings.items() if value is not None}


def _take_padding(node: ir.Node, given: Attributes) -> dict[str, Any]:
    # mmdeploy writes [h, h, w, w], even in OpenVINO's node, which it marks by writing `groups`.
    by_mmdeploy = "padding" in given.left or (
        node.domain == "org.openvinotoolkit" and "groups" in given.left
    )
    pads = given.ints("pads", "padding", "pad", least=0) or given.pair("padding", least=0)
    if pads and len(pads) <= 2:
        pads = [pads[0], pads[-1]] * 2
    elif pads and len(pads) != 4:
        raise Refusal(f"only 2-D layers are supported, but the padding is {pads}")
    elif pads and by_mmdeploy and pads[0] == pads[1] and pads[2] == pads[3]:
        pads = [pads[0], pads[2]] * 2
    if "auto_pad" in given.left:
        pads = pads or [0] * 4
    return {"pads": pads, **given.auto_pad(pads)}


def _default_paddings(node: ir.Node) -> list[list[int]]:
    if node.op_type == "Plugin":
        return [[1] * 4]
    onnx_spelling = _ONNX_ATTRIBUTES & set(node.attributes)
    if (node.domain, node.op_type) == ("", "DCNv2") and not onnx_spelling:
        return [[1] * 4, [0] * 4]  # TensorRT-CenterNet's importer pads by 1
    return [[0] * 4]


def _complete(
    shapes: Shapes, roles: dict[str, ir.Value], settings: dict[str, Any], out_channels: int | None
) -> dict[str, Any]:
    """Checks the shapes against the settings, and adds the settings that follow from them."""
    order = settings.get("layout", "nchw")
    maps = {
        role: nodes.as_nchw(ranked(shapes, roles, role, 4), order)
        for role in ("x", "offset", "mask", "offset_mask")
        if role in roles
    }
    batch, channels, *extent = maps.pop("x")
    weight = ranked(shapes, roles, "weight", 4)
    kernel = settings.get("kernel_shape") or list(weight[2:])
    if channels and channels % settings["group"]:
        raise Refusal(f"{channels} channels do not divide into {settings['group']} groups")
    expect("weight", weight, (out_channels, channels and channels // settings["group"], *kernel))
    if "bias" in roles:
        expect("bias", ranked(shapes, roles, "bias", 1), weight[:1])
    if "mask_logits" in settings and set(maps) == {"offset"}:
        raise Refusal("mask_logits is set, but there is no mask")

    size = [None, None]
    if all(kernel):
        settings["kernel_shape"] = kernel
        size = [_output_size(settings, extent[axis], axis) for axis in (0, 1)]
    taps = nodes.product(tuple(kernel))
    for role, shape in maps.items():
        per_group = taps and taps * {"mask": 1, "offset": 2, "offset_mask": 3}[role]
        if per_group and shape[1]:
            settings.setdefault("offset_group", max(shape[1] // per_group, 1))
        groups = settings.get("offset_group")
        expect(role, shape, (batch, per_group and groups and per_group * groups, *size))
    if channels and channels % settings.get("offset_group", 1):
        raise Refusal(f"{channels} channels do not divide into {settings['offset_group']} groups")
    if "auto_pad" in settings:
        del settings["pads"]
    return settings


def _output_size(settings: dict[str, Any], size: int | None, axis: int) -> Any:
    if size is None:
        return None
    if "auto_pad" in settings:
        return -(-size // settings["strides"][axis])
    window = (settings[name][axis] for name in ("kernel_shape", "strides", "dilations"))
    return nodes.output_size(size, sum(settings["pads"][axis::2]), *window)


def _choose(node: ir.Node, shapes: Shapes, readings: list[Reading]) -> Reading:
    """One of the readings that the shapes allow."""
    if is_standard(node):
        return readings[0]
    if any(reading.roles != readings[0].roles for reading in readings):
        is_constant = shapes.traces[0].is_constant
        readings = [r for r in readings if is_constant(r.roles["weight"])] or readings
    first = readings[0]
    if any(reading.roles != first.roles for reading in readings):
        options = " or ".join(dict.fromkeys(",".join(reading.roles) for reading in readings))
        raise Refusal(f"the order of its inputs is ambiguous: give --input-order {options}")
    if any(reading.settings != first.settings for reading in readings):
        first.assumptions.append("a padding of 1, as the node states none")
    return first
