import json

import dcnops
import numpy as np
import pytest

from . import oracle
from .building import (
    DOMAIN,
    Graph,
    assert_close,
    assert_computes,
    convert,
    our_nodes,
    run,
    settings,
)
from .layers import Aggregation, Attention, Convolution

V1, V2 = "x,offset,weight", "x,offset,mask,weight,bias"
# No two settings are alike, so a swap of any two shows.
OBLONG = {"kernel": (3, 2), "strides": (2, 1), "pads": (1, 2, 1, 2), "dilations": (1, 3)}
GROUPED = {**OBLONG, "group": 2, "offset_group": 3}
SQUARE = {"strides": (2, 2), "pads": (3, 3, 3, 3), "dilations": (2, 2), "offset_group": 3}
PAIRS = {"stride": [2, 1], "padding": [1, 2], "dilation": [1, 3]}
MMCV = {**PAIRS, "groups": 2, "deform_groups": 3}
ONNX = {"strides": [2, 1], "pads": [1, 2, 1, 2], "dilations": [1, 3], "group": 2}
SCALARS = {"stride": 2, "padding": 3, "dilation": 2}
STRINGS = {f"{stem}_{a}": str(v[i]) for stem, v in PAIRS.items() for i, a in enumerate("hw")}
PRIVATE = {"out_channels": 6, "kernel_size": [3, 2], "stride": [2, 1], "pad": [1, 2], "groups": 2}

CONVOLUTIONS = [
    ("::DeformConv", "x,weight,offset,bias,mask", GROUPED, {**ONNX, "offset_group": 3}),
    ("::DeformConv", "x,weight,offset,,mask", GROUPED, ONNX),
    ("::DeformConv", "x,weight,offset", {"pads": (0, 1, 2, 3)}, {"pads": [0, 1, 2, 3]}),
    ("::DeformConv", V1, GROUPED, {**PRIVATE, "dilations": [1, 3], "deformable_groups": 3}),
    ("mmdeploy::MMCVModulatedDeformConv2d", V2, GROUPED, MMCV),
    ("mmcv::MMCVModulatedDeformConv2d", "x,offset,mask,weight", GROUPED, MMCV),
    ("::MMCVModulatedDeformConv2d", V2, GROUPED, MMCV),
    ("mmcv::MMCVDeformConv2d", V1, GROUPED, {**MMCV, "bias": 0, "im2col_step": 32}),
    ("::MMCVDeformConv2d", V1, GROUPED, MMCV),
    ("mmdeploy::MMCVDeformConv2d", V1, GROUPED, {**MMCV, "padding": [1, 1, 2, 2]}),
    ("::DCNv2", V2, SQUARE, {**SCALARS, "groups": 1, "deformable_group": 3}),
    ("::DCNv2", V2, {}, {}),
    ("::DCNv2", V2, {"pads": (0, 0, 0, 0)}, {}),
    ("::DCNv2", V2, GROUPED, ONNX),
    ("::DeformableConv", "x,offset,weight,bias", GROUPED, ONNX),
    ("::DeformableConv2D", V1, GROUPED, ONNX),
    ("::DeformableConv2D", "x,weight,offset", GROUPED, ONNX),
    ("trt::ModulatedDeformConv2d", V2, GROUPED, {**PAIRS, "group": 2, "deformable_group": 3}),
    ("::ModulatedDeformableConv2dTRT", V2, GROUPED, MMCV),
    ("::ModulatedDeformableConv2dTRT2", V2, GROUPED, MMCV),
    ("custom::DeformConv2d", V2, {**OBLONG, "offset_group": 3}, {**PAIRS, "deformable_groups": 3}),
    ("dcn::DCNv2", V2, SQUARE, {**SCALARS, "kernel": 3, "deformable_groups": 3}),
    ("yolact::DCNv2", V2, OBLONG, {**STRINGS, "name": "DCNv2", "deformable_groups": "1"}),
    (f"{DOMAIN}::DCNv2", V2, GROUPED, MMCV),
    ("::DCNv2", V2, {"strides": (2, 2), "kernel": (2, 2), "pads": (1, 1, 0, 0)},
     {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
]  # fmt: skip


def single(g, name, inputs, attributes):
    domain, op_type = name.split("::")
    return g.model(g.node(op_type, inputs, attributes, domain))


@pytest.mark.parametrize(("name", "order", "geometry", "attributes"), CONVOLUTIONS)
def test_convolution_dialects(name, order, geometry, attributes):
    layer = Convolution(g := Graph(), **geometry)
    model = single(g, name, layer.inputs(order), attributes)
    converted = assert_computes(model, g.feeds, layer.expected(order))
    assert [node.op_type for node in converted.graph.node] == [
        "DCNv2" if "mask" in order else "DeformableConv"
    ]
    assert {entry.domain: entry.version for entry in converted.opset_import} == {"": 19, DOMAIN: 1}


@pytest.mark.parametrize("opset", [19, 22])
@pytest.mark.parametrize("order", ["x,weight,offset", "x,weight,offset,,mask"])
def test_base_case_as_a_standard_node(opset, order):
    layer = Convolution(g := Graph(opset))
    layer.arrays = {
        "x": np.arange(1, 10, dtype=np.float32).reshape(1, 1, 3, 3),
        "weight": np.ones((1, 1, 3, 3), np.float32),
        "offset": np.zeros((1, 18, 3, 3), np.float32),
        "mask": np.ones((1, 9, 3, 3), np.float32),
    }
    converted = convert(g.model(layer.standard(*layer.inputs(order))))
    assert len(our_nodes(converted)) == 1
    assert run(converted, g.feeds)[0, 0].tolist() == [[12, 21, 16], [27, 45, 33], [24, 39, 28]]


@pytest.mark.parametrize(
    ("geometry", "info"), [({}, ""), (SQUARE, json.dumps({**SCALARS, "deformable_groups": 3}))]
)
def test_tensorrt_plugin_holds_the_sigmoid(geometry, info):
    layer = Convolution(g := Graph(), **geometry)
    layer.arrays["both"] = np.concatenate([layer.arrays["offset"], layer.arrays["mask"]], 1)
    inputs = layer.inputs("x,both,weight,bias")
    model = single(g, "::Plugin", inputs, {"name": "DCNv2", "info": info})
    assert_computes(model, g.feeds, layer.expected(mask=oracle.sigmoid(layer.arrays["mask"])))


@pytest.mark.parametrize(
    ("order", "attributes"),
    [
        ("x,offset,weight,mask", {**ONNX, "group": 1, "kernel_shape": [3, 2]}),
        (V1, {"strides": [2, 1], "pads": [1, 1, 2, 2], "dilations": [1, 3], "groups": 1}),
    ],
)
def test_openvino_border_is_stated_or_chosen(order, attributes):
    layer = Convolution(g := Graph(), **OBLONG)
    model = single(g, "org.openvinotoolkit::DeformableConv2D", layer.inputs(order), attributes)
    with pytest.warns(UserWarning, match="clamp_inside.*--border zero"):
        assert_close(run(dcnops.convert(model), g.feeds), layer.expected(order, "clamp_inside"))
    for border in ("zero", "clamp", "clamp_inside"):
        assert_computes(model, g.feeds, layer.expected(order, border), border=border)


def test_ambiguous_order_must_be_stated():
    layer = Convolution(g := Graph())
    inputs = [g.input(role, layer.arrays[role], [None] * 4) for role in ("x", "weight", "offset")]
    model = single(g, "::DeformableConv2D", inputs, {"pads": [1] * 4})
    with pytest.raises(dcnops.ModelError, match="ambiguous: give --input-order"):
        dcnops.convert(model)
    converted = convert(model, input_order=("x", "weight", "offset"))
    assert_close(run(converted, g.feeds), layer.expected(V1))


@pytest.mark.parametrize(
    ("geometry", "attributes", "message"),
    [
        ({}, {"padding": 1, "temperature": 2}, "unknown attribute temperature"),
        (
            {},
            {"padding": 1, "stride": 2},
            "offset has shape 2x18x7x9, but the layer needs 2x18x4x5",
        ),
        ({}, {"padding": 1, "stride": 0}, "stride is out of range"),
        ({}, {"padding": 1, "stride": 1, "strides": 2}, "disagree"),
        ({}, {"padding": [1] * 6}, "only 2-D"),
        ({}, {"padding": 1.5}, "whole numbers"),
        ({}, {"padding": 1, "groups": 2}, "weight has shape"),
        ({}, {"padding": 1, "data_format": "NHWC"}, "data_format"),
        ({}, {"padding": 1, "auto_pad": "SAME_UPPER"}, "contradicts"),
        ({"offset_group": 2}, {"padding": 1, "deform_groups": 1}, "offset has shape"),
    ],
)
def test_foreign_node_is_refused_with_a_reason(geometry, attributes, message):
    layer = Convolution(g := Graph(), **geometry)
    model = single(g, "mmcv::MMCVModulatedDeformConv2d", layer.inputs(V2), attributes)
    with pytest.raises(dcnops.ModelError, match=f"MMCVModulatedDeformConv2d0.*{message}"):
        dcnops.convert(model)


def test_our_own_node_is_left_to_the_plugin_unless_an_attribute_is_unknown():
    layer = Aggregation(g := Graph())
    attributes = {"kernel_shape": [3, 3], "group": 2, "auto_pad": "SAME_UPPER"}
    model = single(g, f"{DOMAIN}::DCNv3", layer.inputs(), attributes)
    with pytest.warns(UserWarning, match="left as it is"):
        assert_close(run(dcnops.convert(model), g.feeds), layer.expected())
    with pytest.raises(dcnops.ModelError, match="auto_pad"):
        dcnops.convert(model, target="standard")
    model.graph.node[0].attribute[-1].name = "auto_padding"
    with pytest.raises(dcnops.ModelError, match="unknown attribute auto_padding"):
        dcnops.convert(model)


def test_standard_node_that_we_lack_stays():
    layer = Convolution(g := Graph(dtype=np.float64))
    model = g.model(layer.standard())
    with pytest.warns(UserWarning, match="left as it is: only float and float16"):
        assert dcnops.convert(model) == model


@pytest.mark.parametrize("name", ["mmdeploy::TRTDCNv3", "::DCNv3"])
@pytest.mark.parametrize(
    "geometry",
    [
        {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 2), "dilation": (1, 3), "scale": 1.5},
        {"remove_center": True},
    ],
)
def test_dcnv3(name, geometry):
    layer = Aggregation(g := Graph(16), **geometry)
    model = single(g, name, layer.inputs(), {**layer.attributes(), "im2col_step": 256})
    assert_computes(model, g.feeds, layer.expected())


def test_dcnv3_offsets_of_the_wrong_size():
    layer = Aggregation(g := Graph())
    model = single(g, "::DCNv3", layer.inputs(), {**layer.attributes(), "stride_h": 2})
    with pytest.raises(dcnops.ModelError, match=r"offset has shape 2x7x9x36, .* 2x4x9x36"):
        dcnops.convert(model)


def test_dcnv4_plugin_is_channels_first():
    layer = Aggregation(g := Graph(), scale=2.0)
    arrays = {"x": layer.arrays["x"], "packed": layer.packed()}
    inputs = [g.input(name, array.transpose(0, 3, 1, 2).copy()) for name, array in arrays.items()]
    attributes = {"channels": 8, "kernel_size": 3, "stride": 1, "pad": 1, "group": 2}
    model = single(g, "custom::DCNv4Plugin", inputs, {**attributes, "offset_scale": 2.0})
    assert_computes(model, g.feeds, layer.expected().transpose(0, 3, 1, 2))


def test_attention():
    layer = Attention(g := Graph())
    name = "mmdeploy::MMCVMultiScaleDeformableAttention"
    assert_computes(single(g, name, layer.inputs(), {"im2col_step": 64}), g.feeds, layer.expected())


@pytest.mark.parametrize("domain", ["com.nvidia", "trt"])
def test_tensorrt_attention_keeps_its_heads_apart(domain):
    layer = Attention(g := Graph())
    model = single(g, f"{domain}::MultiscaleDeformableAttnPlugin_TRT", layer.inputs(np.int32), {})
    assert_computes(model, g.feeds, layer.expected().reshape(2, 5, 2, 4))


def test_attention_of_the_same_name_with_reference_points():
    inputs = Attention(g := Graph()).inputs()
    inputs[2] = g.noise(2, 5, 3, 2)
    with pytest.raises(dcnops.ModelError, match="reference points"):
        dcnops.convert(single(g, "trt::MultiscaleDeformableAttnPlugin_TRT", inputs, {}))


@pytest.mark.parametrize("opset", [11, 24])
def test_swish(opset):
    g = Graph(opset)
    model = g.model(g.Swish(g.input("x", x := g.noise(3, 5)), alpha=0.5))
    assert settings(*our_nodes(convert(model))) == {"alpha": 0.5}
    assert_close(run(convert(model), g.feeds), x * oracle.sigmoid(x / 2))
    standard = convert(model, target="standard")
    assert_close(run(standard, g.feeds, plugin=False), x * oracle.sigmoid(x / 2))


@pytest.mark.parametrize(("opset", "moved"), [(13, 1), (14, 0)])
def test_hard_swish_moves_only_where_it_is_not_standard(opset, moved):
    g = Graph(opset)
    converted = convert(g.model(g.HardSwish(g.input("x", x := g.noise(3, 5, scale=3)))))
    assert len(our_nodes(converted)) == moved
    assert_close(run(converted, g.feeds), x * np.clip(x / 6 + 0.5, 0, 1))
