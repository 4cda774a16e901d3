"""Spells our nodes out in standard operators, for hosts that take no plug-in.

The forms suit every opset from 11, and keep to four axes and to operators that NPUs take.

The batch, the channels and the queries may be empty. So no Reshape here infers a size beside those,
and where a 0 means the size of the input, that is 0 too.
"""

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.standard import aggregation, attention, convolution, module, sampling
from dcnops._convert.standard.activation import activate
from dcnops._convert.standard.sampling import GRID_SAMPLE_OPSET
from dcnops._errors import ModelError, Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import attributes, live_nodes, name_of


def preferred_opset(graph: ir.Graph) -> int:
    """The lowest opset that has the best standard form of each of our nodes."""
    types = {node.op_type for node in graph.all_nodes() if nodes.is_ours(node)}
    if types.intersection(schema.CONVOLUTIONS):
        return convolution.DEFORM_CONV_OPSET
    return GRID_SAMPLE_OPSET if types.difference(schema.ACTIVATIONS) else 0


def lower(editor: Editor) -> None:
    module.split(editor)
    ours = list(filter(nodes.is_ours, live_nodes(editor.graph)))
    for node in (node for node in ours if node.graph is not None):
        patch = Patch(editor, name_of(node))
        try:
            patch.commit(node.outputs[0], _lower(patch, node))
        except Refusal as reason:
            raise ModelError(f"'{name_of(node)}' has no standard form: {reason}") from None


def _lower(patch: Patch, node: ir.Node) -> ir.Value:
    roles, settings = nodes.inputs(node), attributes(node)
    dtype = next(filter(None, map(patch.editor.shapes.dtype, [*node.outputs, roles["x"]])), None)
    dtype = dtype or patch.editor.shapes.dtype(roles.get("weight", roles["x"]))
    if dtype is None:
        raise Refusal("its element type is unknown")
    if node.op_type in schema.ACTIVATIONS:
        name = "swish" if node.op_type == schema.SWISH else "hard_swish"
        return activate(patch, roles["x"], dtype, name, settings.get("alpha"))
    if node.op_type in schema.ATTENTIONS:
        return attention.lower(patch, roles, settings, dtype)

    channels_last = nodes.layout(node.op_type, settings) == "nhwc"
    for role in sorted(roles.keys() & schema.MAP_ROLES) if channels_last else ():
        roles[role] = patch.op("Transpose", roles[role], perm=nodes.TO_NCHW)
    family = convolution if "weight" in roles else sampling if "grid" in roles else aggregation
    result = family.lower(patch, roles, settings, dtype)
    if channels_last:
        result = patch.op("Transpose", result, perm=nodes.TO_NHWC)
    parameters = (settings.get(name) for name in ("activation_alpha", "activation_beta"))
    return activate(patch, result, dtype, settings.get("activation", "none"), *parameters)
