"""Quantised nodes, read as the real arithmetic that they stand for."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._graph.query import MICROSOFT, attributes, is_op, made_by, operand, operands
from dcnops._graph.shapes import Shapes

DEQUANTISED = "dequantised"
"""The name of a constant that is made from one of `as_real`'s arrays."""

RealNode = tuple[str, list[Any], dict[str, Any]]
"""An operator, its inputs as values or arrays, and its attributes."""

# Where each takes the scale of its result, which the zero point follows.
_SCALE_AT = {
    **{"QLinearConcat": 0, "QuantizeLinear": 1},
    **dict.fromkeys(("QLinearSoftmax", "QLinearSigmoid", "QLinearLeakyRelu"), 3),
    **dict.fromkeys(("QLinearAdd", "QLinearMul", "QLinearConv", "QLinearMatMul"), 6),
    **{"QGemm": 7, "QLinearWhere": 7},
}
_KEEPS_SCALE = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Split", "Gather", "Pad")
_UNSCALED = ("ConvInteger", "MatMulInteger")


def parameters(value: ir.Value) -> list[ir.Value] | None:
    """The scale and, if it has one, the zero point of a statically quantised tensor."""
    while node := made_by(value, *_KEEPS_SCALE):
        value = operands(node)[0]
    node = value.producer()
    if node is None or node.domain not in ("", MICROSOFT) or node.op_type not in _SCALE_AT:
        return None
    at = _SCALE_AT[node.op_type]
    return [found for found in node.inputs[at : at + 2] if found is not None] or None


def is_one_sided(shapes: Shapes, value: ir.Value) -> bool:
    """Whether `value` is quantised to a range that starts at zero."""
    if not (found := parameters(value)):
        return False
    zero = shapes.constant(found[1]) if len(found) > 1 else np.zeros((), np.uint8)
    return zero is None or (zero.dtype.kind in "iu" and (zero == np.iinfo(zero.dtype).min).all())


def is_dequantised(constant: ir.Value) -> bool:
    return constant.name == DEQUANTISED or made_by(constant, "DequantizeLinear") is not None


def is_unscaled(value: ir.Value) -> bool:
    """Whether it is an integer product of `quantize_dynamic`, which has yet to get its scale."""
    cast = made_by(value, "Cast")
    return made_by(operands(cast)[0] if cast else value, *_UNSCALED) is not None


def as_real(shapes: Shapes, node: ir.Node, value: ir.Value) -> RealNode | None:
    """None if `node` is not quantised, or not in a way that is known here."""
    op_type, inputs, settings = node.op_type, list(node.inputs), attributes(node)
    if node.domain not in ("", MICROSOFT):
        return None
    if op_type in ("QuantizeLinear", "DequantizeLinear"):
        return "Identity", inputs[:1], {}
    # An activation that is quantised on the fly counts as itself, with a scale of one.
    if op_type == "DynamicQuantizeLinear" and value.index() == 0:
        return "Identity", inputs, {}
    if is_op(node, "Mul"):
        others = [v for v in operands(node) if not made_by(v, "DynamicQuantizeLinear")]
        return ("Identity", others, {}) if len(others) == 1 else None
    if op_type in _UNSCALED:
        real = [_real(shapes, node, [inputs[at], None, operand(node, at + 2)]) for at in (0, 1)]
        return op_type.removesuffix("Integer"), real, settings
    if op_type not in ("QLinearConcat", "QLinearAdd", "QLinearMul", "QLinearConv", "QLinearMatMul"):
        return None
    triples = inputs[2:] if op_type == "QLinearConcat" else inputs[:6]
    real = [_real(shapes, node, triples[at : at + 3]) for at in range(0, len(triples), 3)]
    if op_type == "QLinearConv" and operand(node, 8):
        bias, *scales = (shapes.constant(inputs[at]) for at in (8, 1, 4))
        if bias is None or scales[0] is None or scales[1] is None:
            return None
        real.append((bias * scales[0] * scales[1]).astype(np.float32))
    return op_type.removeprefix("QLinear"), real, settings


def _real(shapes: Shapes, node: ir.Node, triple: list[Any]) -> Any:
    """An operand with its scale and zero point, as an array if it is constant."""
    array, scale, zero = map(shapes.constant, triple)
    if array is None:
        return triple[0]
    by_filter = [-1, *[1] * (array.ndim - 1)] if "Conv" in node.op_type else [-1]
    scale, zero = (
        np.reshape(same if n is None else n, by_filter) for n, same in ((scale, 1), (zero, 0))
    )
    return ((array.astype(np.float32) - zero) * scale).astype(np.float32)
