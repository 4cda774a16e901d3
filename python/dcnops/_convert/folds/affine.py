"""BatchNormalization, or an Add or Mul by channel, after a convolution."""

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, rebuild
from dcnops._graph.query import attributes, is_op, operands, other_operand, sole_reader
from dcnops._graph.shapes import Shapes

ScaleAndShift = tuple[np.ndarray, np.ndarray]


def fold_affine(editor: Editor, node: ir.Node) -> ir.Node | None:
    settings, shapes = attributes(node), editor.shapes
    reader = sole_reader(node.outputs[0])
    if node.op_type not in schema.CONVOLUTIONS or reader is None:
        return None
    roles = nodes.inputs(node)
    weight = shapes.constant(roles["weight"])
    bias = shapes.constant(roles["bias"]) if "bias" in roles else np.zeros(())
    if weight is None or bias is None or settings.get("activation", "none") != "none":
        return None
    axis = 3 if settings.get("layout") == "nhwc" else 1
    if is_op(reader, "BatchNormalization") and axis == 1:
        affine = _batch_normalization(shapes, reader, len(weight))
    elif is_op(reader, "Add", "Mul"):
        operand = shapes.constant(other_operand(reader, node.outputs[0]))
        affine = _by_channel(operand, reader.op_type, axis, len(weight))
    else:
        return None
    if affine is None:
        return None
    scale, shift = affine
    with np.errstate(all="ignore"):
        exact = {"bias": bias * scale + shift}
        if (scale != 1).any():
            exact["weight"] = weight * scale.reshape(-1, 1, 1, 1)
        folded = {role: array.astype(weight.dtype) for role, array in exact.items()}
        # float16 can overflow, or lose its digits.
        bound = np.finfo(weight.dtype).eps
        if not all(abs(folded[r] - a).max() <= bound * abs(a).max() for r, a in exact.items()):
            return None
    return rebuild(editor, node, {**roles, **folded}, settings, reader.op_type, reader.outputs[0])


def _batch_normalization(shapes: Shapes, node: ir.Node, channels: int) -> ScaleAndShift | None:
    constants = [shapes.constant(value) for value in operands(node)[1:]]
    arrays = [c.astype(np.float64) for c in constants if c is not None and c.shape == (channels,)]
    training = attributes(node).get("training_mode") or len(node.outputs) > 1
    if training or len(arrays) != 4:
        return None
    gain, shift, mean, variance = arrays
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + attributes(node).get("epsilon", 1e-5))
        return scale, shift - mean * scale


def _by_channel(
    operand: np.ndarray | None, op_type: str, axis: int, channels: int
) -> ScaleAndShift | None:
    if operand is None or operand.ndim > 4:
        return None
    shape = (1,) * (4 - operand.ndim) + operand.shape
    if operand.size != shape[axis] or operand.size not in (1, channels):
        return None
    vector = np.broadcast_to(operand.astype(np.float64).ravel(), channels)
    return (vector, np.zeros(channels)) if op_type == "Mul" else (np.ones(channels), vector)
