"""The linear layer before attention's value moves behind it, where few of its rows are read.

Sampling is linear, so each head may sum whole tokens, and project only those sums. The tokens get a
channel of ones, which meets the bias: a sample past the border or on padding then has none of it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._graph import nodes
from dcnops._graph.constants import RESHAPES
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.nodes import Shape
from dcnops._graph.query import attributes, is_op, made_by, name_of, operand, operands, sole_reader
from dcnops._graph.shapes import Shapes

_ALIGNMENT = 16  # channels in a cache line
_WITH_ONES = "with ones"


@dataclass
class _Projection:
    tokens: ir.Value
    """[N, T, C]."""
    weight: np.ndarray
    bias: np.ndarray
    masking: tuple[ir.Node, int] | None
    """The node that clears the rows of padding, and which of its inputs they are."""


def fold_projection(editor: Editor, node: ir.Node) -> ir.Node | None:
    if node.op_type not in schema.ATTENTIONS or editor.opset < 11:
        return None
    roles, shapes = nodes.inputs(node), editor.shapes
    by_head = {r: shapes.shape(roles[r]) for r in ("locations", "offsets", "weights") if r in roles}
    value, table = (shapes.shape(roles[role]) for role in ("x", "spatial_shapes"))
    if not (value and value[3] and table and all(s and all(s[1:]) for s in by_head.values())):
        return None
    _, queries, heads, *points = by_head["weights"] or ()
    # A count that changes is taken as that of a 640 x 640 image, at stride 16, or from stride 8.
    count, width = value[1] or (1600 if table[0] == 1 else 8400), heads * value[3]
    pays = _pays(count, width, queries, heads, math.prod(points))
    if not (found := pays and _find(shapes, node, width)):
        return None

    patch, channels = Patch(editor, name_of(node)), len(found.weight)
    padded = channels + _ALIGNMENT - channels % _ALIGNMENT
    tokens = _with_ones(patch, node, found.tokens, padded - channels)
    if found.masking:
        masking, at = found.masking
        tokens = patch.op(masking.op_type, *masking.inputs[:at], tokens, *masking.inputs[at + 1 :])
    roles["x"] = patch.with_axes("Unsqueeze", tokens, 2)
    # Each head of each query becomes a query of the one head.
    for role, shape in by_head.items():
        roles[role] = patch.reshape(roles[role], [0, queries * heads, 1, *(shape or ())[3:]])
    if "reference" in roles:
        rows = np.arange(queries, dtype=np.int64).repeat(heads)
        roles["reference"] = patch.op("Gather", roles["reference"], rows, axis=1)
    new = patch.ours(node.op_type, roles, attributes(node))

    matrix = np.zeros((padded, width), np.float32)
    matrix[:channels], matrix[channels] = found.weight, found.bias
    sums = patch.reshape(new.outputs[0], [0, queries, heads, padded])
    parts = matrix.reshape(padded, heads, -1).swapaxes(0, 1).copy()
    result = patch.op("MatMul", patch.op("Transpose", sums, perm=[0, 2, 1, 3]), parts)
    result = patch.reshape(patch.op("Transpose", result, perm=[0, 2, 1, 3]), [0, queries, width])
    patch.commit(node.outputs[0], result)
    new.meta["site"] = node.meta["site"]
    return new


def _pays(tokens: int, width: int, queries: int, heads: int, points: int) -> bool:
    """In a MatMul's multiply-adds for each channel, as measured: copying a token costs 48, a
    sample 16, and moving a head's sum as much as four samples."""
    return tokens * (width - 48) > queries * (width + 16 * heads * (points + 4))


def _with_ones(patch: Patch, node: ir.Node, tokens: ir.Value, count: int) -> ir.Value:
    """All the layers of a decoder share one copy."""
    known = tokens.meta.get(_WITH_ONES)
    if known is None or known.producer().graph is not node.graph:
        known = tokens.meta[_WITH_ONES] = patch.op("Pad", tokens, [0, 0, 0, 0, 0, count], 1.0)
    return known


def _find(shapes: Shapes, node: ir.Node, width: int) -> _Projection | None:
    """Walks up from the value, through steps that keep each row whole and serve only `node`."""
    value, reader, masking, bias = operands(node)[0], node, None, np.zeros(width, np.float32)

    def shape_of(value: ir.Value) -> Shape:
        return shapes.exact.shape(value) or ()

    rows, has_bias = shape_of(value)[:2], False
    while (step := value.producer()) and sole_reader(value) is reader:
        if is_op(step, *RESHAPES):
            value, reader = operands(step)[0], step
            continue
        if shape_of(value)[-1:] != (width,) or shapes.dtype(value) != ir.DataType.FLOAT:
            return None
        if is_op(step, "MatMul", "Gemm"):
            return _product(shapes, step, rows, bias, masking)
        if (at := _rows_among(shapes, step, width)) is None:
            return None
        if is_op(step, "Add"):
            if (shift := _row(shapes, step.inputs[1 - at], width)) is None:
                return None
            bias, has_bias = bias + shift, True
        elif masking or has_bias or shape_of(value) != (*rows, width):
            return None
        else:
            masking, rows = (step, at), shape_of(operands(step)[at])[:-1]
        value, reader = operands(step)[at], step
    return None


def _rows_among(shapes: Shapes, step: ir.Node, width: int) -> int | None:
    """Which input of an Add holds the rows; or of a Mul or Where, if it treats a row as one."""
    if not is_op(step, "Add", "Mul", "Where"):
        return None
    if step.op_type == "Add":
        return int(shapes.exact.is_constant(operands(step)[0]))
    lasts = [None if s is None else (1, *s)[-1] for s in map(shapes.shape, operands(step))]
    if width not in lasts or lasts.count(1) != len(lasts) - 1:
        return None
    at = lasts.index(width)
    if step.op_type == "Where":
        fill = shapes.constant(step.inputs[3 - at]) if at else None
        return None if fill is None or fill.any() else at
    return at


def _row(shapes: Shapes, value: ir.Value | None, width: int) -> np.ndarray | None:
    array = shapes.constant(value)
    if array is None or (array.size, *array.shape[-1:]) != (width, width):
        return None
    return array.ravel()


def _product(
    shapes: Shapes, step: ir.Node, rows: Shape, bias: np.ndarray, masking: Any
) -> _Projection | None:
    given, weight, tokens = attributes(step), shapes.constant(step.inputs[1]), operands(step)[0]
    if weight is None or weight.ndim != 2 or given.get("transA") or len(rows) != 2:
        return None
    weight = (weight.T if given.get("transB") else weight) * given.get("alpha", 1.0)
    if operand(step, 2):
        if (shift := _row(shapes, operand(step, 2), len(bias))) is None:
            return None
        bias = bias + shift * given.get("beta", 1.0)
    while shapes.exact.shape(tokens) != (*rows, len(weight)):
        if not (reshape := made_by(tokens, *RESHAPES)):
            return None
        tokens = operands(reshape)[0]
    is_finite = np.isfinite(weight).all() and np.isfinite(bias).all()
    return _Projection(tokens, weight, bias, masking) if is_finite else None
