"""Moves the nodes that other projects export into our domain, and checks those that are there."""

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.dialects import (
    activation,
    aggregation,
    attention,
    convolution,
    ranks,
    sampling,
)
from dcnops._convert.dialects.reading import Hints, Reading, Respelling, require_one_type
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, Patch, Site
from dcnops._graph.query import attributes, is_op, live_nodes, name_of, qualified_type

READERS = {
    **dict.fromkeys(convolution.ORDERS, convolution.read),
    **dict.fromkeys(aggregation.TYPES, aggregation.read),
    **dict.fromkeys(attention.TYPES, attention.read),
    **dict.fromkeys(sampling.TYPES, sampling.read),
    **dict.fromkeys(schema.ACTIVATIONS, activation.read),
}
_STANDARD_SINCE = {schema.HARD_SWISH: 14, "DeformConv": 19, schema.SWISH: 24}


def adopt(editor: Editor, hints: Hints, standard_opset: int = 0) -> None:
    """Nodes that are already complete and standard at `standard_opset` stay as they are."""
    for node in live_nodes(editor.graph):
        if is_op(node, "GridSample"):
            sampling.match_types(editor, node)
        other_plugin = node.op_type == "Plugin" and attributes(node).get("name") != "DCNv2"
        if other_plugin or not is_candidate(node.domain, node.op_type, editor.opset):
            continue
        other_rank = convolution.is_standard(node) and ranks.of(node, editor.shapes) != 2
        complete = node.op_type != "DeformConv" or "offset_group" in node.attributes
        if _is_standard(node, min(editor.opset, standard_opset)) and complete and not other_rank:
            continue
        site = Site(name_of(node), qualified_type(node))
        with Patch(editor, name_of(node)) as patch:
            try:
                if len(node.outputs) != 1:
                    raise Refusal(f"it has {len(node.outputs)} outputs, not one")
                read = ranks.read if other_rank else READERS[node.op_type]
                _replace(patch, node, read(node, patch, hints), site)
            except Refusal as reason:
                # Many projects have an activation of these names, with a library that runs it.
                namesake = node.op_type in schema.ACTIVATIONS and not nodes.is_ours(node)
                site.reason = str(reason)
                site.blocking = not (namesake or _is_standard(node, editor.opset))
                editor.sites.append(site)


def is_candidate(domain: str, op_type: str, opset: int) -> bool:
    if op_type == schema.HARD_SWISH:  # every runtime has the standard one
        return bool(domain) or opset < _STANDARD_SINCE[op_type]
    if op_type in (schema.SAMPLE, *schema.MODULES):  # too common words to mean ours elsewhere
        return domain == schema.DOMAIN
    return op_type in READERS


def least_opset(editor: Editor) -> int:
    """The opset that the model must be at before `adopt`."""
    wanted = (sampling.least_opset(node, editor.shapes) for node in editor.graph.all_nodes())
    return max((editor.opset, *wanted))


def _is_standard(node: ir.Node, opset: int) -> bool:
    if node.domain or opset < _STANDARD_SINCE.get(node.op_type, opset + 1):
        return False
    return node.op_type != "DeformConv" or convolution.is_standard(node)


def _replace(patch: Patch, node: ir.Node, reading: Reading | Respelling, site: Site) -> None:
    editor, output = patch.editor, node.outputs[0]
    if isinstance(reading, Respelling):
        site.becomes = reading.description
        editor.sites.append(site)
        patch.commit(output, reading.result)
        return
    site.assumptions = reading.assumptions
    if nodes.is_ours(node):
        require_one_type(editor.shapes, reading.roles)
    roles = patch.in_one_type(reading.roles)
    if nodes.is_ours(node) and attributes(node) == reading.settings:
        editor.record(site, node)
        return
    new = patch.ours(reading.op_type, roles, reading.settings)
    result = reading.finish(new.outputs[0])
    if roles != reading.roles:
        result = patch.cast(result, output.dtype or editor.shapes.dtype(reading.roles["x"]))
    patch.commit(output, result)
    editor.record(site, new)
