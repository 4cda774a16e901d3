"""DCNv3 and DCNv4, which sum their samples and have no weights."""

from typing import Any

import onnx_ir as ir

from dcnops.dialects.reading import Attributes, Hints, Reading, assign, expect, ranked
from dcnops.errors import Refusal
from dcnops.graph import nodes
from dcnops.graph.shapes import Shapes

TYPES = {"TRTDCNv3": "DCNv3", "DCNv3": "DCNv3", "DCNv4": "DCNv4", "DCNv4Plugin": "DCNv4"}


def read(node: ir.Node, shapes: Shapes, hints: Hints) -> Reading:
    op_type = TYPES[node.op_type]
    roles = assign(node, nodes.ROLES[op_type])
    given = Attributes(node)
    pairs = {
        "kernel": given.pair("kernel", "kernel_size", "kernel_shape"),
        "stride": given.pair("stride", "strides") or [1, 1],
        "pad": _take_padding(given),
        "dilation": given.pair("dilation", "dilations") or [1, 1],
    }
    settings: dict[str, Any] = {}
    for stem, pair in pairs.items():
        if pair is None:
            raise Refusal("it states no kernel size")
        settings[f"{stem}_h"], settings[f"{stem}_w"] = pair
    settings["group"] = given.number("group", "groups") or 1
    settings |= {"offset_scale": 1.0, **given.real("offset_scale")}
    settings |= given.flag("remove_center") | given.flag("softmax") | given.output_stage()
    if node.op_type == "DCNv4Plugin":
        settings.setdefault("layout", "nchw")
    channels, group_channels = given.number("channels"), given.number("group_channels")
    given.finish()

    if group_channels:
        channels = group_channels * settings["group"]
    channels = _check(shapes, roles, settings, nodes.layout(op_type, settings), channels)
    if channels:
        settings["group_channels"] = channels // settings["group"]
    return Reading(op_type, roles, settings)


def _take_padding(given: Attributes) -> list[int]:
    pads = given.left.get("pads")
    if isinstance(pads, list) and len(pads) == 4:
        if pads[:2] != pads[2:]:
            raise Refusal(f"the padding must be symmetric, not {pads}")
        given.left["pads"] = pads[:2]
    pair = given.pair("pad", "pads", "padding", least=0)
    pair = pair or given.pair("padding", least=0) or [0, 0]
    if given.auto_pad(pair):
        raise Refusal("the padding must be given in numbers, not as auto_pad")
    return pair


def _check(
    shapes: Shapes,
    roles: dict[str, ir.Value],
    settings: dict[str, Any],
    order: str,
    channels: int | None,
) -> int | None:
    """Returns the channel count, if the node or its input tells it."""
    actual = {role: ranked(shapes, roles, role, 4) for role in roles}
    batch, found, *extent = nodes.as_nchw(actual["x"], order)
    size = [
        length
        and nodes.output_size(
            length,
            2 * settings[f"pad_{axis}"],
            *(settings[f"{stem}_{axis}"] for stem in ("kernel", "stride", "dilation")),
        )
        for length, axis in zip(extent, "hw", strict=True)
    ]
    points = settings["group"] * nodes.point_count(settings)
    for role, shape in actual.items():
        # DCNv4 may pad its rows.
        row = max(3 * points, nodes.as_nchw(shape, order)[1] or 0)
        depth = {"x": channels, "offset": 2 * points, "mask": points, "offset_mask": row}[role]
        plane = extent if role == "x" else size
        expect(role, shape, (batch, *plane, depth) if order == "nhwc" else (batch, depth, *plane))
    channels = channels or found
    if channels and channels % settings["group"]:
        raise Refusal(f"{channels} channels do not divide into {settings['group']} groups")
    return channels
