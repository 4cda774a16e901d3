"""A GridSample that is part of no fused layer, as in DySample or a flow warp."""

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.analysis.normal import NormalForm, border_of
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, Patch, Site
from dcnops._graph.query import FLOATS, attributes, is_op, name_of, operands


def replace(editor: Editor, node: ir.Node) -> Site | None:
    """Gives the site of the Sample that does its work. Other modes, ranks and types have none."""
    if not is_op(node, "GridSample") or len(operands(node)) != 2:
        return node.meta.get("site") if nodes.is_ours(node, schema.SAMPLE) else None
    values, shapes = (*operands(node), node.outputs[0]), editor.shapes
    ranks = {len(shape) for shape in map(shapes.shape, values) if shape is not None}
    types = set(map(shapes.dtype, values)) - {None}
    is_2d = ranks == {4} or (not ranks and editor.opset < 20)
    if not (is_2d and len(types) == 1 and types <= set(FLOATS)):
        return None
    try:
        border = border_of(NormalForm(shapes, shapes.exact).step(node.outputs[0]))
    except Refusal:
        return None
    settings = {"align_corners": 1} if attributes(node).get("align_corners") else {}
    patch = Patch(editor, name_of(node))
    roles = dict(zip(schema.ROLES[schema.SAMPLE], values, strict=False))
    new = patch.ours(
        schema.SAMPLE, roles, settings | ({} if border == "zero" else {"border": border})
    )
    patch.commit(node.outputs[0], new.outputs[0])
    editor.record(site := Site(patch.name, "GridSample"), new)
    return site
