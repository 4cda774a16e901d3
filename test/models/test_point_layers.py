"""Layers that are exported as webs of gathers become one node, with the same answer."""

import io
from functools import partial

import dcnops
import onnx
import onnxslim
import pytest
import torch
from point_layers import AnyShape, Discrete, Snake, Warp
from support import our_nodes, relative_error, run

LAYERS = {
    "any shape": (AnyShape, "DCNv2"),
    "any shape, strided": (partial(AnyShape, points=3, stride=2), "DCNv2"),
    "snake": (Snake, "DeformableConv"),
    "upright snake": (partial(Snake, points=5, is_upright=True), "DeformableConv"),
    "snake that drops the last pixel": (partial(Snake, points=3, past=0), "DCNv2"),
    "warp": (Warp, "Sample"),
    "discrete": (Discrete, "DeformableAttention"),
}


def exported(layer, x, dynamic=False):
    file, axes = io.BytesIO(), {"image": {0: "n", 2: "h", 3: "w"}} if dynamic else None
    options = {"input_names": ["image"], "dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(layer, (x,), file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


@pytest.mark.parametrize("form", ["static", "slimmed", "dynamic"])
@pytest.mark.parametrize("name", LAYERS)
def test_it_becomes_one_node(name, form):
    torch.manual_seed(0)
    (build, becomes), images = LAYERS[name], [3 * torch.randn(2, 6, 13, 17)]
    model = exported(layer := build(6).eval(), images[0], form == "dynamic")
    model = onnxslim.slim(model) if form == "slimmed" else model
    converted = dcnops.convert(model)
    assert our_nodes(converted) == {becomes: 1}
    assert not {"GatherElements", "GatherND"} & {node.op_type for node in converted.graph.node}
    for image in images + [3 * torch.randn(1, 6, 21, 10)] * (form == "dynamic"):
        (expected,), (actual,) = (
            run(m.SerializeToString(), image.numpy()) for m in (model, converted)
        )
        assert relative_error(actual, expected) < 1e-5
    with torch.no_grad():
        (session,) = dcnops.InferenceSession(model.SerializeToString()).run(
            None, {"image": images[0].numpy()}
        )
        assert relative_error(session, layer(images[0]).numpy()) < 1e-4
