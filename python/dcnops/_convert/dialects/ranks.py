"""The standard DeformConv in one dimension, or in three and more. ONNX Runtime has neither."""

from typing import Any

import onnx_ir as ir

from dcnops._convert.dialects import convolution
from dcnops._convert.dialects.reading import (
    Attributes,
    Hints,
    Reading,
    Respelling,
    assign,
    expect,
    ranked,
)
from dcnops._convert.standard import volume
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Patch
from dcnops._graph.query import operands
from dcnops._graph.shapes import Shapes
from dcnops._schema import Window


def of(node: ir.Node, shapes: Shapes) -> int:
    """The number of spatial axes."""
    known = filter(None, map(shapes.shape, operands(node)[:3]))
    return max(len(next(known, range(4))) - 2, 0) or 2


def read(node: ir.Node, patch: Patch, hints: Hints) -> Reading | Respelling:
    shapes = patch.editor.shapes
    roles = assign(node, convolution.ONNX_ORDER, "bias", "mask")
    settings = _settings(node, shapes, roles)
    if len(settings["kernel_shape"]) > 1:
        return Respelling(volume.lower(patch, roles, settings), "standard operators")

    # A map of one row, in which no sample moves up or down.
    for role in sorted(roles.keys() - {"bias"}):
        roles[role] = patch.with_axes("Unsqueeze", roles[role], 2)
    pairs = patch.op("Pad", roles["offset"], [0, 0, 1, 0, 0, 0, 0, 0])
    count = 2 * settings["offset_group"] * settings["kernel_shape"][0]
    roles["offset"] = patch.reshape(pairs, [0, count, 1, 0])
    settings |= _line(settings, 0).as_lists()
    reading = Reading(nodes.convolution_type(roles), roles, settings)
    reading.finish = lambda result: patch.with_axes("Squeeze", result, 2)
    return reading


def _settings(node: ir.Node, shapes: Shapes, roles: dict[str, ir.Value]) -> dict[str, Any]:
    """All of DeformConv's attributes, checked against the shapes."""
    rank, given = of(node, shapes), Attributes(node)
    batch, channels, *extent = ranked(shapes, roles, "x", rank + 2)
    weight = ranked(shapes, roles, "weight", rank + 2)
    defaults = {"kernel_shape": weight[2:], "strides": [1] * rank, "dilations": [1] * rank}
    settings: dict[str, Any] = {}
    for name, default in (defaults | {"pads": [0] * 2 * rank}).items():
        settings[name] = given.ints(name, least=int(name != "pads")) or list(default)
        if len(settings[name]) != len(default):
            raise Refusal(f"attribute {name} must hold {len(default)} numbers")
    if not (points := nodes.product(tuple(settings["kernel_shape"]))):
        raise Refusal("its kernel size is unknown: give --input-shape")
    depth = ranked(shapes, roles, "offset", rank + 2)[1] or 0
    settings["group"] = given.number("group") or 1
    settings["offset_group"] = given.number("offset_group") or max(depth // (rank * points), 1)
    convolution.check_weights(shapes, roles, settings, channels, weight, None)

    size = [_line(settings, axis).output([1, length])[1] for axis, length in enumerate(extent)]
    for role, count in (("offset", rank), ("mask", 1)):
        if role in roles:
            expected = (batch, count * points * settings["offset_group"], *size)
            expect(role, ranked(shapes, roles, role, rank + 2), expected)
    return settings


def _line(settings: dict[str, Any], axis: int) -> Window:
    """One axis, as the width of a window of one row."""
    kernel, strides, dilations = (
        [1, settings[name][axis]] for name in ("kernel_shape", "strides", "dilations")
    )
    before, after = settings["pads"][axis :: len(settings["strides"])]
    return Window(kernel, strides, dilations, [0, before, 0, after])
