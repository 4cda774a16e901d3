"""A fault fails the load or the call, names the node and the cause, and harms nothing."""

import re

import numpy as np
import pytest
from onnx import numpy_helper

from .draws import KINDS, Draw, draw
from .layers import BASE, BASE_RESULT, ERRORS, Layer, assert_close, load, ones, ramp, zeros

V1 = Layer("DeformableConv", {k: v for k, v in BASE.inputs.items() if k != "mask"}, BASE.attributes)
V3 = Layer(
    "DCNv3",
    {"X": ones(1, 4, 4, 2), "offset": zeros(1, 2, 2, 18), "mask": ones(1, 2, 2, 9)},
    {"kernel_h": 3, "kernel_w": 3, "pad": 1, "stride": 2},
)
V4 = Layer("DCNv4", {"X": ones(1, 4, 4, 2), "offset_mask": zeros(1, 2, 2, 27)}, V3.attributes)
ATTENTION = Layer(
    "DeformableAttention",
    {
        "value": ones(1, 5, 2, 4),
        "spatial_shapes": np.int64([[2, 2], [1, 1]]),
        "level_start_index": np.int64([0, 4]),
        "locations": zeros(1, 3, 2, 2, 4, 2),
        "weights": ones(1, 3, 2, 2, 4),
    },
)
SWISH = Layer("Swish", {"X": ones(3)})


def naming(layer, cause):
    return f"dcnops: {layer.op_type} node 'layer': .*{re.escape(cause)}"


@pytest.mark.parametrize(
    ("layer", "attributes", "cause"),
    [
        (BASE, {"strides": [0, 1]}, "attribute strides: must be from 1 to 16777215, but holds 0"),
        (BASE, {"pads": [1, 1, -1, 1]}, "attribute pads: must be from 0"),
        (BASE, {"dilation": 2**62}, "attribute dilation: must be from 1"),
        (BASE, {"strides": [1, 1, 1]}, "only 2-D layers"),
        (BASE, {"pads": [1] * 6}, "only 2-D layers"),
        (BASE, {"strides": [1, 1], "stride": [2, 2]}, "stride and strides: must agree"),
        (BASE, {"padding": 0}, "its spellings must agree"),
        (BASE, {"stride_h": 1}, "both stride_h and stride_w"),
        (BASE, {"strides": 1.0}, "attribute strides: must hold whole numbers"),
        (BASE, {"strides": [1.0, 1.0]}, "attribute strides: must hold whole numbers"),
        (BASE, {"strides": ["1", "1"]}, "attribute strides: must hold whole numbers"),
        (BASE, {"strides": numpy_helper.from_array(np.int64([1, 1]))}, "must hold whole numbers"),
        (BASE, {"strides": "2x2"}, "attribute strides: must hold whole numbers"),
        (BASE, {"group": [1, 1]}, "attribute group: must be one number"),
        (BASE, {"auto_pad": "SAME"}, "attribute auto_pad: must be one of"),
        (BASE, {"auto_pad": "VALID"}, "attribute auto_pad: contradicts the padding"),
        (BASE, {"border": "reflect"}, "one of 'zero', 'clamp', 'clamp_inside', but is 'reflect'"),
        (BASE, {"border": b"\xff\x1b[2J"}, "but is '??[2J'"),
        (BASE, {"layout": 1}, "attribute layout: must be one of"),
        (BASE, {"data_format": "NHWC"}, "attribute data_format: must be one of 'NCHW'"),
        (BASE, {"activation": "gelu"}, "attribute activation: must be one of"),
        (BASE, {"activation": "relu", "activation_alpha": 0.1}, "activation_alpha: is given"),
        (BASE, {"mask_logits": 2}, "attribute mask_logits: must be 0 or 1"),
        (BASE, {"offset_scale": 2.0}, "attribute offset_scale: this operator does not take it"),
        (V1, {"mask_logits": 1}, "attribute mask_logits: this operator does not take it"),
        (V3, {"kernel_h": None, "kernel_w": None}, "kernel_h and kernel_w: are required"),
        (V3, {"offset_scale": float("nan")}, "offset_scale: must be finite"),
        (V3, {"offset_group": 2}, "attribute offset_group: this operator does not take it"),
        (V4, {"center_feature_scale": 1}, "center_feature_scale: this operator does not take it"),
        (ATTENTION, {"activation": "relu"}, "attribute activation: this operator does not take it"),
        (SWISH, {"alpha": float("inf")}, "alpha: must be finite"),
        (SWISH, {"alpha": "one"}, "attribute alpha: must be one number"),
        (SWISH.but(op_type="HardSwish"), {"alpha": 0.2}, "alpha: this operator does not take it"),
    ],
)
def test_a_wrong_attribute_fails_the_load(layer, attributes, cause):
    with pytest.raises(ERRORS, match=naming(layer, cause)):
        layer.with_attributes(**attributes).session()


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (BASE.with_attributes(kernel_shape=[3, 2]), "W: the shape must be [1, 1, 3, 2], but is"),
        (BASE.with_attributes(out_channels=4), "W: the shape must be [4, 1, 3, 3], but is"),
        (BASE.with_attributes(group=2), "groups: 2 must divide the 1 output channels"),
        (BASE.with_attributes(offset_group=2), "offset_groups: 2 must divide the 1 input channels"),
        (BASE.with_attributes(pads=[2**22] * 4), "offset: the shape must be"),
        (BASE.with_inputs(B=ones(2)), "B: the shape must be [1], but is [2]"),
        (BASE.with_inputs(W=ones(1, 1, 0, 3)), "weights: the shape must be at least"),
        (V1.with_attributes(bias=1), "attribute bias: is set, but there is no input B"),
        (V1.with_attributes(pads=None).with_inputs(X=ramp(1, 2)), "must cover the 3x3 pixels"),
        (V1.with_inputs(X=ones(1, 1, 3), W=ones(1, 1, 3)), "only 2-D layers"),
        (V1.with_inputs(X=ones(1, 1, 3, 3, 3), W=ones(1, 1, 3, 3, 3)), "only 2-D layers"),
        (V3.with_attributes(group_channels=4), "group * group_channels = 4 channels, but has 2"),
        (V4.with_attributes(channels=4), "the 4 channels of attribute channels, but has 2"),
        (ATTENTION.with_attributes(points=[4, 3]), "is [4, 3], but sampling_locations has [4, 4]"),
        (ATTENTION.with_inputs(spatial_shapes=ones(2, 2)), "must hold int64 or int32"),
    ],
)
def test_a_contradiction_fails_the_call(layer, cause):
    with pytest.raises(ERRORS, match=naming(layer, cause)):
        layer.run()


@pytest.mark.parametrize(
    ("layer", "inputs", "cause"),
    [
        (BASE, {"X": ones(1, 2, 3, 3)}, "input: must have 1 channels"),
        (BASE, {"X": zeros(0, 1, 2**30, 2**30)}, "X: must have fewer than"),
        (V3, {"X": zeros(0, 2**24, 1, 2)}, "input: each extent must be below 16777216"),
        (BASE, {"offset": zeros(1, 18, 6, 6)}, "must be [1, 18, 3, 3], but is [1, 18, 6, 6]"),
        (BASE, {"offset": zeros(1, 19, 3, 3)}, "offset: the shape must be [1, 18, 3, 3]"),
        (BASE, {"mask": zeros(0, 0, 0, 0)}, "mask: the shape must be [1, 9, 3, 3]"),
        (V3, {"offset": zeros(1, 4, 4, 18)}, "must be [1, 2, 2, 18], but is [1, 4, 4, 18]"),
        (V4, {"offset_mask": zeros(1, 2, 2, 26)}, "offset_mask: the shape must be [1, 2, 2, 27]"),
        (ATTENTION, {"value": ones(1, 5, 8)}, "value: must be [N, T, M, D]"),
        (ATTENTION, {"spatial_shapes": np.int64([[2, 2], [2**40, 2**40]])}, "must lie within"),
        (ATTENTION, {"level_start_index": np.int64([-1, 4])}, "must lie within"),
        (ATTENTION, {"level_start_index": np.int64([0])}, "level_start_index: the shape must be"),
        (ATTENTION, {"locations": zeros(1, 3, 2, 8, 2)}, "with attribute points"),
        (ATTENTION, {"weights": ones(1, 3, 2, 4, 2)}, "must be [1, 3, 2, 2, 4], but is"),
    ],
)
def test_a_wrong_shape_fails_the_call_and_the_session_goes_on(layer, inputs, cause):
    session = layer.dynamic().session()
    with pytest.raises(ERRORS, match=naming(layer, cause)):
        layer.with_inputs(**inputs).run(session)
    np.testing.assert_array_equal(layer.run(session), layer.run())


@pytest.mark.parametrize("name", ["X", "offset", "mask", "W"])
@pytest.mark.parametrize("types", [(np.float32, np.float16), (np.float16, np.float32)])
def test_mixed_types_are_refused_or_cast_but_never_misread(name, types):
    layer = BASE.astype(types[0]).with_inputs(**{name: BASE.inputs[name].astype(types[1])})
    try:
        session = layer.session()
    except ERRORS as error:
        assert "DCNv2" in str(error)
    else:  # older runtimes cast the inputs to float
        assert_close(layer.run(session), BASE_RESULT)


def test_an_unnamed_node_is_known_by_its_output():
    model = BASE.with_attributes(strides=0).model()
    model.graph.node[0].name = ""
    with pytest.raises(ERRORS, match="DCNv2 node with output 'Y'"):
        load(model)


def test_attributes_without_effect_are_let_through():
    assert_close(BASE.with_attributes(im2col_step=64, name="dcn", auto_pad="").run(), BASE_RESULT)


NAMES = """kernel_shape kernel_h stride strides dilations dilation_w pads padding pad auto_pad group
groups offset_group group_channels offset_scale remove_center softmax mask_logits points border
layout activation activation_alpha activation_beta alpha bias""".split()  # noqa: SIM905
NONSENSE = [-1, -(2**63), 2**63 - 1, 2**24, [1, -1], [2**40] * 4, "?", [0.5], ["a"], float("nan")]
PLAUSIBLE = [0, 1, 2, 3, 2**24 - 1, [1, 2], [0] * 4, [2**24 - 1] * 2, 0.5, "nhwc", "clip", "VALID"]


@pytest.mark.parametrize("kind", KINDS)
def test_any_attribute_gives_a_result_or_a_named_error(kind):
    refused = 0
    for seed in range(200):
        rng = Draw(seed)
        layer, _ = draw(kind, seed % 20)
        name = rng.choice(rng.choice([NAMES, list(layer.attributes) or NAMES]))
        nonsense = rng.random() < 0.4
        value = rng.choice(NONSENSE if nonsense else PLAUSIBLE)
        layer = layer.with_attributes(**{name: value})
        try:
            session = layer.session()
            shape = layer.run(session).shape
        except ERRORS as error:
            assert re.search(naming(layer, ""), str(error)), (seed, name, value)
            refused += 1
        else:
            takes_any_number = name.endswith(("alpha", "beta", "scale")) and isinstance(value, int)
            assert not nonsense or takes_any_number, (seed, name, value)
            assert session.get_outputs()[0].shape in ([], list(shape)), (seed, name, value)
    assert 80 < refused < 200


@pytest.mark.parametrize("kind", KINDS[:3])
def test_any_shape_gives_a_result_or_a_named_error(kind):
    for seed in range(15):
        rng = Draw(seed)
        layer, expected = draw(kind, seed)
        layer = layer.but(constants=()).dynamic()
        session = layer.session()
        for _ in range(25):
            name, array = rng.choice(list(layer.feeds().items()))
            shape = list(array.shape)
            axis = rng.randrange(len(shape))
            shape[axis : axis + 1] = rng.choice([[], [0], [1], [shape[axis] + 1], [shape[axis], 1]])
            try:
                result = layer.with_inputs(**{name: np.ones(shape, array.dtype)}).run(session)
            except ERRORS as error:
                assert re.search(naming(layer, ""), str(error)), (seed, name, shape)
            else:
                assert result.ndim == expected.ndim
        assert_close(layer.run(session), expected, seed)
