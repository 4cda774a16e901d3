"""Operators whose results onnx's converter changes, in some or all of its releases."""

from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.opset.obstacles import input_since
from dcnops._errors import Refusal
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import attributes, is_op, name_of, operand, operands

# The converter passes over nodes of other domains, so those that are ready wait in this one.
READY = "dcnops.ready"


class ReadyPatch(Patch):
    """Its nodes are spelled for the new opset."""

    def op(self, op_type: str, *inputs: Any, **settings: Any) -> ir.Value:
        return self._add(READY, op_type, inputs, settings).outputs[0]


def respell(editor: Editor, node: ir.Node, opset: int) -> bool:
    """Replaces `node` by its equivalent at `opset`, if it is one of these operators.

    Raises:
        Refusal: if it has none that holds at every size.
    """
    patch, result = ReadyPatch(editor, name_of(node)), None
    if is_op(node, "Softmax", "LogSoftmax", "Hardmax") and opset < 13 <= editor.opset:
        result = _along_one_axis(patch, node)
    elif is_op(node, "Softmax", "LogSoftmax", "Hardmax") and editor.opset < 13 <= opset:
        result = _along_last_axes(patch, node, opset)
    elif is_op(node, "Upsample", "Resize") and editor.opset < 11:
        result = _resize(patch, node)
    elif is_op(node, "Clip", "Pad") and editor.opset < 11:
        result = _with_typed_operands(patch, node)
    elif not node.domain and node.op_type.startswith(("Reduce", "Squeeze", "Unsqueeze")):
        is_crossed = opset < input_since(node)[0] <= editor.opset
        result = _with_axes_attribute(patch, node) if is_crossed else None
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
    rank = len(patch.editor.shapes.shape(x) or ())
    if axis in (-1, rank - 1):
        return patch.op(node.op_type, x, axis=-1)
    if not rank:
        raise Refusal("needs an input of known rank before opset 13")
    swap = list(range(rank))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    result = patch.op(node.op_type, patch.op("Transpose", x, perm=swap), axis=-1)
    return patch.op("Transpose", result, perm=swap)


def _along_last_axes(patch: Patch, node: ir.Node, opset: int) -> ir.Value:
    x, axis = operands(node)[0], attributes(node).get("axis", 1)
    shape = patch.editor.shapes.shape(x)
    if axis in (-1, len(shape or ()) - 1):
        return patch.op(node.op_type, x, axis=-1)
    # Before opset 14, a Reshape takes a size of 0 to mean that of its input, here a matrix.
    if opset < 14 and not (shape and all(shape[1:] if axis % len(shape) else shape)):
        raise Refusal("spans axes that may be empty, which takes opset 14")
    rows = patch.op(node.op_type, patch.op("Flatten", x, axis=axis), axis=-1)
    literal = {"allowzero": 1} if opset >= 14 else {}
    return patch.op("Reshape", rows, patch.op("Shape", x), **literal)


def _resize(patch: Patch, node: ir.Node) -> ir.Value:
    """Opset 11 changed the default coordinates and rounding.

    Before it, ONNX Runtime rounds up along each axis that shrinks, and down along the others.
    """
    x, mode = operands(node)[0], attributes(node).get("mode", "nearest")
    scales = operand(node, 1) or attributes(node)["scales"]

    def resize(value: ir.Value, factors: Any, rounding: str) -> ir.Value:
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        return patch.op("Resize", value, np.zeros(0, np.float32), factors, mode=mode, **settings)

    if mode != "nearest" or is_op(node, "Upsample"):
        return resize(x, scales, "floor")
    known = patch.editor.shapes.constant(scales)
    if known is not None and not known.min() < 1 < known.max():
        return resize(x, scales, "ceil" if known.min() < 1 else "floor")
    # A Resize that keeps the shape is a copy, even at a scale of 1.01. So that growing is one only
    # where the whole was, it also doubles the axes that shrank, and a last step halves them.
    shrinks = patch.op("Less", scales, 1.0)
    shrunk = resize(x, patch.op("Where", shrinks, scales, 1.0), "ceil")
    grown = resize(shrunk, patch.op("Where", shrinks, 2.0, scales), "floor")
    return resize(grown, patch.op("Where", shrinks, 0.5, 1.0), "floor")


def _with_typed_operands(patch: Patch, node: ir.Node) -> ir.Value:
    """Opset 11 made inputs of these attributes. The converter writes float, whatever the data."""
    x, settings = operands(node)[0], attributes(node)
    dtype = patch.editor.shapes.dtype(x) or patch.editor.shapes.dtype(node.outputs[0])
    if dtype is None:
        raise Refusal("needs an input of known type")

    def scalar(name: str, default: float) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.array(settings.get(name, default)).astype(dtype.numpy())

    if node.op_type == "Pad":
        mode = settings.get("mode", "constant")
        return patch.op("Pad", x, settings["pads"], scalar("value", 0), mode=mode)
    largest = float(np.finfo(np.float32).max)
    return patch.op("Clip", x, scalar("min", -largest), scalar("max", largest))


def _with_axes_attribute(patch: Patch, node: ir.Node) -> ir.Value:
    """The converter of onnx 1.18 can lose the axes, and crashes if there are none."""
    settings, given = attributes(node), operand(node, 1)
    axes = np.zeros(0) if given is None else patch.editor.shapes.constant(given)
    if axes is None:
        raise Refusal("needs constant axes")
    if settings.pop("noop_with_empty_axes", 0) and not axes.size:
        raise Refusal("needs its attribute noop_with_empty_axes")
    settings |= {"axes": axes.ravel().tolist()} if axes.size else {}
    return patch.op(node.op_type, operands(node)[0], **settings)
