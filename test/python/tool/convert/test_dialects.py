import json

import dcnops
import numpy as np
import onnx
import pytest

from .. import oracle
from ..building import (
    DOMAIN,
    Graph,
    assert_close,
    assert_computes,
    convert,
    our_nodes,
    run,
    settings,
)
from ..layers import Aggregation, Attention, Convolution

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
    (f"{DOMAIN}::DCNv2", V2, {"pads": (1, 2, 1, 2)}, {"pad_h": 1, "pad_w": 2}),
    ("::DCNv2_2", V2, {**OBLONG, "offset_group": 3}, {**PAIRS, "deformable_groups": 3}),
    ("::DCNv2_TRT", V2, OBLONG, {**PAIRS, "deformable_groups": 1, "oc": 6}),
    ("custom::deformable_conv", "x,weight,mask,offset", GROUPED, MMCV),
    ("custom::deformable_conv", "x,weight,offset", GROUPED, MMCV),
    ("trt::ModulatedDeformConv2d", V2, GROUPED,
     {**MMCV, "plugin_version": "1", "plugin_namespace": ""}),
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
    ("name", "geometry", "attributes"),
    [
        ("::Plugin", {}, {"info": ""}),
        ("::Plugin", SQUARE, {"info": json.dumps({**SCALARS, "deformable_groups": 3})}),
        ("ai.onnx.contrib::_DCNv2", SQUARE, {"info": json.dumps(SCALARS)}),
        ("::DCNv2_TRT", OBLONG, {**PAIRS, "deformable_groups": 1}),
    ],
)
def test_tensorrt_plugin_holds_the_sigmoid(name, geometry, attributes):
    layer = Convolution(g := Graph(), **geometry)
    layer.arrays["both"] = np.concatenate([layer.arrays["offset"], layer.arrays["mask"]], 1)
    inputs = layer.inputs("x,both,weight,bias")
    model = single(g, name, inputs, {"name": "DCNv2", **attributes})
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


@pytest.mark.parametrize(
    ("name", "inputs", "attributes"),
    [
        ("org.openvinotoolkit::Swish", ["y", "y"], {}),
        ("other::Swish", ["y", 1.5], {}),
        ("::Swish", ["y"], {"beta": 1.5}),
        ("other::HardSwish", ["y"], {"threshold": 6.0}),
    ],
)
def test_a_namesake_does_not_stop_the_conversion(name, inputs, attributes):
    y = Convolution(g := Graph()).standard()
    model = single(g, name, [y if item == "y" else item for item in inputs], attributes)
    with pytest.warns(UserWarning, match="left as it is"):
        ours, other = dcnops.convert(model).graph.node
    assert ours.op_type == "DCNv2"
    assert (f"{other.domain}::{other.op_type}", settings(other)) == (name, attributes)


def test_a_foreign_sample_is_no_site():
    g = Graph()
    assert dcnops.inspect(single(g, "other::Sample", [g.input("x", g.noise(2))], {})).sites == []


def test_openvino_swish_takes_its_factor_as_an_input():
    g = Graph()
    model = single(g, "org.openvinotoolkit::Swish", [g.input("x", x := g.noise(3, 5)), 1.5], {})
    assert_computes(model, g.feeds, x * oracle.sigmoid(1.5 * x))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("extent", [(8, 10), (7, 9)])
def test_dyhead_reads_the_start_of_larger_offsets(extent, dynamic):
    layer = Convolution(g := Graph(11), extent=(4, 5))
    x = g.input("x", g.noise(2, 27, *extent), ["n", 27, "h", "w"] if dynamic else None)
    smaller = g.Slice(x, [0, 0, 0], [12, 99999, 99999], [1, 2, 3], [1, 2, 2])
    inputs = [smaller, *g.Split(x, split=[18, 9], axis=1, outputs=2), layer.arrays["weight"]]
    model = single(g, "mmdeploy::MMCVModulatedDeformConv2d", inputs, {"padding": [1, 1]})
    with pytest.warns(UserWarning, match="assumed DyHead"):
        converted = dcnops.convert(model)
    offset, mask = (
        part.reshape(2, -1)[:, : part.shape[1] * 20].reshape(2, -1, 4, 5)
        for part in np.split(g.feeds["x"], [18], axis=1)
    )
    expected = layer.expected("weight", x=g.feeds["x"][:, :12, ::2, ::2], offset=offset, mask=mask)
    assert_computes(converted, g.feeds, expected)


def test_offsets_that_a_missing_padding_explains_are_not_dyheads():
    layer = Convolution(g := Graph())
    model = single(g, "mmdeploy::MMCVModulatedDeformConv2d", layer.inputs(V2), {"padding": 0})
    with pytest.raises(dcnops.ModelError, match="offset has shape 2x18x7x9, but the layer needs"):
        dcnops.convert(model)


@pytest.mark.parametrize("coordinates", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [Convolution, Aggregation, Attention])
def test_half_data_keeps_its_exact_coordinates(kind, coordinates):
    layer = kind(g := Graph(17, np.float16))
    for role in {"offset", "locations"} & set(layer.arrays):
        layer.arrays[role] = layer.arrays[role].astype(coordinates)
    if kind is Convolution:
        model = single(g, "mmcv::MMCVModulatedDeformConv2d", layer.inputs(V2), {"padding": 1})
    elif kind is Aggregation:
        model = single(g, "mmdeploy::TRTDCNv3", layer.inputs(), layer.attributes())
    else:
        model = single(g, "mmdeploy::MMCVMultiScaleDeformableAttention", layer.inputs(), {})
    converted = assert_computes(model, g.feeds, layer.expected())
    assert run(converted, g.feeds).dtype == np.float16
    casts = [settings(node)["to"] for node in converted.graph.node if node.op_type == "Cast"]
    assert casts.count(onnx.TensorProto.FLOAT16) == 1  # the output's


@pytest.mark.parametrize("types", [(np.float32, np.float64), (np.float16, np.float32)])
def test_a_grid_of_another_type_is_cast(types):
    g = Graph(17, types[0])
    x, grid = g.noise(1, 2, 5, 6), g.noise(1, 3, 4, 2, scale=0.5).astype(types[1])
    model = g.model(g.GridSample(g.input("x", x), g.input("grid", grid), align_corners=1))
    rows, columns = ((grid[0, ..., 1 - a] + 1) * (x.shape[2 + a] - 1) / 2 for a in (0, 1))
    assert_computes(model, g.feeds, oracle.sample(x[0], rows, columns)[None])


@pytest.mark.parametrize("anchors", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_bevformer_attention(anchors, dtype):
    layer = Attention(g := Graph(13, dtype), points=4)
    reference = g.noise(2, 5, 1, 2 * anchors, scale=0.2) + dtype(0.5)
    offsets, logits = g.noise(2, 5, 2, 24), g.noise(2, 5, 2, 12)
    arrays = {"reference": reference, "offsets": offsets, "logits": logits}
    inputs = [g.input("value", layer.arrays["value"]), np.array(layer.levels, np.int32)]
    inputs += [g.input(*item) for item in arrays.items()]
    model = single(g, "::MultiScaleDeformableAttnTRT", inputs, {})
    origins = np.tile(reference.reshape(2, 5, 1, 1, anchors, 2), (4 // anchors, 1))
    moves = offsets.reshape(2, 5, 2, 3, 4, 2) / np.array(layer.levels)[:, None, ::-1]
    layer.arrays["locations"] = origins + moves
    layer.arrays["weights"] = oracle.softmax(logits).reshape(2, 5, 2, 3, 4)
    assert_computes(model, g.feeds, layer.expected().reshape(2, 5, 2, 4))


def test_malformed_bevformer_attention():
    layer = Attention(g := Graph(13))
    tensors = [g.noise(2, 5, 1, 4), g.noise(2, 5, 2, 18), g.noise(2, 5, 2, 9)]
    inputs = [g.input("value", layer.arrays["value"]), layer.levels, *tensors]
    with pytest.raises(dcnops.ModelError, match="offsets has shape 2x5x2x18, but"):
        dcnops.convert(single(g, "::MultiScaleDeformableAttnTRT", inputs, {}))


@pytest.mark.parametrize(
    ("extent", "kernel", "strides", "pads", "dilations"),
    [
        ([11], [3], [2], [2, 1], [2]),
        ([4, 5, 6], [2, 3, 1], [1, 2, 1], [1, 0, 2, 0, 1, 1], [2, 1, 1]),
    ],
)
@pytest.mark.parametrize("complete", [False, True])
def test_other_ranks(extent, kernel, strides, pads, dilations, complete):
    g, rank, points = Graph(), len(extent), int(np.prod(kernel))
    padded = np.add(extent, pads[:rank]) + pads[rank:]
    plane = (padded - np.multiply(dilations, np.subtract(kernel, 1)) - 1) // strides + 1
    arrays = {"x": g.noise(2, 6, *extent), "weight": g.noise(4, 3, *kernel)}
    arrays["offset"] = g.noise(2, 3 * points * rank, *plane, scale=2)
    if complete:
        arrays |= {"bias": g.noise(4), "mask": g.noise(2, 3 * points, *plane)}
    inputs = [
        array if role in ("weight", "bias") else g.input(role, array, ["n", *array.shape[1:]])
        for role, array in arrays.items()
    ]
    window = {"strides": strides, "pads": pads, "dilations": dilations}
    model = g.model(g.DeformConv(*inputs, **window, group=2, offset_group=3))
    expected = oracle.convolution_of_any_rank(**arrays, **window)
    converted = assert_computes(model, g.feeds, expected)
    assert len(our_nodes(converted)) == (rank == 1)
    assert_close(run(convert(model, target="standard"), g.feeds, plugin=False), expected)
    empty = {name: array[:0] for name, array in g.feeds.items()}
    assert run(converted, empty).shape == expected[:0].shape


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize(("mode", "padding"), [(0, 0), (0, 1), (0, 2), (1, 0), (2, 1)])
@pytest.mark.parametrize("aligned", [0, 1])
def test_mmdeploy_grid_sampler(rank, mode, padding, aligned):
    mode = mode % 2 if rank == 3 else mode  # nothing is cubic in 3-D
    g, stock = Graph(11 if (rank, mode) == (2, 0) and padding < 2 else 20), Graph(20)
    arrays = {"x": g.noise(2, 3, *[5, 6, 7][:rank]), "grid": g.noise(2, *[4] * rank, rank)}
    codes = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": aligned}
    model = single(g, "mmdeploy::grid_sampler", [g.input(*a) for a in arrays.items()], codes)
    names = {"mode": ("linear", "nearest", "cubic")[mode], "align_corners": aligned}
    names["padding_mode"] = ("zeros", "border", "reflection")[padding]
    standard = stock.model(stock.GridSample(*(stock.input(*a) for a in arrays.items()), **names))
    converted = convert(model)
    assert converted.graph.node[0].op_type == ("Sample" if g.opset == 11 else "GridSample")
    assert_close(run(converted, arrays), run(standard, arrays, plugin=False))
