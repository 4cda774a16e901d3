"""Operators whose results onnx's converter changes, in some or all of its releases."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops.graph.editor import Editor, Patch
from dcnops.graph.query import attributes, is_op, name_of, operand, operands

# The converter passes over nodes of other domains, so those that are ready wait in this one.
READY = "dcnops.ready"


class ReadyPatch(Patch):
    """Its nodes are spelled for the new opset."""

    def op(self, op_type: str, *inputs: Any, **settings: Any) -> ir.Value:
        return self._add(READY, op_type, inputs, settings).outputs[0]


def respell(editor: Editor, node: ir.Node, opset: int) -> bool:
    """Replaces `node` by its equivalent at `opset`, if it is one of these operators."""
    patch, result = ReadyPatch(editor, name_of(node)), None
    if is_op(node, "Softmax", "LogSoftmax", "Hardmax") and opset < 13 <= editor.opset:
        result = _along_one_axis(patch, node)
    elif is_op(node, "Hardmax") and editor.opset < 13 <= opset:
        x = operands(node)[0]
        rows = patch.op("Flatten", x, axis=attributes(node).get("axis", 1))
        result = patch.reshape(patch.op("Hardmax", rows), patch.op("Shape", x))
    elif is_op(node, "Upsample", "Resize") and editor.opset < 11:
        result = _resize(patch, node)
    elif not node.domain and node.op_type.startswith("Reduce"):
        axes_input_since = 13 if node.op_type == "ReduceSum" else 18
        result = _reduce(patch, node) if opset < axes_input_since <= editor.opset else None
    if result is None:
        return False
    _declare(editor, node.outputs[0])
    patch.commit(node.outputs[0], result)
    return True


def _declare(editor: Editor, value: ir.Value) -> None:
    """The converter needs some types and ranks, and infers none through a node that is ready."""
    dtype, shape = editor.shapes.dtype(value), editor.shapes.shape(value)
    if dtype is not None and value.shape is None:
        value.dtype = dtype
        value.shape = None if shape is None else ir.Shape([None] * len(shape))


def _along_one_axis(patch: Patch, node: ir.Node) -> ir.Value:
    """Below opset 13, these operators span their axis and all that follow it."""
    x, axis = operands(node)[0], attributes(node).get("axis", -1)
    if axis in (-1, len(patch.editor.shapes.shape(x) or ()) - 1):
        return patch.op(node.op_type, x, axis=-1)
    cube = patch.reshape(patch.op("Flatten", x, axis=axis), [0], patch.sizes(x, axis), [-1])
    result = patch.op(node.op_type, patch.op("Transpose", cube, perm=[0, 2, 1]), axis=-1)
    return patch.reshape(patch.op("Transpose", result, perm=[0, 2, 1]), patch.op("Shape", x))


def _resize(patch: Patch, node: ir.Node) -> ir.Value:
    """Opset 11 changed the default coordinates and rounding."""
    settings, scales = attributes(node), operand(node, 1)
    factors = patch.editor.shapes.constant(scales)
    # ONNX Runtime's opset 10 rounds up where it shrinks an axis.
    shrinks = factors is not None and factors.max() <= 1
    return patch.op(
        "Resize",
        operands(node)[0],
        np.zeros(0, np.float32),
        scales or settings["scales"],
        mode=settings.get("mode", "nearest"),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="ceil" if shrinks else "floor",
    )


def _reduce(patch: Patch, node: ir.Node) -> ir.Value | None:
    """The converter of onnx 1.18 can lose the axes, so that all of them are reduced."""
    shapes, x = patch.editor.shapes, operands(node)[0]
    axes = shapes.constant(operand(node, 1))
    if axes is None or not axes.size or shapes.dtype(x) == ir.DataType.BOOL:
        return None
    keep = attributes(node).get("keepdims", 1)
    return patch.op(node.op_type, x, axes=axes.ravel().tolist(), keepdims=keep)
