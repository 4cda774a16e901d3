"""A model whose sizes are all known, for compilers that take no arithmetic on shapes."""

import math

import numpy as np
import onnx_ir as ir

from dcnops._errors import ModelError
from dcnops._graph.constants import RESHAPES
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import (
    attributes,
    declared_shape,
    is_op,
    live_nodes,
    made_by,
    name_of,
    operands,
)

_SMALL = 2**14  # bytes by which one folded constant may enlarge the file
_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")


def open_inputs(graph: ir.Graph) -> list[ir.Value]:
    """Those of which a size is unknown."""
    return [v for v in graph.inputs if v.shape is None or None in (declared_shape(v) or ())]


def fold(editor: Editor) -> None:
    for node in live_nodes(editor.graph):
        if is_op(node, "If"):
            _inline_taken_branch(editor, node)
    for node in live_nodes(editor.graph):
        if not (node.domain or _fold_constant(editor, node)):
            _simplify(editor, node)


def declare(editor: Editor) -> list[ir.Node]:
    """Gives each tensor its type and shape. Returns the nodes whose results have none."""
    unknown = []
    for node in editor.graph:
        for value in (value for value in node.outputs if value.name):
            dtype, shape = editor.shapes.dtype(value), editor.shapes.shape(value)
            if dtype is not None and shape is not None and None not in shape:
                editor.changed |= shape != declared_shape(value)
                value.dtype, value.shape = dtype, ir.Shape(shape)
            elif value.uses() or value.is_graph_output():
                unknown.append(node)
    return unknown


def require(editor: Editor, unknown: list[ir.Node]) -> None:
    for value in open_inputs(editor.graph):
        remedy = "give its shape too, with ? for a size that is to stay dynamic"
        if value.is_initializer():
            remedy = "it has a default, so declare that one's shape, or take it off the inputs"
        raise ModelError(f"a size of input '{value.name}' stays unknown: {remedy}")
    for node in unknown:
        raise ModelError(
            f"the size of what {node.op_type} '{name_of(node)}' gives stays unknown: "
            "cut the model before it, or fix the inputs with --target plugin first"
        )


def _inline_taken_branch(editor: Editor, node: ir.Node) -> None:
    condition, graph = operands(node)[0], node.graph
    if graph is None or editor.shapes.constant(condition) is None:
        return
    branch = attributes(node)["then_branch" if editor.shapes.constant(condition) else "else_branch"]
    inner, results, weights = list(branch), list(branch.outputs), [*branch.initializers.values()]
    branch.outputs.clear()
    branch.initializers.clear()
    branch.remove(inner)
    for value in (*weights, *(value for each in inner for value in each.outputs)):
        value.name = value.name and editor.fresh_name(value.name)  # branches may share names
    for weight in weights:
        graph.register_initializer(weight)
    for each in inner:
        each.name = editor.fresh_name(name_of(each))
    graph.insert_before(node, inner)
    others = (each.as_graph() for each in node.attributes.values())
    dropped = [each for other in others for each in other.all_nodes()]
    unread = [value for each in dropped for value in operands(each)]
    for each in dropped:
        each.resize_inputs(0)
    for each in dropped:
        if each.graph is not None:
            each.graph.remove(each)
    for old, new in zip(list(node.outputs), results, strict=True):
        if old.uses() or old.is_graph_output():
            patch = Patch(editor, name_of(node))
            patch.commit(old, patch.op("Identity", new))
    for value in (node.outputs[0], *results, *unread):
        editor.prune(value)


def _fold_constant(editor: Editor, node: ir.Node) -> bool:
    """Quantised weights stay quantised, and what would enlarge the file stays a node."""
    shapes, outputs = editor.shapes, [v for v in node.outputs if v.uses() or v.is_graph_output()]
    is_measure = is_op(node, "Shape", "Size", "Range", "Constant")
    if not all(map(shapes.exact.is_fixed, outputs)) or is_op(node, *_QUANTISERS):
        return False
    if is_op(node, "Identity") and node.outputs[0].is_graph_output():
        return False
    if not is_measure and any(made_by(value, *_QUANTISERS) for value in operands(node)):
        return False
    freed = [v for v in operands(node) if v.is_initializer() and len(v.consumers()) == 1]
    if not is_measure and _bytes(editor, outputs) > _bytes(editor, freed) + _SMALL:
        return False
    arrays = [shapes.constant(value) for value in outputs]
    if any(array is None for array in arrays):
        return False
    for value, array in zip(outputs, arrays, strict=True):
        patch, dtype = Patch(editor, name_of(node)), shapes.dtype(value)
        array = np.asarray(array, dtype.numpy() if dtype else None)
        new = _ramp(patch, array) if is_op(node, "Range") else patch.constant(array)
        value.shape, value.dtype = ir.Shape(array.shape), ir.DataType.from_numpy(array.dtype)
        patch.commit(value, patch.op("Identity", new) if value.is_graph_output() else new)
    if not outputs:
        editor.prune(node.outputs[0])
    return True


def _ramp(patch: Patch, array: np.ndarray) -> ir.Value:
    """A long range is the sum of a column and a row."""
    if array.nbytes > 2 * _SMALL:
        side = math.isqrt(len(array))
        column, row = array[::side, None], array[:side] - array[0]
        if np.array_equal((column + row).ravel()[: len(array)], array):
            return patch.op(
                "Slice", patch.reshape(patch.op("Add", column, row), [-1]), [0], [len(array)]
            )
    return patch.constant(array)


def _simplify(editor: Editor, node: ir.Node) -> None:
    patch, result = Patch(editor, name_of(node)), node.outputs[0]
    shape = editor.shapes.shape(result)
    if shape is None or None in shape:
        return
    if is_op(node, "ConstantOfShape"):
        fill = attributes(node).get("value", ir.tensor(np.zeros(1, np.float32))).numpy()
        patch.commit(result, patch.op("Expand", fill.reshape(()), list(shape)))
    elif part := editor.shapes.exact.sequence_part(node):
        whole, axis, start, end = part
        patch.commit(result, patch.op("Slice", whole, [start], [end], [axis]))
    elif is_op(node, *RESHAPES) and all(shape):
        source = operands(node)[0]
        earlier = made_by(source, *RESHAPES)
        source = operands(earlier)[0] if earlier else source
        if editor.shapes.shape(source) == shape and not result.is_graph_output():
            result.replace_all_uses_with(source)
            editor.prune(result)
        elif (earlier and not is_op(node, "Identity")) or attributes(node).get("allowzero"):
            patch.commit(result, patch.reshape(source, np.array(shape, np.int64)))


def _bytes(editor: Editor, values: list[ir.Value]) -> float:
    shapes = editor.shapes
    return sum(
        math.prod(shapes.shape(v) or ()) * dtype.itemsize
        for v in values
        if (dtype := shapes.dtype(v)) and dtype != ir.DataType.STRING
    )
