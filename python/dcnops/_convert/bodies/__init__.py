"""Gives our nodes their standard forms as local functions, so that a file runs anywhere.

A host with the plug-in prefers its kernel to a function of the same domain and name.
"""

from collections import defaultdict

import numpy as np
import onnx
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.bodies import forms, functions
from dcnops._convert.bodies.functions import SELECTOR
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Editor
from dcnops._graph.query import is_op, live_nodes, made_by, name_of, operand
from dcnops._schema import DOMAIN

_FUNCTION_IR = 8


def of(model: onnx.ModelProto) -> list[onnx.FunctionProto]:
    return [f for f in model.functions if f.domain == DOMAIN and f.name in schema.ROLES]


def strip(model: ir.Model) -> None:
    for key in [key for key in model.functions if key[0] == DOMAIN and key[1] in schema.ROLES]:
        del model.functions[key]
    inner = (node for function in model.functions.values() for node in function.all_nodes())
    for node in filter(nodes.is_ours, (*model.graph.all_nodes(), *inner)):
        node.attributes.pop(SELECTOR, None)


def reveal_shapes(editor: Editor) -> None:
    """Undoes the hiding of shapes in a body that another tool has inlined."""
    for node in live_nodes(editor.graph):
        pick = made_by(operand(node, 1), "SequenceAt") if is_op(node, "Reshape") else None
        if pick and (pair := made_by(pick.inputs[0], "SequenceConstruct")):
            index = editor.shapes.constant(pick.inputs[1])
            if index is not None and not index.any():
                node.replace_input_with(1, pair.inputs[0])
                editor.prune(pick.outputs[0])


def declare_outputs(editor: Editor) -> None:
    """Tools without the plug-in, such as the quantiser, cannot infer what our nodes give."""
    for node in filter(nodes.is_ours, editor.graph.all_nodes()):
        for value in node.outputs:
            if value.shape is not None or value.is_graph_output():
                continue
            before, shape = (value.type, value.shape), editor.shapes.shape(value)
            if kind := forms.dtype(editor, node):
                value.type = ir.TensorType(kind)
                value.shape = None if shape is None else ir.Shape(shape)
            editor.changed |= before != (value.type, value.shape)


def attach(editor: Editor) -> list[str]:
    """Adds a function for each of our operators. Returns a remark for each that gets none."""
    callers = defaultdict(list)
    for node in filter(nodes.is_ours, editor.graph.all_nodes()):
        callers[node.op_type].append(node)
    remarks = []
    for op_type, group in callers.items():
        try:
            function = ir.serde.deserialize_function(_function(editor, group))
        except Refusal as reason:
            remarks.append(f"the {op_type} nodes will run only with the plug-in: {reason}")
        else:
            editor.model.functions[function.identifier()] = function
            editor.model.ir_version = max(editor.model.ir_version, _FUNCTION_IR)
    return remarks


def _function(editor: Editor, callers: list[ir.Node]) -> onnx.FunctionProto:
    unread = {site.name for site in editor.sites if site.reason}
    if name := next(filter(unread.__contains__, map(name_of, callers)), None):
        raise Refusal(f"the tool cannot read '{name}'")
    _even_out_biases(editor, callers)
    distinct, choices = forms.lower(editor, callers)
    names = {name for node in callers for name in node.attributes}
    function = functions.assemble(callers[0].op_type, distinct, names, editor.opset)
    for node, choice in zip(callers, choices, strict=True):
        if len(distinct) > 1:
            node.attributes.add(ir.AttrInt64(SELECTOR, choice))
    return function


def _even_out_biases(editor: Editor, callers: list[ir.Node]) -> None:
    """ONNX Runtime can abort on a call with fewer inputs than its function has."""
    count = max(len(nodes.inputs(node)) for node in callers)
    for node in callers:
        node.resize_inputs(count)
        if node.inputs[-1] is None and node.graph is not None:
            outputs = (editor.shapes.shape(nodes.inputs(node)["weight"]) or (None,))[0]
            if outputs is None or (kind := forms.dtype(editor, node)) is None:
                raise Refusal(f"the weights of '{name_of(node)}' have no known shape")
            name = editor.fresh_name(f"{name_of(node)}/bias")
            bias = ir.val(name, const_value=ir.tensor(np.zeros(outputs, kind.numpy()), name=name))
            node.graph.register_initializer(bias)
            node.replace_input_with(count - 1, bias)
