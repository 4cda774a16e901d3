"""DCNv3 and DCNv4, which sum their samples and have no weights."""

from typing import Any

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.dialects.reading import (
    LIMIT,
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
from dcnops._graph.shapes import Shapes
from dcnops._schema import Window

_CHANNELS_FIRST = "DCNv4Plugin"
TYPES = {
    **dict.fromkeys((schema.DCN_V3, "TRTDCNv3"), schema.DCN_V3),
    **dict.fromkeys((schema.DCN_V4, _CHANNELS_FIRST), schema.DCN_V4),
}


def read(node: ir.Node, patch: Patch, hints: Hints) -> Reading:
    op_type = TYPES[node.op_type]
    roles = assign(node, schema.ROLES[op_type])
    given = Attributes(node)
    window = given.window()
    settings: dict[str, Any] = {"group": given.number("group", "groups") or 1}
    settings |= {"offset_scale": 1.0, **given.real("offset_scale")}
    settings |= given.flag("remove_center") | given.flag("softmax") | given.output_stage()
    if node.op_type == _CHANNELS_FIRST:
        settings.setdefault("layout", "nchw")
    channels, group_channels = given.number("channels"), given.number("group_channels")
    given.finish()

    if not all(window.kernel):
        raise Refusal("it states no kernel size: kernel_h and kernel_w are required")
    settings = window.by_axis() | settings
    if not nodes.point_count(settings):
        raise Refusal("remove_center leaves no point of a 1x1 kernel")
    if abs(settings["offset_scale"]) >= LIMIT:
        raise Refusal(f"attribute offset_scale is out of range: {settings['offset_scale']}")
    if group_channels:
        if channels not in (None, group_channels * settings["group"]):
            raise Refusal(f"attribute channels is {channels}, not group * group_channels")
        channels = group_channels * settings["group"]
    order = nodes.layout(op_type, settings)
    if channels := _check(patch.editor.shapes, roles, settings, order, channels):
        settings["group_channels"] = channels // settings["group"]
    return Reading(op_type, roles, settings)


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
    if None not in (channels, found) and channels != found:
        raise Refusal(f"x has {found} channels, but the attributes give {channels}")
    size = Window.of(settings).output(extent)
    points = settings["group"] * nodes.point_count(settings)
    for role in list(roles)[1:]:
        shape = actual[role]
        # DCNv4 may pad its rows.
        row = max(3 * points, nodes.as_nchw(shape, order)[1] or 0)
        depth = {"offset": 2 * points, "mask": points, "offset_mask": row}[role]
        expect(role, shape, nodes.in_layout((batch, depth, *size), order))
    channels = channels or found
    if channels and channels % settings["group"]:
        raise Refusal(f"{channels} channels do not divide into {settings['group']} groups")
    return channels
