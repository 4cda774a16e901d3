"""Shape inference, and sessions whose shapes change."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from .draws import KINDS, Draw, draw
from .layers import BASE, RUNTIME, Layer, assert_close, load, ones, options, zeros

needs_convolution_shapes = pytest.mark.skipif(
    RUNTIME < (1, 24), reason="this ONNX Runtime cannot infer shapes of nodes with optional inputs"
)


def inferred(layer):
    return layer.session().get_outputs()[0].shape


@pytest.mark.parametrize(
    "kind", [pytest.param(KINDS[0], marks=needs_convolution_shapes), *KINDS[1:]]
)
def test_static_shapes_are_inferred(kind):
    for seed in range(60):
        layer, expected = draw(kind, seed)
        if "offset" in layer.inputs:  # so that the sizes must be worked out
            layer = layer.but(declared={"offset": None})
        assert inferred(layer) == list(expected.shape), (seed, layer.attributes)


@needs_convolution_shapes
def test_symbols_pass_through_only_where_the_size_stays():
    declared = {"X": ["n", 1, "h", "w"], "offset": [None, 18, None, None], "mask": None}
    layer = BASE.but(declared=declared)
    assert inferred(layer) == ["n", 1, "h", "w"]

    n, channels, h, w = inferred(layer.with_attributes(strides=[1, 2]))
    assert (n, channels, h) == ("n", 1, "h")
    assert isinstance(w, str) and w not in ("n", "h", "w")

    _, _, h, w = inferred(layer.with_attributes(pads=None))
    assert len({h, w, "h", "w"}) == 4

    named = layer.but(declared=declared | {"offset": ["n", 18, "ho", 5]})
    assert inferred(named.with_attributes(strides=[2, 2])) == ["n", 1, "ho", 5]


def test_symbols_of_the_other_nodes():
    inputs = {"X": ones(1, 3, 3, 8), "offset_mask": zeros(1, 3, 3, 32)}
    v4 = Layer("DCNv4", inputs, {"kernel": 3, "pad": 1, "group_channels": 8}).dynamic()
    assert inferred(v4)[3] == 8
    assert inferred(v4.but(declared=v4.declared | {"X": ["n", "h", "w", 8]})) == ["n", "h", "w", 8]
    assert inferred(Layer("Swish", {"X": ones(2, 3)}, declared={"X": ["n", 3]})) == ["n", 3]

    attention = draw("attention", 0)[0].dynamic()
    declared = {"value": ["n", "t", 8, 32], "sampling_locations": ["n", "q", 8, 3, 4, 2]}
    assert inferred(attention.but(declared=attention.declared | declared)) == ["n", "q", 256]


@needs_convolution_shapes
def test_the_optimiser_uses_the_shapes(tmp_path):
    model = BASE.model()
    model.graph.node.append(helper.make_node("Shape", ["Y"], ["shape"]))
    model.graph.output.append(helper.make_tensor_value_info("shape", TensorProto.INT64, None))
    saving = options()
    saving.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    assert load(model, saving).run(["shape"], BASE.feeds())[0].tolist() == [1, 1, 3, 3]
    assert [n.op_type for n in onnx.load(saving.optimized_model_filepath).graph.node] == ["DCNv2"]


@pytest.mark.parametrize("kind", KINDS)
def test_inputs_of_unknown_rank(kind):
    for seed in range(15):
        layer, expected = draw(kind, seed)
        assert_close(layer.dynamic().run(), expected, seed)


def test_one_session_takes_changing_sizes_and_offset_groups():
    rng = Draw(0)
    weights = rng.normal(5, 8, 3, 3)

    def layer(n, h, w, offset_groups):
        offset = rng.normal(n, 18 * offset_groups, (h + 1) // 2, (w + 1) // 2)
        inputs = {"X": rng.normal(n, 8, h, w), "offset": offset, "W": weights}
        attributes = {"stride": 2, "auto_pad": "SAME_UPPER"}
        return Layer("DeformableConv", inputs, attributes).astype(np.float32)

    session = layer(1, 4, 4, 1).dynamic().session()
    for sizes in [(1, 8, 8, 1), (3, 21, 6, 2), (0, 5, 5, 1), (2, 1, 70, 8), (1, 8, 8, 1)]:
        call = layer(*sizes)
        np.testing.assert_array_equal(call.run(session), call.run())
