"""What prepares a mask: its Sigmoid or Softmax, and the Split that parts it from the offsets."""

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, rebuild
from dcnops._graph.query import attributes, is_op, made_by, operands, readers, sole_reader
from dcnops._graph.shapes import Shapes


def fold_sigmoid(editor: Editor, node: ir.Node) -> ir.Node | None:
    settings, roles = attributes(node), nodes.inputs(node)
    sigmoid = made_by(roles["mask"], "Sigmoid") if node.op_type == schema.DCN_V2 else None
    if sigmoid is None or settings.get("mask_logits") or sole_reader(roles["mask"]) is not node:
        return None
    roles["mask"] = operands(sigmoid)[0]
    return rebuild(editor, node, roles, settings | {"mask_logits": 1}, "Sigmoid")


def fold_packing(editor: Editor, node: ir.Node) -> ir.Node | None:
    """Offset and mask that are the consecutive parts of one tensor are passed as that tensor."""
    if node.op_type != schema.DCN_V2:
        return None
    settings, roles = attributes(node), nodes.inputs(node)
    axis = 3 if settings.get("layout") == "nhwc" else 1
    offset, mask = roles.pop("offset"), roles.pop("mask")
    join = made_by(offset, "Concat")
    if join and attributes(join).get("axis") not in (axis, axis - 4):
        return None
    parts = [*(operands(join) if join else [offset]), mask]
    cutter = made_by(mask, "Split", "Slice")
    if cutter is None or not all(sole_reader(value) for value in (offset, *parts)):
        return None
    packed, end = operands(cutter)[0], 0
    for part in parts:
        span = _span(editor.shapes, packed, part, axis)
        if span is None or span.start != end:
            return None
        end = span.stop
    if span is None or end != 3 * len(span) or end != _size(editor.shapes, packed, axis):
        return None
    roles["offset_mask"] = packed
    return rebuild(editor, node, roles, settings, "Split", op_type=schema.DCN_V2_PACKED)


def _size(shapes: Shapes, value: ir.Value, axis: int) -> int | None:
    shape = shapes.shape(value)
    return shape[axis] if shape and len(shape) == 4 else None


def _span(shapes: Shapes, whole: ir.Value, part: ir.Value, axis: int) -> range | None:
    """The channels of `whole` that `part` consists of."""
    node, channels = made_by(part, "Split", "Slice"), _size(shapes, whole, axis)
    if node is None or node.inputs[0] is not whole or channels is None:
        return None
    if node.op_type == "Split":
        sizes = [_size(shapes, value, axis) or 0 for value in node.outputs]
        if attributes(node).get("axis") not in (axis, axis - 4) or sum(sizes) != channels:
            return None
        index = list(node.outputs).index(part)
        return range(sum(sizes[:index]), sum(sizes[: index + 1]))
    constants = [shapes.constant(value) for value in node.inputs[1:]]
    match [None if array is None else array.tolist() for array in constants]:
        case [[start], [stop], [along], *step] if along % 4 == axis and step in ([], [[1]]):
            return range(channels)[start:stop]
    return None


def fold_softmax(editor: Editor, node: ir.Node) -> ir.Node | None:
    role = {schema.DCN_V3: "mask", **dict.fromkeys(schema.ATTENTIONS, "weights")}.get(node.op_type)
    settings, roles, shapes = attributes(node), nodes.inputs(node), editor.shapes
    if role is None or settings.get("softmax") or settings.get("layout") == "nchw":
        return None
    chain = _reshaped_from(shapes, roles[role])
    softmax = made_by(chain[-1], "Softmax")
    if softmax is None or any(len(_data_readers(value)) != 1 for value in chain):
        return None
    logits = operands(softmax)[0]
    shape = shapes.shape(logits)
    axis = attributes(softmax).get("axis", -1 if editor.opset >= 13 else 1)
    per_head = (shapes.shape(roles[role]) or (None,) * 4)[3:]
    points = nodes.point_count(settings) if role == "mask" else nodes.product(per_head)
    if not shape or axis not in (-1, len(shape) - 1) or not points or shape[-1] != points:
        return None

    wanted = shapes.exact.shape(roles[role])
    ready = [
        v for v in _reshaped_from(shapes, logits) if wanted and shapes.exact.shape(v) == wanted
    ]
    # The Reshapes now carry logits, so they give up the names that stood for probabilities.
    chain[-1].replace_all_uses_with(logits)
    editor.prune(chain[-1])
    for value in chain[:-1]:
        value.name = editor.fresh_name(f"{value.name}/logits")
    roles[role] = ready[-1] if ready else nodes.inputs(node)[role]
    return rebuild(editor, node, roles, settings | {"softmax": 1}, "Softmax")


def _reshaped_from(shapes: Shapes, value: ir.Value) -> list[ir.Value]:
    chain = [value]
    while node := made_by(chain[-1], "Reshape", "Identity", "Cast"):
        if node.op_type == "Cast" and shapes.dtype(operands(node)[0]) != attributes(node)["to"]:
            break
        chain.append(operands(node)[0])
    return chain


def _data_readers(value: ir.Value) -> list[ir.Node]:
    return [node for node in readers(value) if not is_op(node, "Shape")]
