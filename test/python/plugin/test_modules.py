"""The nodes that make their own offsets, against ONNX Runtime's Conv before our other nodes."""

import numpy as np
import pytest

from .layers import ERRORS, Layer, assert_close, zeros

WEIGHTS = ("offset_W", "offset_B", "W", "B")
PER_POINT = {"DeformableConvModule": 2, "DCNv2Module": 3}


def module(op_type="DCNv2Module", x=(2, 6, 11, 13), kernel=(3, 3), groups=1, **attributes):
    random = np.random.default_rng(0)
    channels = PER_POINT[op_type] * groups * kernel[0] * kernel[1]
    shapes = {
        "X": x,
        "offset_W": (channels, x[1], *kernel),
        "offset_B": (channels,),
        "W": (4, x[1] // attributes.get("group", 1), *kernel),
        "B": (4,),
    }
    inputs = {name: random.uniform(-0.5, 0.5, s).astype(np.float32) for name, s in shapes.items()}
    return Layer(op_type, inputs, attributes, constants=WEIGHTS)


def two_layers(layer):
    x, offset_w, offset_b, w, b = layer.astype(np.float32).inputs.values()
    window = {k: v for k, v in layer.attributes.items() if k in ("pads", "strides", "dilations")}
    made = Layer("Conv", {"X": x, "W": offset_w, "B": offset_b}, window, domain="").run()
    inputs = {"X": x, "offset": made, "W": w, "B": b}
    if layer.op_type == "DCNv2Module":
        return Layer("DCNv2Packed", inputs, layer.attributes | {"mask_logits": 1}).run()
    return Layer("DeformableConv", inputs, layer.attributes).run()


@pytest.mark.parametrize("op_type", PER_POINT)
@pytest.mark.parametrize(
    "settings",
    [
        {"pads": [1, 1, 1, 1]},
        {"pads": [2, 0, 1, 1], "groups": 3, "group": 2, "activation": "relu", "border": "clamp"},
        {"kernel": (2, 5), "strides": [2, 1], "dilations": [3, 1], "groups": 2, "offset_group": 2},
        # Past the kernels' limit on offset channels, so the reference runs.
        {"x": (1, 500, 3, 3), "groups": 500},
    ],
)
def test_a_module_is_its_two_layers(op_type, settings):
    layer = module(op_type, **settings)
    assert_close(layer.run(), two_layers(layer), tolerance=1e-4)
    half = layer.astype(np.float16)
    assert_close(half.run(), two_layers(half))


def test_layout_threads_and_weights_that_are_fed_change_nothing():
    layer = module(pads=[1, 1, 1, 1]).with_inputs(B=None)
    expected = layer.run()
    np.testing.assert_array_equal(layer.run(layer.session(threads=3)), expected)
    fed = layer.but(constants=())
    session = fed.session()
    fed.with_inputs(offset_B=zeros(27)).run(session)
    np.testing.assert_array_equal(fed.run(session), expected)
    pixels = layer.with_inputs(X=layer.inputs["X"].transpose(0, 2, 3, 1))
    actual = pixels.with_attributes(layout="nhwc").run()
    np.testing.assert_array_equal(actual.transpose(0, 3, 1, 2), expected)


def test_an_empty_batch_gives_an_empty_output():
    assert module(x=(0, 6, 11, 13)).run().shape == (0, 4, 9, 11)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ({"offset_W": zeros(18, 6, 3, 3)}, {}, r"offset_W: the shape must be \[27, 6, 3, 3\]"),
        ({"offset_W": zeros(27, 6, 1, 1)}, {}, r"offset_W: the shape must be \[27, 6, 3, 3\]"),
        ({}, {"offset_group": 2}, r"offset_W: the shape must be \[54, 6, 3, 3\]"),
        ({"offset_B": zeros(26)}, {}, r"offset_B: the shape must be \[27\]"),
        ({"X": zeros(1, 5, 4, 4)}, {}, "must have 6 channels"),
        ({}, {"mask_logits": 1}, "mask_logits"),
    ],
)
def test_a_mistake_is_named(inputs, attributes, message):
    with pytest.raises(ERRORS, match=message):
        module().with_inputs(**inputs).with_attributes(**attributes).run()
