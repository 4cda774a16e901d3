"""A layer as ONNX models: for the peers, and for the plug-in."""

import io
import warnings

import numpy as np
import torch
from layers import Layer
from onnx import NodeProto, TensorProto, helper, numpy_helper

DOMAIN = "custom.op.dcn"
CONSTANTS = ("weight", "bias", "offset_weight", "offset_bias", "shapes", "starts")


def one_node(
    op_type: str, inputs: dict[str, torch.Tensor], domain: str = "", **given: object
) -> bytes:
    node = helper.make_node(op_type, list(inputs), ["y"], None, None, domain, None, **given)
    return model_of([node], inputs)


def model_of(nodes: list[NodeProto], tensors: dict[str, torch.Tensor]) -> bytes:
    """Its inputs are those of `tensors` that the nodes read, and its output is y."""
    inputs = {name: t for name, t in tensors.items() if any(name in node.input for node in nodes)}
    graph = helper.make_graph(
        nodes,
        nodes[-1].op_type,
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, tensor.shape)
            for name, tensor in inputs.items()
            if name not in CONSTANTS
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(t.numpy(), name)
            for name, t in inputs.items()
            if name in CONSTANTS
        ],
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid(DOMAIN, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def conv_model(layer: Layer, inputs: dict[str, torch.Tensor], op_type: str) -> bytes:
    """As the standard Conv or DeformConv, or as the plug-in's DCNv2."""
    order = {
        "Conv": ("x", "weight", "bias"),
        "DeformConv": ("x", "weight", "offset", "bias", "mask"),
        "DCNv2": ("x", "offset", "mask", "weight", "bias"),
    }[op_type]
    window = {"strides": [layer.stride] * 2, "pads": [layer.k // 2] * 4, "group": layer.groups}
    if op_type != "Conv":
        window["offset_group"] = layer.offset_groups
    domain = DOMAIN if op_type == "DCNv2" else ""
    return one_node(op_type, {name: inputs[name] for name in order}, domain, **window)


def stock_model(layer: Layer, inputs: dict[str, torch.Tensor]) -> bytes:
    """A convolution or a sampling as its standard node."""
    if layer.op == "conv":
        return conv_model(layer, inputs, "DeformConv")
    return one_node("GridSample", inputs)


def plugin_model(layer: Layer, inputs: dict[str, torch.Tensor]) -> bytes:
    if layer.op == "conv":
        return conv_model(layer, inputs, "DCNv2")
    if layer.op == "swish":
        return one_node("Swish", inputs, DOMAIN)
    if layer.op == "attention":
        starts = np.cumsum([0, *(h * w for h, w in layer.levels[:-1])])
        levels = {"shapes": torch.tensor(layer.levels), "starts": torch.tensor(starts)}
        return one_node("DeformableAttention", {"x": inputs["x"]} | levels | inputs, DOMAIN)
    if layer.op == "sample":
        return one_node("Sample", inputs, DOMAIN)
    settings = {"kernel": layer.k, "stride": layer.stride, "pad": layer.k // 2, "dilation": 1}
    window = {f"{name}_{axis}": value for name, value in settings.items() for axis in "hw"}
    depth = layer.c // layer.groups
    return one_node(
        f"DCN{layer.op}", inputs, DOMAIN, group=layer.groups, group_channels=depth, **window
    )


def export(module: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about tracing, which suits these fixed shapes
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=["y"],
            opset_version=19,
            dynamo=False,
        )
    return file.getvalue()
