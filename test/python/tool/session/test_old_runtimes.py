"""What must hold in every ONNX Runtime from 1.17. The tests of installing run it in the oldest."""

import dcnops
import onnxruntime
import pytest

from ..building import Graph, assert_close, convert, run
from ..sessions import kernels


@pytest.fixture
def layers():
    """Three of mmcv's nodes that need a form each, and their input."""
    g = Graph(13)
    x = g.input("x", g.noise(1, 4, 8, 9))
    for size in (3, 1, 5):
        inputs = [x, g.Conv(x, g.noise(2 * size**2, 4, 1, 1, scale=0.3)), g.noise(4, 4, size, size)]
        x = g.Mul(g.node("MMCVDeformConv2d", inputs, {"padding": size // 2}, "mmcv"), 0.1)
    (model := g.model(x)).ir_version = 7
    return model, g.feeds


@pytest.mark.parametrize("opset", [13, 18])
def test_a_converted_file_runs_with_and_without_the_plugin(layers, opset):
    model, feeds = layers
    converted = convert(model, opset=opset)
    for plugin in (True, False):
        assert_close(run(converted, feeds, plugin), run(model, feeds))
    assert dcnops.verify(model, converted).passed


def test_accelerate(layers):
    model, feeds = layers
    with dcnops.accelerate():
        for source in (model, convert(model)):
            called = kernels(onnxruntime.InferenceSession, source.SerializeToString(), feeds)
            assert (called["DeformableConv"], called["DeformableConvModule"]) == (2, 1)
