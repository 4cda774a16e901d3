"""What the rewrites take for granted of a standard node."""

import functools
from typing import Any

import onnx
import onnx_ir as ir

from dcnops._convert import dialects
from dcnops._errors import ModelError
from dcnops._graph.query import name_of, operand


def check_nodes(model: ir.Model) -> None:
    """ONNX's checker refuses too much: other hosts' operators, and attributes that they added."""
    opset = model.opset_imports[""]
    if not 0 < opset < 2**31:
        raise ModelError(f"the model is damaged: its opset is {opset}")
    if opset > onnx.defs.onnx_opset_version():  # whose rules are unknown here
        return
    for node in model.graph.all_nodes():
        if node.domain or dialects.is_candidate("", node.op_type, opset):
            continue  # a dialect's reader checks its own
        if (schema := _schema(node.op_type, opset)) and (flaw := _flaw(node, schema)):
            raise ModelError(f"the model is damaged: {node.op_type} '{name_of(node)}' {flaw}")


@functools.lru_cache(1024)
def _schema(op_type: str, opset: int) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op_type, opset) if onnx.defs.has(op_type, opset) else None


def _flaw(node: ir.Node, schema: Any) -> str | None:
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        return f"cannot have {len(node.inputs)} inputs"
    if not schema.min_output <= len(node.outputs) <= schema.max_output:
        return f"cannot have {len(node.outputs)} outputs"
    for index, formal in enumerate(schema.inputs):
        if formal.option == schema.FormalParameterOption.Single and operand(node, index) is None:
            return f"lacks its input {formal.name}"
    for name, rule in schema.attributes.items():
        given = node.attributes.get(name)
        if given is None and rule.required:
            return f"lacks its attribute {name}"
        if given is not None and (given.is_ref() or given.type != int(rule.type)):
            return f"needs the type {rule.type.name.lower()} for its attribute {name}"
    return None
