"""A converted file runs without the plug-in, and on our kernels with it."""

from functools import partial

import dcnops
import numpy as np
import onnx
import onnxruntime
import pytest
from dcnops._ort import cpu_session
from onnxruntime import quantization

from ..building import DOMAIN, Graph, assert_close, convert, op_types, our_nodes, run, settings
from ..layers import Aggregation, Attention, Convolution
from ..sessions import kernels
from .test_compatibility import FOLDER, NAMES


def two_layers(opset=19, dtype=np.float32):
    """Convolutions that need a body each, between standard ones."""
    g = Graph(opset, dtype)
    x = g.input("x", g.noise(1, 4, 8, 9), ["n", 4, "h", "w"])
    for size in (3, 1):
        offset = g.Conv(g.Neg(x), g.noise(2 * size**2, 4, 1, 1, scale=0.3))
        weight = g.noise(4, 4, size, size, scale=0.3)
        x = g.DeformConv(x, weight, offset, pads=[size // 2] * 4)
    model = g.model(g.Conv(x, g.noise(3, 4, 1, 1)))
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(
            model.graph.output[0].name, model.graph.input[0].type.tensor_type.elem_type, [None] * 4
        )
    )
    model.ir_version = 9
    return model, g.feeds


@pytest.mark.parametrize("name", NAMES)
def test_released_files_gain_bodies(name):
    feeds = dict(np.load(FOLDER / f"{name}.npz"))
    expected = feeds.pop("y")
    assert_close(run(convert(onnx.load(FOLDER / f"{name}.onnx")), feeds, plugin=False), expected)


@pytest.mark.parametrize("opset", [9, 11, 12, 13, 15, 16, 18, 21])
@pytest.mark.parametrize("kind", ["zero", "clamp", "clamp_inside", "DCNv3", "attention"])
def test_a_body_keeps_to_the_models_opset(opset, kind):
    g = Graph(opset)
    if kind == "DCNv3":
        layer = Aggregation(g)
        y, expected = g.node(kind, layer.inputs(), layer.attributes()), layer.expected()
    elif kind == "attention":
        layer = Attention(g)
        y = g.node("MMCVMultiScaleDeformableAttention", layer.inputs(), {}, "mmcv")
        expected = layer.expected()
    else:
        layer = Convolution(g, group=2, offset_group=3)
        inputs = layer.inputs("x,offset,mask,weight,bias")
        settings = {"padding": [1, 1], "groups": 2, "border": kind}
        y, expected = g.node("DCNv2", inputs, settings, "mine"), layer.expected(border=kind)
    converted = convert(g.model(y))
    assert converted.opset_import[0].version == max(opset, 11)
    assert_close(run(converted, g.feeds, plugin=False), expected)


def test_a_model_that_cannot_reach_opset_11_needs_the_plugin():
    layer = Convolution(g := Graph(9))
    y = g.node("MMCVDeformConv2d", layer.inputs("x,offset,weight"), {"padding": [1, 1]}, "mmcv")
    model = g.model(g.Affine(y, alpha=1.0, beta=0.0))  # which only ONNX Runtime has
    with pytest.warns(RuntimeWarning, match="only with the plug-in"):
        assert_close(run(dcnops.convert(model), g.feeds), run(model, g.feeds))


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("border", ["zero", "clamp", "clamp_inside"])
def test_sampling_before_grid_sample(border, aligned):
    g = Graph(11)
    inputs = [g.input("x", g.noise(2, 3, 5, 7)), g.input("grid", g.noise(2, 4, 6, 2))]
    y = g.node("Sample", inputs, {"border": border, "align_corners": aligned}, DOMAIN)
    converted = convert(g.model(y))
    assert_close(run(converted, g.feeds, plugin=False), run(converted, g.feeds))


def test_wild_offsets_in_a_body_without_grid_sample():
    layer = Convolution(g := Graph(11))
    layer.arrays["offset"][0, 0, 0, :3] = 1e30, -np.inf, np.nan
    y = g.node("MMCVDeformConv2d", layer.inputs("x,offset,weight"), {"padding": [1, 1]}, "mmcv")
    converted = convert(g.model(y))
    actual, expected = run(converted, g.feeds, plugin=False), run(converted, g.feeds)
    actual[0, :, 0, 2] = expected[0, :, 0, 2] = 0  # where hosts differ in what NaN gives
    assert_close(actual, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_plugin_runs_its_kernels_and_stock_runs_the_bodies(dtype):
    model, feeds = two_layers(dtype=dtype)
    converted = convert(model)
    onnx.checker.check_model(converted, full_check=True)
    assert converted.ir_version == model.ir_version
    declared = {
        value.name: value.type.tensor_type.elem_type for value in converted.graph.value_info
    }
    assert all(declared[node.output[0]] for node in our_nodes(converted))
    for plugin, kernel in ((True, "DeformableConv"), (False, "DeformConv")):
        options = cpu_session.session_options(plugin=plugin)
        source = converted.SerializeToString()
        called = kernels(onnxruntime.InferenceSession, source, feeds, options)
        assert called[kernel] == 2 and not called["If"]
        for x in (feeds["x"], feeds["x"][:, :, :5].repeat(2, 0)):
            assert_close(run(converted, {"x": x}, plugin), run(model, {"x": x}))


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("opset", "half"), [(11, None), (12, None), (16, 1), (19, 2)])
def test_each_node_gets_its_own_form(opset, half, optimize):
    g = Graph(opset)
    x = g.input("x", g.noise(1, 4, 8, 9))
    for index, (size, groups, stride) in enumerate([(3, 1, 1), (1, 2, 1), (5, 1, 2), (3, 4, 1)]):
        g.dtype, channels = np.float16 if index == half else np.float32, 4 * index + 4
        x = g.Cast(x, to=10 if index == half else 1)
        guide = g.noise(2 * size**2 * groups, channels, 1, 1, scale=0.3)
        weights = [g.noise(channels + 4, channels, size, size, scale=0.1), g.noise(channels + 4)]
        inputs = [x, g.Conv(g.Neg(x), guide, strides=[stride] * 2), *weights[: 1 + index % 2]]
        x = g.node("MMCVDeformConv2d", inputs, {"padding": size // 2, "stride": stride}, "mmcv")
    converted = convert(g.model(x))
    assert sorted(settings(node)["form"] for node in our_nodes(converted)) == [0, 1, 2, 3]
    options = cpu_session.session_options(plugin=False, optimize=optimize)
    session = onnxruntime.InferenceSession(converted.SerializeToString(), options)
    assert_close(session.run(None, g.feeds)[0], run(converted, g.feeds), half and 1e-2)


def test_like_nodes_share_a_form():
    g = Graph()
    x, offset = g.input("x", g.noise(1, 4, 5, 6)), g.input("offset", g.noise(1, 2, 5, 6))
    for _ in range(3):
        x = g.DeformConv(x, g.noise(4, 4, 1, 1), offset)
    converted = convert(model := g.model(x))
    assert [node.op_type for node in converted.functions[0].node] == ["DeformConv"]
    assert_close(run(converted, g.feeds, plugin=False), run(model, g.feeds))


def test_a_node_without_a_form_does_not_borrow_one():
    g = Graph(17)
    x, offset = g.input("x", g.noise(1, 4, 5, 6)), g.input("offset", g.noise(1, 2, 5, 6))
    weight = g.input("weight", g.noise(4, 4, 1, 1), ["a", "b", "c", "d"])
    first = g.node("DeformableConv", [x, offset, g.noise(4, 4, 1, 1)], {}, DOMAIN)
    y = g.node("DeformableConv", [first, offset, weight], {}, DOMAIN)
    with pytest.warns(RuntimeWarning, match="only with the plug-in: .* its kernel size"):
        converted = dcnops.convert(model := g.model(y))
    assert not converted.functions
    assert_close(run(converted, g.feeds), run(model, g.feeds))


@pytest.mark.parametrize("target", ["plugin", "standard"])
def test_the_other_targets_remove_the_bodies(target):
    model, feeds = two_layers()
    converted = convert(convert(model), target=target)
    assert not converted.functions
    assert not any("form" in settings(node) for node in converted.graph.node)
    assert_close(run(converted, feeds), run(model, feeds))


def test_an_edited_node_gets_a_new_body():
    model, feeds = two_layers()
    converted = convert(model)
    our_nodes(converted)[0].attribute.append(onnx.helper.make_attribute("activation", "relu"))
    assert_close(run(convert(converted), feeds, plugin=False), run(converted, feeds))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.batches = iter([feeds])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("order", ["convert first", "quantise first"])
@pytest.mark.parametrize("method", ["QDQ", "QOperator", "dynamic"])
def test_quantisation_in_either_order(order, method, tmp_path):
    model, feeds = two_layers()
    source, target = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    onnx.save(convert(model) if order == "convert first" else model, source)
    if method == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)
    else:
        form = quantization.QuantFormat[method]
        unsigned = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
        quantization.quantize_static(source, target, Calibration(feeds), form, **unsigned)
    result = onnx.load(target) if order == "convert first" else convert(onnx.load(target))
    assert len(our_nodes(result)) == 2 and any("Quantize" in name for name in op_types(result))
    assert dcnops.verify(target, result, inputs=feeds).passed
    expected = run(model, feeds)
    for plugin in (True, False):
        assert 0 < np.std(run(result, feeds, plugin) - expected) < 0.1 * np.std(expected)


@pytest.mark.parametrize("target", ["dcnops", "standard"])
@pytest.mark.parametrize("kind", ["DCNv3", "clamp", "attention"])
def test_dequantised_int8_from_opset_21(kind, target):
    """ONNX Runtime's optimiser fails on a Reshape or Transpose of it."""
    g = Graph(21)
    if kind == "DCNv3":
        layer = Aggregation(g)
        name, inputs, attributes = kind, layer.inputs(), layer.attributes()
    elif kind == "attention":
        name, inputs, attributes = "DeformableAttention", Attention(g).inputs(), {}
    else:
        inputs = Convolution(g).inputs("x,offset,mask,weight,bias")
        name, attributes = "DCNv2", {"pads": [1] * 4, "border": kind}
    for at, value in enumerate(inputs):
        if isinstance(value, str) and g.feeds[value].dtype == np.float32:
            rule = g.constant(0.03), g.constant(np.int8(3))
            inputs[at] = g.DequantizeLinear(g.QuantizeLinear(value, *rule), *rule)
    model = g.model(g.node(name, inputs, attributes, DOMAIN))
    assert_close(run(convert(model, target=target), g.feeds, plugin=False), run(model, g.feeds))


def test_a_file_whose_bodies_were_inlined_converts_again(tmp_path):
    model, feeds = two_layers()
    options = cpu_session.session_options(plugin=False)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "inlined.onnx")
    onnxruntime.InferenceSession(convert(model).SerializeToString(), options)
    inlined = onnx.load(tmp_path / "inlined.onnx")
    again = convert(inlined)
    assert op_types(inlined)["SequenceAt"] and not op_types(again)["SequenceAt"]
    assert len(our_nodes(again)) == 2
    assert_close(run(again, feeds), run(model, feeds))


def attention(g, index, from_offsets=False):
    levels, points = ((6, 8), (3, 4), (2, 2))[index:], 2 + index
    areas = [height * width for height, width in levels]
    shapes = [
        (2, sum(areas), 2, 4),
        (2, 5, 2, len(levels), points, 2),
        (2, 5, 2, len(levels), points),
    ]
    shapes += [(2, 5, 1, 2 + 2 * index)] * from_offsets
    value, *rest = (g.input(f"in{index}.{k}", g.noise(*s, scale=0.5)) for k, s in enumerate(shapes))
    starts = np.cumsum([0, *areas[:-1]]).astype([np.int64, np.int32][index])
    inputs = [value, np.array(levels, starts.dtype), starts, *rest]
    return g.node("DeformableAttention" + "FromOffsets" * from_offsets, inputs, {}, DOMAIN)


def aggregation(g, index):
    layer = Aggregation(g, kernel=(3, 3 + 2 * index), group=2 + index)
    inputs = [g.input(f"{role}{index}", array) for role, array in layer.arrays.items()]
    return g.node("DCNv3", inputs, {**layer.attributes(), "softmax": index}, DOMAIN)


def sample(g, index):
    inputs = [g.input(f"x{index}", g.noise(2, 3, 5, 7)), g.noise(2, 4, 6, 2)]
    return g.node("Sample", inputs, {"layout": ["nchw", "nhwc"][index]}, DOMAIN)


def swish(g, index):
    return g.node(
        "Swish", [g.input(f"x{index}", g.noise(*[3] * (1 + index)))], {"alpha": 1.0 + index}
    )


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize(
    "node", [attention, partial(attention, from_offsets=True), aggregation, sample, swish]
)
def test_two_forms_of_the_other_operators(node, opset):
    g = Graph(opset)
    converted = convert(g.model(node(g, 0), node(g, 1)))
    assert [settings(ours)["form"] for ours in our_nodes(converted)] == [0, 1]
    for pair in zip(*(run(converted, g.feeds, plugin) for plugin in (False, True)), strict=True):
        assert_close(*pair)


def test_forms_inside_a_branch():
    g, then, otherwise = Graph(), Graph(prefix="then/"), Graph(prefix="else/")
    branches = {
        "then_branch": then.finish(aggregation(then, 0)),
        "else_branch": otherwise.finish(aggregation(otherwise, 1)),
    }
    for branch in (then, otherwise):  # a branch reads its inputs from outside
        branch.proto.ClearField("input")
        for item in branch.feeds.items():
            g.input(*item)
    converted = convert(g.model(g.If(g.input("which", np.array(True)), **branches)))
    for g.feeds["which"] in (np.array(True), np.array(False)):
        assert_close(run(converted, g.feeds, plugin=False), run(converted, g.feeds))
