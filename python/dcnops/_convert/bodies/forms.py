"""The standard form of one node, as a graph of its own."""

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import CommonSubexpressionEliminationPass, DeduplicateInitializersPass

from dcnops import _schema as schema
from dcnops._convert import standard
from dcnops._convert.opset import OLDEST
from dcnops._errors import ModelError, Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import PARAMETER, Editor
from dcnops._graph.query import name_of, operands


def dtype(editor: Editor, node: ir.Node) -> ir.DataType | None:
    types = map(editor.shapes.dtype, [*node.outputs, *operands(node)])
    return next((kind for kind in types if kind and kind.is_floating_point()), None)


def lower(editor: Editor, callers: list[ir.Node]) -> tuple[list[onnx.GraphProto], list[int]]:
    """The distinct forms, and the index of each node's. Inputs are named by their roles."""
    distinct: list[onnx.GraphProto] = []
    choices, known = [], dict[bytes, int]()
    for node in callers:
        alone = _isolate(editor, node)
        if (key := ir.serde.serialize_model(alone).SerializeToString()) not in known:
            if (form := _lower(alone, name_of(node))) not in distinct:
                distinct.append(form)
            known[key] = distinct.index(form)
        choices.append(known[key])
    return distinct, choices


def _isolate(editor: Editor, node: ir.Node) -> ir.Model:
    """A model of `node` alone, whose inputs have the types and shapes that they have here."""
    if (kind := dtype(editor, node)) is None:
        raise Refusal(f"the element type of '{name_of(node)}' is unknown")
    inputs = []
    for role, value in nodes.inputs(node).items():
        shape, given = editor.shapes.shape(value), editor.shapes.dtype(value)
        if role in schema.INTEGER_ROLES and given is None:
            raise Refusal(f"the type of the {role} of '{name_of(node)}' is unknown")
        inputs.append(ir.val(role, given or kind, None if shape is None else ir.Shape(shape)))
        if role not in schema.INTEGER_ROLES:
            inputs[-1].meta[PARAMETER] = True
    output, settings = ir.val("y", kind), list(node.attributes.values())
    call = ir.Node(schema.DOMAIN, node.op_type, inputs, settings, outputs=[output], name="form")
    # ONNX Runtime reads a body at the opset of the model, whatever its function declares.
    opsets = {"": max(editor.opset, OLDEST), schema.DOMAIN: 1}
    return ir.Model(ir.Graph(inputs, [output], nodes=[call], opset_imports=opsets), ir_version=8)


def _lower(alone: ir.Model, name: str) -> onnx.GraphProto:
    try:
        standard.lower(Editor(alone))
    except ModelError as error:
        raise Refusal(str(error).replace("'form'", f"'{name}'")) from None
    DeduplicateInitializersPass()(alone)
    CommonSubexpressionEliminationPass()(alone)
    graph = ir.serde.serialize_graph(alone.graph)
    form = onnx.GraphProto(input=graph.input, output=graph.output)
    for value in (*form.input, *form.output):
        value.type.tensor_type.ClearField("shape")
    for tensor in graph.initializer:
        form.node.append(onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
        form.node[-1].attribute[0].t.ClearField("name")
    form.node.extend(graph.node)
    names = {value.name: value.name for value in (*form.input, *form.output)} | {"": ""}
    for node in form.node:
        node.ClearField("name")
        for values in (node.input, node.output):
            values[:] = [names.setdefault(name, f"t{len(names)}") for name in values]
    return form
