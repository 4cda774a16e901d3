"""Moves the nodes that other projects export into our domain."""

import onnx_ir as ir

from dcnops.dialects import activation, aggregation, attention, convolution
from dcnops.dialects.reading import Hints, Reading, UnknownAttribute
from dcnops.errors import Refusal
from dcnops.graph import nodes
from dcnops.graph.editor import Editor, Patch, Site
from dcnops.graph.query import FLOATS, attributes, live_nodes, name_of, qualified_type

READERS = {
    **dict.fromkeys(convolution.ORDERS, convolution.read),
    **dict.fromkeys(aggregation.TYPES, aggregation.read),
    **dict.fromkeys(attention.TYPES, attention.read),
    **dict.fromkeys(activation.TYPES, activation.read),
}
_STANDARD_SINCE = {"HardSwish": 14, "DeformConv": 19, "Swish": 24}


def adopt(editor: Editor, hints: Hints, standard_opset: int = 0) -> None:
    """Nodes that are already complete and standard at `standard_opset` stay as they are."""
    for node in live_nodes(editor.graph):
        other_plugin = node.op_type == "Plugin" and attributes(node).get("name") != "DCNv2"
        if other_plugin or not is_candidate(node.domain, node.op_type, editor.opset):
            continue
        if _is_standard(node, min(editor.opset, standard_opset)) and (
            node.op_type != "DeformConv" or "offset_group" in node.attributes
        ):
            continue
        site = Site(name_of(node), qualified_type(node))
        try:
            reading = _read(editor, node, hints)
        except Refusal as reason:
            # The plug-in takes a few forms of its own nodes that are not restated here.
            for_plugin = nodes.is_ours(node) and not standard_opset
            may_run = _is_standard(node, editor.opset) or (
                for_plugin and not isinstance(reason, UnknownAttribute)
            )
            site.reason, site.blocking = str(reason), not may_run
            editor.sites.append(site)
        else:
            site.assumptions = reading.assumptions
            editor.record(site, _replace(editor, node, reading))


def is_candidate(domain: str, op_type: str, opset: int) -> bool:
    if op_type == "HardSwish":  # every runtime has the standard one
        return bool(domain) or opset < _STANDARD_SINCE[op_type]
    return op_type in READERS


def _is_standard(node: ir.Node, opset: int) -> bool:
    if node.domain or opset < _STANDARD_SINCE.get(node.op_type, opset + 1):
        return False
    return node.op_type != "DeformConv" or convolution.is_standard(node)


def _read(editor: Editor, node: ir.Node, hints: Hints) -> Reading:
    if len(node.outputs) != 1:
        raise Refusal(f"it has {len(node.outputs)} outputs, not one")
    reading = READERS[node.op_type](node, editor.shapes, hints)
    dtype = editor.shapes.dtype(reading.roles.get("weight", reading.roles["x"]))
    if dtype is not None and dtype not in FLOATS:
        raise Refusal(f"only float and float16 are supported, not {dtype.name.lower()}")
    return reading


def _replace(editor: Editor, node: ir.Node, reading: Reading) -> ir.Node:
    if nodes.is_ours(node) and attributes(node) == reading.settings:
        return node
    patch = Patch(editor, name_of(node))
    new = patch.ours(reading.op_type, reading.roles, reading.settings)
    result = new.outputs[0]
    if reading.split_heads:
        result = patch.reshape(result, [0, 0], patch.sizes(reading.roles["x"], 2, 3))
    patch.commit(node.outputs[0], result)
    return new
