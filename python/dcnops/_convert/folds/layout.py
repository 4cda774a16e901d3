"""Transposes that only bring a layer's tensors into its layout and back."""

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, rebuild
from dcnops._graph.query import attributes, is_op, operands, sole_reader


def fold_transposes(editor: Editor, node: ir.Node) -> ir.Node | None:
    if node.op_type not in (*schema.CONVOLUTIONS, *schema.AGGREGATIONS, schema.SAMPLE):
        return None
    settings, roles = attributes(node), nodes.inputs(node)
    if nodes.layout(node.op_type, settings) == "nchw":
        inward, outward, other = nodes.TO_NCHW, nodes.TO_NHWC, "nhwc"
    else:
        inward, outward, other = nodes.TO_NHWC, nodes.TO_NCHW, "nchw"
    after = sole_reader(node.outputs[0])
    if after is None or not _transposes(after, outward):
        return None
    for role in roles.keys() & schema.MAP_ROLES:
        before = roles[role].producer()
        if before is None or not _transposes(before, inward):
            return None
        roles[role] = operands(before)[0]
    return rebuild(editor, node, roles, settings | {"layout": other}, "Transpose", after.outputs[0])


def _transposes(node: ir.Node, order: list[int]) -> bool:
    return is_op(node, "Transpose") and attributes(node).get("perm") == order
