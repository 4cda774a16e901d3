"""Layers that are exported as webs of gathers become one node, with the same answer."""

from functools import partial

import dcnops
import dcnops.torch
import forks
import onnxslim
import pytest
import torch
from point_layers import AnyShape, Discrete, Snake, Warp, exported
from routes import kernel_calls
from support import OnPyramid, our_nodes, randomized, relative_error, run

LAYERS = {
    "any shape": (AnyShape, "DCNv2"),
    "any shape, strided": (partial(AnyShape, points=3, stride=2), "DCNv2"),
    "snake": (Snake, "DeformableConv"),
    "upright snake": (partial(Snake, points=5, is_upright=True), "DeformableConv"),
    "snake that drops the last pixel": (partial(Snake, points=3, past=0), "DCNv2"),
    "warp": (Warp, "Sample"),
    "discrete": (Discrete, "DeformableAttention"),
}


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
    for image in images + [3 * torch.randn(2, 6, 21, 10)] * (form == "dynamic"):
        (expected,), (actual,) = (
            run(m.SerializeToString(), image.numpy()) for m in (model, converted)
        )
        assert relative_error(actual, expected) < 1e-5
    with torch.no_grad():
        (session,) = dcnops.InferenceSession(model.SerializeToString()).run(
            None, {"image": images[0].numpy()}
        )
        assert relative_error(session, layer(images[0]).numpy()) < 1e-4


@pytest.mark.parametrize(
    "build", [partial(Discrete, 16), lambda: OnPyramid(forks.DFineAttention("discrete"))]
)
@torch.no_grad()
def test_swap_takes_discrete_attention_with_each_project_s_clamp(build):
    layer, x = randomized(build()), torch.randn(2, 16, 9, 14)
    expected = layer(x)
    assert dcnops.torch.swap(layer)
    with kernel_calls() as calls:
        actual = layer(x)
    assert calls and relative_error(actual.numpy(), expected.numpy()) < 1e-5
