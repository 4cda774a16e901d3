"""Multi-scale deformable attention."""

from typing import Any

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.dialects.reading import Attributes, Hints, Reading, assign, expect, ranked
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Patch
from dcnops._graph.nodes import Shape
from dcnops._graph.shapes import Shapes

_TENSORRT = "MultiscaleDeformableAttnPlugin_TRT"
_BEVFORMER = ("MultiScaleDeformableAttnTRT", "MultiScaleDeformableAttnTRT2")
TYPES = (*schema.ATTENTIONS, "MMCVMultiScaleDeformableAttention", _TENSORRT, *_BEVFORMER)
_INTEGERS = (ir.DataType.INT64, ir.DataType.INT32)


def read(node: ir.Node, patch: Patch, hints: Hints) -> Reading:
    given = Attributes(node)
    if node.op_type in _BEVFORMER:
        given.finish()
        reading = _read_bevformer(node, patch)
    else:
        reading = _read_plain(node, given, patch.editor.shapes)
    _check(patch.editor.shapes, reading.roles, reading.settings.get("points"))
    if node.op_type in (_TENSORRT, *_BEVFORMER):  # which keep the heads apart
        heads = patch.sizes(reading.roles["x"], 2, 3)
        reading.finish = lambda result: patch.reshape(result, [0, 0], heads)
    return reading


def _read_plain(node: ir.Node, given: Attributes, shapes: Shapes) -> Reading:
    op_type = node.op_type if node.op_type in schema.ATTENTIONS else schema.ATTENTION
    settings: dict[str, Any] = {**given.flag("softmax"), **given.choice("border", *schema.BORDERS)}
    if points := given.ints("points", least=0):
        settings["points"] = points
    if op_type == schema.ATTENTION_FROM_OFFSETS:
        settings |= given.real("box_scale")
    given.finish()
    roles = assign(node, schema.ROLES[op_type])
    if not nodes.is_ours(node) and len(shapes.shape(roles["level_start_index"]) or ()) > 1:
        raise Refusal(
            "it takes reference points and offsets in place of sampling locations, "
            "and each project combines those in its own way"
        )
    return Reading(op_type, roles, settings)


def _read_bevformer(node: ir.Node, patch: Patch) -> Reading:
    """It takes offsets in pixels, and logits. A query's points take its anchors in turn."""
    shapes = patch.editor.shapes
    given = assign(node, ("x", "spatial_shapes", "reference", "offsets", "weights"))
    batch, _, heads, _ = ranked(shapes, given, "x", 4)
    levels = ranked(shapes, given, "spatial_shapes", 2)[0]
    reference, offsets = (ranked(shapes, given, role, 4) for role in ("reference", "offsets"))
    if not (levels and reference[3] and offsets[3]):
        raise Refusal("its levels, anchors and points are unknown: give --input-shape")
    anchors, points = max(reference[3] // 2, 1), offsets[3] // (2 * levels)
    expect("reference", reference, (batch, offsets[1], 1, 2 * anchors))
    turns = max(points // anchors, 1)
    expect("offsets", offsets, (batch, None, heads, 2 * levels * turns * anchors))

    extents = patch.cast(given["spatial_shapes"], ir.DataType.INT64)
    areas = patch.op("Mul", *(patch.op("Gather", extents, axis, axis=1) for axis in (0, 1)))
    starts = patch.op("CumSum", areas, 0, exclusive=1)
    sizes = patch.cast(patch.op("Gather", extents, [1, 0], axis=1), ir.DataType.FLOAT)
    moves, origins = (patch.cast(given[r], ir.DataType.FLOAT) for r in ("offsets", "reference"))
    moves = patch.reshape(moves, [0, 0, 0, levels, turns, anchors, 2])
    fractions = patch.op("Div", moves, patch.reshape(sizes, [levels, 1, 1, 2]))
    moved = patch.op("Add", patch.reshape(origins, [0, 0, 1, 1, 1, anchors, 2]), fractions)
    roles = {role: given[role] for role in ("x", "spatial_shapes", "weights")}
    roles["level_start_index"] = patch.cast(starts, shapes.dtype(given["spatial_shapes"]))
    roles["locations"] = patch.reshape(moved, [0, 0, 0, levels, points, 2])
    return Reading(schema.ATTENTION, roles, {"softmax": 1})


def _check(shapes: Shapes, roles: dict[str, ir.Value], points: list[int] | None) -> None:
    batch, _, heads, _ = ranked(shapes, roles, "x", 4)
    levels = _check_levels(shapes, roles, points)
    role = "locations" if "locations" in roles else "offsets"
    rank = len(shapes.shape(roles[role]) or ())
    if rank == 5 and not points:
        raise Refusal(f"{role} of rank 5 need attribute points")
    if points and rank in (0, 5):
        per_head: Shape = (sum(points),)
    elif points and len(set(points)) > 1:
        raise Refusal(f"attribute points is {points}, but {role} has as many for each level")
    else:
        per_head = (levels, points[0] if points else ranked(shapes, roles, role, 6)[4])
    actual = ranked(shapes, roles, role, 4 + len(per_head))
    lead = (batch, actual[1], heads)
    expect(role, actual, (*lead, *per_head, 2))
    if len(shapes.shape(roles["weights"]) or ()) == 4:
        per_head = (nodes.product(per_head),)
    expect("weights", ranked(shapes, roles, "weights", 3 + len(per_head)), (*lead, *per_head))
    if "reference" in roles:
        found = ranked(shapes, roles, "reference", 4)
        shared = [1 if found[axis] == 1 else size for axis, size in ((0, batch), (2, levels))]
        expect("reference", found, (shared[0], lead[1], shared[1], 4 if found[3] == 4 else 2))


def _check_levels(
    shapes: Shapes, roles: dict[str, ir.Value], points: list[int] | None
) -> int | None:
    """Returns their number."""
    for role in schema.INTEGER_ROLES:
        if shapes.dtype(roles[role]) not in (None, *_INTEGERS):
            raise Refusal(f"{role} must hold int64 or int32")
    extents = ranked(shapes, roles, "spatial_shapes", 2)
    levels = extents[0]
    expect("spatial_shapes", extents, (levels, 2))
    expect("level_start_index", ranked(shapes, roles, "level_start_index", 1), (levels,))
    if points and levels not in (None, len(points)):
        raise Refusal(f"attribute points must hold a number for each of {levels} levels")
    sizes, starts = (shapes.constant(roles[role]) for role in schema.INTEGER_ROLES)
    tokens = ranked(shapes, roles, "x", 4)[1]
    if sizes is not None and starts is not None and tokens is not None:
        for (height, width), start in zip(sizes.tolist(), starts.tolist(), strict=True):
            if min(height, width, start) < 0 or start + height * width > tokens:
                raise Refusal(f"a level of {height}x{width} from {start} is past {tokens} tokens")
    return len(points) if points else levels
