"""The standard forms of our nodes, respelled for opsets 11 to 15, which lack GridSample."""

import itertools

import onnx_ir as ir

from dcnops._convert.opset.respelling import READY, ReadyPatch, respell
from dcnops._errors import Refusal
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import attributes, is_op, live_nodes, name_of, operand, operands

_ATTRIBUTE_BEFORE_13 = {"Squeeze": "axes", "Unsqueeze": "axes", "Split": "split"}
_STRICT_BEFORE_12 = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}


def step_down(editor: Editor, opset: int) -> None:
    """Takes a graph of opset 16 that `standard.lower` made. It knows no other operators."""
    for node in live_nodes(editor.graph):
        if is_op(node, "GridSample"):
            patch = Patch(editor, name_of(node))
            patch.commit(node.outputs[0], _grid_sample(patch, node))
    for node in reversed(list(live_nodes(editor.graph))):
        if node.graph is None or respell(editor, node, opset):
            continue
        if node.op_type in _ATTRIBUTE_BEFORE_13 and opset < 13:
            _input_to_attribute(editor, node)
        elif node.op_type in _STRICT_BEFORE_12 and opset < 12:
            patch = ReadyPatch(editor, name_of(node))
            strict = patch.op(_STRICT_BEFORE_12[node.op_type], *node.inputs)
            patch.commit(node.outputs[0], patch.op("Or", strict, patch.op("Equal", *node.inputs)))
    for node in editor.graph:
        if node.domain == READY:
            node.domain = ""


def _input_to_attribute(editor: Editor, node: ir.Node) -> None:
    if (value := operand(node, 1)) is None:
        return
    if (numbers := editor.shapes.constant(value)) is None:
        raise Refusal(f"its {node.op_type} needs opset 13")
    node.attributes.add(ir.AttrInt64s(_ATTRIBUTE_BEFORE_13[node.op_type], numbers.tolist()))
    node.resize_inputs(1)
    editor.prune(value)


def _grid_sample(patch: Patch, node: ir.Node) -> ir.Value:
    """Four Gathers from a table of pixels. It is bilinear, in float32."""
    (image, grid), settings = operands(node), attributes(node)
    size = patch.cast(patch.sizes(image, 3, 2), ir.DataType.FLOAT)
    half = patch.op("Mul", patch.op("Sub", size, 1.0), 0.5)
    radius = half if settings.get("align_corners") else patch.op("Mul", size, 0.5)
    pixels = patch.op("Add", patch.op("Mul", grid, radius), half)
    # With a frame of zeros, and one more row and column, every corner has a pixel to read.
    frame = int(settings.get("padding_mode", "zeros") == "zeros")
    pixels = patch.op("Max", patch.op("Add", pixels, float(frame)), 0.0)
    pixels = patch.op("Min", pixels, patch.op("Add", size, 2.0 * frame - 1))
    margins = [0, frame, frame, 0, 0, frame + 1, frame + 1, 0]
    framed = patch.op("Pad", patch.op("Transpose", image, perm=[0, 2, 3, 1]), margins)

    floor = patch.op("Floor", pixels)
    corner = patch.op("Where", patch.op("IsNaN", floor), 0.0, floor)
    column, row = (
        patch.cast(patch.op("Gather", corner, axis, axis=3), ir.DataType.INT64) for axis in (0, 1)
    )
    batch, height, width = (patch.op("Gather", patch.op("Shape", framed), a) for a in range(3))
    first_row = patch.op(
        "Unsqueeze", patch.op("Mul", patch.op("Range", 0, batch, 1), height), [1, 2]
    )
    index = patch.op("Add", patch.op("Mul", patch.op("Add", first_row, row), width), column)

    far = patch.op("Sub", pixels, floor)
    shares = (patch.op("Sub", 1.0, far), far)
    table, terms = patch.op("Flatten", framed, axis=3), []
    for down, right in itertools.product((0, 1), repeat=2):
        step = patch.op("Add", patch.op("Mul", width, down), right)
        across = patch.op("Gather", shares[right], [0], axis=3)
        share = patch.op("Mul", across, patch.op("Gather", shares[down], [1], axis=3))
        terms.append(
            patch.op("Mul", patch.op("Gather", table, patch.op("Add", index, step)), share)
        )
    return patch.op("Transpose", patch.op("Sum", *terms), perm=[0, 3, 1, 2])
