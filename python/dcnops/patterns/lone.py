"""A GridSample that is part of no deformable layer, as in DySample or a flow warp."""

import onnx_ir as ir

from dcnops.analysis.evaluation import border_of
from dcnops.analysis.normal import NormalForm
from dcnops.errors import Refusal
from dcnops.graph import nodes
from dcnops.graph.editor import Editor, Patch, Site
from dcnops.graph.query import FLOATS, attributes, is_op, name_of, operands


def replace(editor: Editor, node: ir.Node | None) -> None:
    """Other modes, ranks and types stay as they are, with nothing to report."""
    if node is None or not is_op(node, "GridSample") or len(operands(node)) != 2:
        return
    values, shapes = (*operands(node), node.outputs[0]), editor.shapes
    ranks = {len(shape) for shape in map(shapes.shape, values) if shape is not None}
    types = set(map(shapes.dtype, values)) - {None}
    is_2d = ranks == {4} or (not ranks and editor.opset < 20)
    if not (is_2d and len(types) == 1 and types <= set(FLOATS)):
        return
    try:
        border = border_of(NormalForm(shapes).step(node.outputs[0]))
    except Refusal:
        return
    settings = {"align_corners": 1} if attributes(node).get("align_corners") else {}
    patch = Patch(editor, name_of(node))
    roles = dict(zip(nodes.ROLES[nodes.SAMPLE], values, strict=False))
    new = patch.ours(
        nodes.SAMPLE, roles, settings | ({} if border == "zero" else {"border": border})
    )
    patch.commit(node.outputs[0], new.outputs[0])
    editor.record(Site(patch.name, "GridSample"), new)
