"""What another opset cannot say. onnx's converter passes these, in some or all of its releases."""

from typing import Any

import onnx
import onnx_ir as ir

from dcnops._errors import Refusal
from dcnops._graph.editor import Editor
from dcnops._graph.query import attributes, is_op, operand

# The opset from which an operator takes as an input what was an attribute, and that input's place.
_INPUT_SINCE = {
    **dict.fromkeys(("ReduceSum", "Split", "Squeeze", "Unsqueeze"), (13, 1)),
    "DFT": (20, 2),
}
# onnx no longer knows these experimental operators, and ONNX Runtime has them only below opset 10.
_RETIRED = (
    "Affine",
    "Crop",
    "DynamicSlice",
    "GivenTensorFill",
    "GRUUnit",
    "ImageScaler",
    "ParametricSoftplus",
    "Scale",
    "ScaledTanh",
)


def is_foreign(node: ir.Node) -> bool:
    """TensorRT's plug-ins have no domain of their own, and are the same at any opset."""
    return not onnx.defs.has(node.op_type) and node.op_type not in _RETIRED


def input_since(node: ir.Node) -> tuple[int, int]:
    """The opset is 0 if there is no such input."""
    return _INPUT_SINCE.get(node.op_type, (18 * node.op_type.startswith("Reduce"), 1))


def check_meaning(editor: Editor, node: ir.Node, opset: int) -> None:
    """Refuses a standard node that would compute something else at `opset`."""
    settings = attributes(node)

    def crosses(version: int) -> bool:
        return (opset < version) != (editor.opset < version)

    if onnx.defs.has(node.op_type, editor.opset) and not onnx.defs.has(node.op_type, opset):
        raise Refusal("has no equivalent there")
    if is_op(node, *_RETIRED) and crosses(10):
        raise Refusal("exists only before opset 10")
    if is_op(node, "GroupNormalization") and crosses(21):
        raise Refusal("scales each group before opset 21, and each channel from then")
    if is_op(node, "Scan") and crosses(9):
        raise Refusal("has a batch axis only before opset 9")
    if is_op(node, "Dropout") and crosses(10) and any(map(_is_read, node.outputs[1:])):
        raise Refusal("gives a mask of another type from opset 10")
    if is_op(node, "BatchNormalization") and crosses(14) and any(v.name for v in node.outputs[1:]):
        raise Refusal("trains, and gives other statistics from opset 14")
    if crosses(13) and settings.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        raise Refusal("has a coordinate_transformation_mode that opset 13 dropped")
    if is_op(node, "AveragePool", "LpPool", "MaxPool") and _may_start_outside(settings):
        if settings.get("ceil_mode") and crosses(22):
            raise Refusal("keeps a window that starts in its padding only before opset 22")
        if is_op(node, "AveragePool") and "SAME" in settings.get("auto_pad", "") and crosses(19):
            raise Refusal("may need a negative padding, which only opset 19 and later allow")
    since, index = input_since(node)
    value = operand(node, index) if opset < since <= editor.opset else None
    if value is not None and editor.shapes.constant(value) is None:
        raise Refusal(f"needs '{value.name}' to be constant before opset {since}")


def check_types(editor: Editor, node: ir.Node, opset: int) -> None:
    """The converter knows no type that follows one of our nodes."""
    if not all(onnx.defs.has(node.op_type, each) for each in (editor.opset, opset)):
        return
    old, new = (onnx.defs.get_schema(node.op_type, each) for each in (editor.opset, opset))
    if old.since_version == new.since_version:
        return
    bound: dict[str, ir.DataType] = {}
    for values, before, after in (
        (node.inputs, old.inputs, new.inputs),
        (node.outputs, old.outputs, new.outputs),
    ):
        for value, was, now in zip(values, before, after, strict=False):
            dtype = editor.shapes.dtype(value) if value and value.name else None
            if dtype is None or (kind := f"tensor({dtype.name.lower()})") not in was.types:
                continue
            mixes = now.is_homogeneous and bound.setdefault(now.type_str, dtype) != dtype
            if mixes or kind not in now.types:
                raise Refusal(f"cannot have {dtype.name.lower()} as its {now.name} there")


def _is_read(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def _may_start_outside(settings: dict[str, Any]) -> bool:
    """Whether rounding the output's size up can add a window that lies past the input."""
    kernel = settings["kernel_shape"]
    strides, dilations = (
        settings.get(name, [1] * len(kernel)) for name in ("strides", "dilations")
    )
    ends = settings.get("pads", [0] * len(kernel))[-len(kernel) :]
    axes = zip(kernel, strides, dilations, ends, strict=True)
    return any(end + stride > (size - 1) * dilation + 1 for size, stride, dilation, end in axes)
