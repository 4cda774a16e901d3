"""A module as its two layers: a Conv, and our node that is given its offsets."""

from dcnops import _schema as schema
from dcnops._errors import ModelError
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import attributes, live_nodes, name_of
from dcnops._schema import Window


def split(editor: Editor) -> None:
    for node in live_nodes(editor.graph):
        if node.graph is None or not nodes.is_ours(node, *schema.MODULES):
            continue
        patch, roles, settings = Patch(editor, name_of(node)), nodes.inputs(node), attributes(node)
        x, order = roles["x"], nodes.layout(node.op_type, settings)
        extent = nodes.as_nchw(editor.shapes.shape(x) or (None,) * 4, order)[2:]
        window = Window.of(settings).resolved(extent)
        # ONNX Runtime's Conv refuses auto_pad with a dilation, and crops with a longer stride.
        if window.auto_pad and (max(window.dilations) > 1 or max(window.strides) > 2):
            raise ModelError(f"the padding of '{name_of(node)}' is unknown: give --input-shape")
        x = patch.op("Transpose", x, perm=nodes.TO_NCHW) if order == "nhwc" else x
        filter = roles.pop("offset_weight"), roles.pop("offset_bias")
        made = patch.op("Conv", x, *filter, **window.as_lists())
        made = patch.op("Transpose", made, perm=nodes.TO_NHWC) if order == "nhwc" else made
        if node.op_type == schema.DCN_V2_MODULE:
            roles["offset_mask"], settings["mask_logits"] = made, 1
        else:
            roles["offset"] = made
        layer = patch.ours(nodes.convolution_type(roles), roles, settings)
        patch.commit(node.outputs[0], layer.outputs[0])
