"""Sampling at a grid: our node, mmdeploy's, BEVFormer's and the standard one."""

from typing import Any

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.dialects.reading import (
    Attributes,
    Hints,
    Reading,
    Respelling,
    assign,
    expect,
    ranked,
)
from dcnops._convert.standard.sampling import GRID_SAMPLE_OPSET
from dcnops._errors import Refusal
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import FLOATS, attributes, name_of, operands
from dcnops._graph.shapes import Shapes

_MMDEPLOY = "grid_sampler"
_BEVFORMER = ("GridSampler2DTRT", "GridSampler2DTRT2", "GridSampler3DTRT", "GridSampler3DTRT2")
TYPES = (schema.SAMPLE, _MMDEPLOY, *_BEVFORMER)
_ANY_RANK_OPSET = 20  # which also renamed the modes
_MODES = {False: ("bilinear", "nearest", "bicubic"), True: ("linear", "nearest", "cubic")}
_PADDINGS = ("zeros", "border", "reflection")


def read(node: ir.Node, patch: Patch, hints: Hints) -> Reading | Respelling:
    shapes, given = patch.editor.shapes, Attributes(node)
    roles = assign(node, schema.ROLES[schema.SAMPLE])
    settings: dict[str, Any] = given.flag("align_corners")
    if node.op_type in _BEVFORMER:  # whose grid has its coordinates first, and ends at 10
        rank = 5 if "3D" in node.op_type else 4
        expect("grid", ranked(shapes, roles, "grid", rank), (None, rank - 2, *[None] * (rank - 2)))
        grid = patch.op("Transpose", roles["grid"], perm=[0, *range(2, rank), 1])
        roles["grid"] = patch.op("Div", patch.op("Cast", grid, to=int(ir.DataType.FLOAT)), 10.0)
    if node.op_type != schema.SAMPLE:
        mode, padding = (_code(given, name) for name in ("interpolation_mode", "padding_mode"))
        given.finish()
        if opset := least_opset(node, shapes):
            return _as_grid_sample(patch, roles, opset, mode, padding, settings)
        settings |= {"border": "clamp"} if padding else {}
    else:
        settings |= given.choice("border", *schema.BORDERS) | given.choice("layout", "nchw", "nhwc")
        given.finish()
    batch = ranked(shapes, roles, "x", 4)[0]
    expect("grid", ranked(shapes, roles, "grid", 4), (batch, None, None, 2))
    return Reading(schema.SAMPLE, roles, settings)


def least_opset(node: ir.Node, shapes: Shapes) -> int:
    """Of the GridSample that `node` becomes, if Sample cannot do its work; or else 0."""
    if node.op_type not in TYPES[1:]:
        return 0
    if "3D" in node.op_type or any(len(shapes.shape(value) or ()) > 4 for value in operands(node)):
        return _ANY_RANK_OPSET
    settings = attributes(node)
    is_plain = not settings.get("interpolation_mode") and settings.get("padding_mode", 0) in (0, 1)
    return 0 if is_plain else GRID_SAMPLE_OPSET


def match_types(editor: Editor, node: ir.Node) -> None:
    """ONNX lets a GridSample's grid have a type of its own, and ONNX Runtime does not."""
    roles = dict(zip(schema.ROLES[schema.SAMPLE], operands(node), strict=False))
    types = [editor.shapes.dtype(value) for value in roles.values()]
    if len(set(types) - {None}) == 2 and types[0] in FLOATS:
        patch = Patch(editor, name_of(node))
        patch.commit(node.outputs[0], _grid_sample(patch, roles, attributes(node)))


def _code(given: Attributes, name: str) -> int:
    code = given.number(name, least=0) or 0
    if code > 2:
        raise Refusal(f"attribute {name} must be 0, 1 or 2, not {code}")
    return code


def _as_grid_sample(
    patch: Patch,
    roles: dict[str, ir.Value],
    opset: int,
    mode: int,
    padding: int,
    settings: dict[str, Any],
) -> Respelling:
    if patch.editor.opset < opset:
        raise Refusal(f"it needs the GridSample of opset {opset}")
    names = _MODES[patch.editor.opset >= _ANY_RANK_OPSET]
    settings |= {"mode": names[mode], "padding_mode": _PADDINGS[padding]}
    return Respelling(_grid_sample(patch, roles, settings), "GridSample")


def _grid_sample(patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any]) -> ir.Value:
    result = patch.op("GridSample", *patch.in_one_type(roles).values(), **settings)
    return patch.cast(result, patch.editor.shapes.dtype(roles["x"]))
