"""Moves a model to another opset: onnx's converter, and the steps down that it lacks."""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dcnops._convert.opset import obstacles
from dcnops._convert.opset.expansion import expand
from dcnops._convert.opset.respelling import READY, respell
from dcnops._errors import ModelError, Refusal, summary
from dcnops._graph import loading
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import attributes, live_nodes, name_of, operand, operands

OLDEST = 11
_GRID_SAMPLE_MODES = {"linear": "bilinear", "cubic": "bicubic"}
# Their later versions add only types and attributes, which are checked for every node.
_WIDENED = ("BatchNormalization", "GatherND", "Identity", "Pow", "Shape")


def least_ir_version(opset: int) -> int:
    imports = [onnx.helper.make_opsetid("", opset)]
    return onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True)


def change_opset(editor: Editor, opset: int) -> ir.Model:
    for step in (expand, _prepare):
        # Last to first, so that what a node reads is still of the model's opset, and can be traced.
        for node in reversed(list(live_nodes(editor.graph))):
            if node.graph is None or node.domain:
                continue
            if obstacles.is_foreign(node):
                node.domain = READY
                continue
            try:
                step(editor, node, opset)
            except Refusal as reason:
                cause = f"{node.op_type} '{name_of(node)}' {reason}"
                raise ModelError(
                    f"cannot go from opset {editor.opset} to {opset}: {cause}"
                ) from None
    editor.model.opset_imports[READY] = 1
    try:
        proto = onnx.version_converter.convert_version(
            ir.serde.serialize_model(editor.model), opset
        )
    except Exception as error:  # its assertions arrive as several types
        cause = summary(error).rpartition("failed: ")[2]
        raise ModelError(f"cannot go from opset {editor.opset} to {opset}: {cause}") from error
    for waiting in loading.nodes(proto):
        if waiting.domain == READY:
            waiting.domain = ""
    proto.ir_version = max(proto.ir_version, least_ir_version(opset))
    model = loading.to_graph(proto)
    _forget_new_names(model, editor.model)
    if any(value.is_initializer() for value in model.graph.inputs):
        _forget_new_shapes(model, editor.model)
    for node in model.graph.all_nodes():
        if opset < editor.opset and not node.domain and onnx.defs.has(node.op_type, opset):
            _drop_newer_attributes(node, editor.opset, opset)
    return model


def _prepare(editor: Editor, node: ir.Node, opset: int) -> None:
    """Does for a standard node what the converter would get wrong, or cannot do."""
    obstacles.check_meaning(editor, node, opset)
    obstacles.check_types(editor, node, opset)
    if not respell(editor, node, opset) and _step_down(editor, node, opset):
        node.domain = READY


def _forget_new_names(model: ir.Model, original: ir.Model) -> None:
    """The converter names unknown axes, and gives one name to all the members of a sequence.
    ONNX Runtime takes axes of one name to be equal."""

    def shaped(whole: ir.Model) -> list[Any]:
        made = (value for node in whole.graph.all_nodes() for value in node.outputs)
        return [value for value in (*whole.graph.inputs, *made) if value.shape is not None]

    known = {size for value in shaped(original) for size in value.shape}
    for value in shaped(model):
        value.shape = ir.Shape(
            [n if isinstance(n, int) or n in known else None for n in value.shape]
        )


def _forget_new_shapes(model: ir.Model, original: ir.Model) -> None:
    """The converter infers them from the inputs' defaults, which a caller can override."""
    known = {v.name: v.shape for node in original.graph.all_nodes() for v in node.outputs}
    for value in (value for node in model.graph.all_nodes() for value in node.outputs):
        value.shape = known.get(value.name)


def _drop_newer_attributes(node: ir.Node, old: int, new: int) -> None:
    """The converter leaves some in place, and no runtime would load the result."""
    before, after = (onnx.defs.get_schema(node.op_type, opset).attributes for opset in (old, new))
    for name, value in attributes(node).items():
        if name in after or name not in before:
            continue
        default = before[name].default_value
        if name == "dilations":  # whose default the schema gives only in words
            is_default = set(value) <= {1}
        else:
            is_default = (
                bool(default.type) and value == ir.serde.deserialize_attribute(default).value
            )
        if not is_default:
            raise ModelError(
                f"cannot go from opset {old} to {new}: "
                f"{node.op_type} '{name_of(node)}' needs its attribute {name}"
            )
        del node.attributes[name]


def _step_down(editor: Editor, node: ir.Node, opset: int) -> bool:
    """Respells `node` for a lower opset, if it uses nothing that came later."""
    settings = attributes(node)
    if node.op_type == "GridSample" and 16 <= opset < 20 <= editor.opset:
        mode = settings.get("mode", "linear")
        node.attributes["mode"] = ir.AttrString("mode", _GRID_SAMPLE_MODES.get(mode, mode))
        shapes = map(editor.shapes.shape, (*operands(node), *node.outputs))
        if 4 not in (len(shape or ()) for shape in shapes):
            raise Refusal("must be known to sample in two dimensions before opset 20")
        return True
    if node.op_type == "Split" and opset < min(editor.opset, 18):
        return _step_down_split(editor, node, opset)
    if opset >= editor.opset:
        return False
    if node.op_type == "Reshape" and opset < 14 and settings.get("allowzero"):
        target = editor.shapes.constant(node.inputs[1])
        if target is None or not target.all():
            raise Refusal("may have a size of 0, which takes opset 14: give --input-shape")
        del node.attributes["allowzero"]
    if node.op_type in ("QuantizeLinear", "DequantizeLinear") and opset < 13:
        if editor.shapes.shape(operands(node)[1]) not in ((), (1,)):
            raise Refusal("has a scale for each channel, which takes opset 13")
        node.attributes.pop("axis", None)
        return True
    if node.op_type == "Pad" and opset < 19:
        return len(node.inputs) < 4 and settings.get("mode") != "wrap"
    if node.op_type == "Resize" and opset < 19:
        return "half_pixel_symmetric" not in settings.values() and _fill_resize(editor, node, opset)
    return node.op_type in _WIDENED or (node.op_type == "Constant" and opset < 12)


def _fill_resize(editor: Editor, node: ir.Node, opset: int) -> bool:
    """Before opset 13, the region and the scales are empty where they are not used."""
    for index in (1, 2):
        if opset < 13 and operand(node, index) is None and node.graph is not None:
            empty = Patch(editor, name_of(node)).constant(np.zeros(0, np.float32))
            node.graph.register_initializer(empty)
            node.replace_input_with(index, empty)
    return True


def _step_down_split(editor: Editor, node: ir.Node, opset: int) -> bool:
    """Only from opset 18 may the last part be smaller. onnx 1.18 loses the parts' sizes."""
    if (given := operand(node, 1)) is not None:
        if opset < 13 and (sizes := editor.shapes.constant(given)) is not None:
            node.attributes.add(ir.AttrInt64s("split", sizes.tolist()))
            node.resize_inputs(1)
            editor.prune(given)
        return True
    settings, shape = attributes(node), editor.shapes.shape(operands(node)[0])
    size = shape[settings.get("axis", 0)] if shape else None
    if "num_outputs" in settings and (size is None or size % len(node.outputs)):
        raise Refusal("may have unequal parts, which takes opset 18")
    node.attributes.pop("num_outputs", None)
    node.resize_inputs(1)
    return True
