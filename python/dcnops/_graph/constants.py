"""Runs one node on constants. An array of objects holds sizes that change with the input."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dcnops._errors import Refusal, summary
from dcnops._graph.polynomial import is_number
from dcnops._graph.query import attributes, is_op, operands
from dcnops._graph.sizes import Sizes

RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Equal": np.equal}
_MOVES = "Expand Gather GatherElements GatherND Slice Split Tile Transpose"
# Which inputs give the elements of the result.
_MOVED = {
    **dict.fromkeys((*RESHAPES, *_MOVES.split()), slice(1)),
    **{"Concat": slice(None), "ScatterND": slice(0, 3, 2)},
}
_MAPS = """Abs Add And Cast CastLike Ceil Clip Div Equal Floor Greater GreaterOrEqual Less
    LessOrEqual Max Min Mod Mul Neg Not Or Pow Reciprocal Round Sqrt Sub Sum Where Xor"""
_OTHERS = """AffineGrid Constant ConstantOfShape CumSum DequantizeLinear Pad QuantizeLinear Range
    ReduceMax ReduceMin ReduceProd ReduceSum"""
OPERATORS = (*_MOVED, *_MAPS.split(), *_OTHERS.split())
"""Their work is in proportion to their output, which is bounded before they run."""

Result = tuple[ir.DataType, tuple[int, ...]]
"""The type and the shape of a node's first output."""


def evaluate(
    node: ir.Node, arrays: Sequence[np.ndarray], result: Result, opset: int
) -> list[np.ndarray]:
    """Takes an array of numbers for each input that is present."""
    try:
        with np.errstate(all="ignore"):
            quick = _shape_arithmetic(node, arrays, *result)
            results = _by_reference(node, arrays, opset) if quick is None else [quick]
    except Exception as error:  # numpy's and the evaluator's, of any type
        raise Refusal(f"cannot evaluate {node.op_type}: {summary(error)}") from error
    return [np.asarray(array) for array in results]


def evaluate_sizes(
    sizes: Sizes, node: ir.Node, arrays: Sequence[np.ndarray], result: Result, opset: int
) -> list[np.ndarray] | None:
    """None if the operator cannot be followed."""
    (dtype, shape), settings, op_type = result, attributes(node), node.op_type
    if op_type in _MOVED:
        # Each element's place in `table` moves in its stead.
        table, codes = list[Any](), list(arrays)
        for at in range(len(arrays))[_MOVED[op_type]]:
            codes[at] = len(table) + np.arange(arrays[at].size).reshape(arrays[at].shape)
            table += arrays[at].ravel().tolist()
        if any(array.dtype == object for array in codes):
            return None
        moved = evaluate(node, codes, result, opset)
        return [as_array([table[at] for at in m.ravel()], dtype, m.shape) for m in moved]
    first = arrays[0].ravel().tolist()
    if op_type in ("ReduceProd", "ReduceSum") and math.prod(shape) == 1 and dtype.is_integer():
        return [as_array([(math.prod if op_type == "ReduceProd" else sum)(first)], dtype, shape)]
    if op_type == "CumSum" and len(shape) == 1 and not settings.get("reverse"):
        ends = range(1 - settings.get("exclusive", 0), len(first) + 1)[: len(first)]
        return [as_array([sum(first[:end]) for end in ends], dtype, shape)]
    is_cast = op_type in ("Cast", "CastLike")
    wraps = is_cast and not dtype.is_floating_point() and dtype.bitwidth < 32
    if op_type not in _MAPS.split() or op_type == "Clip" or wraps or settings.get("fmod"):
        return None
    columns = (np.broadcast_to(a, shape).ravel().tolist() for a in arrays[: 1 if is_cast else None])
    apply = functools.partial(sizes.apply, "Cast" if is_cast else op_type)
    rows = map(list, zip(*columns, strict=True))
    return [as_array([apply(row, dtype.is_floating_point()) for row in rows], dtype, shape)]


def as_array(elements: Sequence[Any], dtype: ir.DataType, shape: Sequence[int]) -> np.ndarray:
    """Of objects only if one of them is no number."""
    kind = dtype.numpy() if all(map(is_number, elements)) else object
    return np.array(elements, kind).reshape(shape)


def _shape_arithmetic(
    node: ir.Node, arrays: Sequence[np.ndarray], dtype: ir.DataType, shape: tuple[int, ...]
) -> Any:
    """The operators of which an export holds thousands. onnx's evaluator is far slower."""
    op_type, axis = node.op_type, attributes(node).get("axis", 0)
    if op_type in RESHAPES:
        return arrays[0].reshape(shape)
    if op_type in _ARITHMETIC:
        return _ARITHMETIC[op_type](*arrays)
    if op_type == "Cast" and arrays[0].dtype.kind in "bif" and dtype.numpy().kind in "bif":
        return arrays[0].astype(dtype.numpy())
    if op_type == "Div" and dtype.is_integer() and all(map(operator.methodcaller("all"), arrays)):
        return (arrays[0] - np.fmod(*arrays)) // arrays[1]
    if op_type == "Expand":
        return np.broadcast_to(arrays[0], shape)
    if op_type == "Gather":
        return arrays[0].take(arrays[1], axis)
    return np.concatenate(arrays, axis) if op_type == "Concat" else None


def _by_reference(node: ir.Node, arrays: Sequence[np.ndarray], opset: int) -> Any:
    from onnx.reference import ReferenceEvaluator  # slow to import, and often not needed

    feeds = {str(value.name): array for value, array in zip(operands(node), arrays, strict=True)}
    proto = ir.serde.serialize_node(node)
    # A lone node would be run at the newest opset; a function carries its own.
    is_late = is_op(node, "QuantizeLinear", "DequantizeLinear")  # it lacks their early forms
    opsets = [onnx.helper.make_opsetid("", max(opset, 19 * is_late))]
    function = onnx.helper.make_function("", "f", list(feeds), proto.output, [proto], opsets)
    return ReferenceEvaluator(function).run(None, feeds, attributes={})
