"""The Conv, or the two, that make a convolution's offsets and mask from its own input."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, rebuild
from dcnops._graph.query import attributes, made_by, operand, operands, other_operand, sole_reader
from dcnops._graph.shapes import Shapes
from dcnops._schema import Window


def fold_offset_convolution(editor: Editor, node: ir.Node) -> ir.Node | None:
    if node.op_type not in (schema.DCN_V1, schema.DCN_V2, schema.DCN_V2_PACKED):
        return None
    settings, roles = attributes(node), dict[str, Any](nodes.inputs(node))
    has_mask, gain, readers = node.op_type != schema.DCN_V1, 1.0, dict[str, ir.Node]()
    if has_mask and not settings.pop("mask_logits", 0):
        if not (scaled := "mask" in roles and _scaled_sigmoid(editor.shapes, node)):
            return None
        gain, readers["mask"] = scaled
        roles["mask"] = operands(readers["mask"])[0]
    made = {role: roles.pop(role) for role in ("offset", "mask", "offset_mask") if role in roles}
    found = [_filter(editor.shapes, node, v, readers.get(role, node)) for role, v in made.items()]
    if None in found or settings.get("layout") == "nhwc":
        return None
    weight, bias = map(np.concatenate, zip(*filter(None, found), strict=True))
    if not schema.module_pays(Window.of(settings), len(weight)):
        return None
    if gain != 1:
        if (own := editor.shapes.constant(roles["weight"])) is None:
            return None
        if np.abs(own).max(initial=0).item() * abs(gain) > np.finfo(own.dtype).max.item():
            return None
        roles["weight"] = own * gain
    roles |= {"offset_weight": weight, "offset_bias": bias}
    if len(made) == 1 and (conv := next(iter(made.values())).producer()):  # these keep their names
        pairs = zip(("offset_weight", "offset_bias"), operands(conv)[1:], strict=False)
        roles |= {role: value for role, value in pairs if value.is_initializer()}
    op_type = schema.DCN_V2_MODULE if has_mask else schema.DCN_V1_MODULE
    return rebuild(editor, node, roles, settings, "Conv", op_type=op_type)


def _scaled_sigmoid(shapes: Shapes, node: ir.Node) -> tuple[float, ir.Node] | None:
    """The factor and the Sigmoid of a mask such as 2 * sigmoid(logits)."""
    mask = nodes.inputs(node)["mask"]
    product = made_by(mask, "Mul") if sole_reader(mask) is node else None
    for value in operands(product) if product else ():
        if product and (sigmoid := made_by(value, "Sigmoid")) and sole_reader(value) is product:
            gain = shapes.constant(other_operand(product, value))
            if gain is not None and gain.size == 1 and np.isfinite(gain).all():
                return gain.item(), sigmoid
    return None


def _filter(
    shapes: Shapes, node: ir.Node, made: ir.Value, reader: ir.Node
) -> tuple[np.ndarray, np.ndarray] | None:
    """The weight and bias of a Conv that serves only `reader`, with `node`'s input and window."""
    conv, x = made_by(made, "Conv"), nodes.inputs(node)["x"]
    if conv is None or conv.inputs[0] is not x or sole_reader(made) is not reader:
        return None
    given, weight = attributes(conv), shapes.constant(operand(conv, 1))
    if weight is None or weight.ndim != 4 or given.get("group", 1) != 1:
        return None
    bias = shapes.constant(b) if (b := operand(conv, 2)) else np.zeros(len(weight), weight.dtype)
    mode, extent = given.get("auto_pad") or "NOTSET", (shapes.shape(x) or (None,) * 4)[2:]
    if bias is None or (mode != "NOTSET" and any(given.get("pads", ()))):
        return None
    given |= {"kernel_shape": weight.shape[2:], "auto_pad": mode if "SAME" in mode else None}
    theirs, ours = (Window.of(each).resolved(extent) for each in (given, attributes(node)))
    return (weight, bias) if theirs.as_lists() == ours.as_lists() else None
