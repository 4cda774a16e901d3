"""Operators that a lower opset lacks, in terms of older ones. These are of the model's opset."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.standard.activation import activate
from dcnops._errors import Refusal
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import attributes, name_of, operand, operands


def expand(editor: Editor, node: ir.Node, opset: int) -> None:
    since, spell = _EXPANSIONS.get(node.op_type, (0, None))
    if spell and opset < since <= editor.opset:
        patch = Patch(editor, name_of(node))
        if (result := spell(patch, node)) is not None:
            patch.commit(node.outputs[0], result)


def _dtype(patch: Patch, *values: ir.Value) -> ir.DataType:
    if (dtype := next(filter(None, map(patch.editor.shapes.dtype, values)), None)) is None:
        raise Refusal("needs an input of known type")
    return dtype


def _activation(patch: Patch, node: ir.Node) -> ir.Value:
    x, name = operands(node)[0], "mish" if node.op_type == "Mish" else "hard_swish"
    return activate(patch, x, _dtype(patch, x, node.outputs[0]), name)


def _gelu(patch: Patch, node: ir.Node) -> ir.Value:
    x = operands(node)[0]
    dtype = _dtype(patch, x, node.outputs[0])

    def scalar(number: float) -> np.ndarray:
        return np.array(number, dtype.numpy())

    if attributes(node).get("approximate") == "tanh":
        cubic = patch.op("Mul", patch.op("Pow", x, scalar(3)), scalar(0.044715))
        inner = patch.op("Mul", patch.op("Add", x, cubic), scalar(math.sqrt(2 / math.pi)))
        curve = patch.op("Tanh", inner)
    else:
        curve = patch.op("Erf", patch.op("Div", x, scalar(math.sqrt(2))))
    doubled = patch.op("Mul", x, patch.op("Add", curve, scalar(1)))
    return patch.op("Mul", doubled, scalar(0.5))


def _normalization(patch: Patch, node: ir.Node) -> ir.Value:
    """As PyTorch's older exports spell it, which compilers know."""
    if any(value.uses() or value.is_graph_output() for value in node.outputs[1:]):
        raise Refusal("gives its statistics only from opset 17")
    (x, scale), settings = operands(node)[:2], attributes(node)
    axis, rank = settings.get("axis", -1), len(patch.editor.shapes.shape(x) or ())
    if axis >= 0 and not rank:
        raise Refusal("needs an input of known rank")
    axes, dtype = list(range(axis - rank * (axis >= 0), 0)), _dtype(patch, scale, x)
    wide = dtype if dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT

    def mean(value: ir.Value) -> ir.Value:
        if patch.editor.opset < 18:
            return patch.op("ReduceMean", value, axes=axes)
        return patch.op("ReduceMean", value, axes)

    x = patch.cast(x, wide)
    if node.op_type == "LayerNormalization":
        x = patch.op("Sub", x, mean(x))
    two, epsilon = (np.array(n, wide.numpy()) for n in (2, settings.get("epsilon", 1e-5)))
    spread = patch.op("Sqrt", patch.op("Add", mean(patch.op("Pow", x, two)), epsilon))
    scaled = patch.op("Mul", patch.cast(patch.op("Div", x, spread), dtype), scale)
    return patch.op("Add", scaled, bias) if (bias := operand(node, 2)) else scaled


def _or_equal(patch: Patch, node: ir.Node) -> ir.Value:
    strict = patch.op(node.op_type.removesuffix("OrEqual"), *node.inputs)
    return patch.op("Or", strict, patch.op("Equal", *node.inputs))


def _cast_like(patch: Patch, node: ir.Node) -> ir.Value:
    return patch.op("Cast", node.inputs[0], to=int(_dtype(patch, operands(node)[1])))


def _part_of_shape(patch: Patch, node: ir.Node) -> ir.Value | None:
    if not (settings := attributes(node)):
        return None
    ends = [settings.get("start", 0)], [settings.get("end", 2**31 - 1)]
    return patch.op("Slice", patch.op("Shape", node.inputs[0]), *ends)


def _constant(patch: Patch, node: ir.Node) -> ir.Value | None:
    ((name, content),) = attributes(node).items()
    if not name.startswith(("value_int", "value_float")):
        return None
    array = np.array(content, np.int64 if "int" in name else np.float32)
    return patch.op("Constant", value=ir.tensor(array))


_EXPANSIONS: dict[str, tuple[int, Callable[[Patch, ir.Node], Any]]] = {
    "Constant": (12, _constant),
    "GreaterOrEqual": (12, _or_equal),
    "LessOrEqual": (12, _or_equal),
    "HardSwish": (14, _activation),
    "CastLike": (15, _cast_like),
    "Shape": (15, _part_of_shape),
    "LayerNormalization": (17, _normalization),
    "Mish": (18, _activation),
    "Gelu": (20, _gelu),
    "RMSNormalization": (23, _normalization),
}
