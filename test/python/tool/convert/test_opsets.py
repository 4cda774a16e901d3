"""A change of opset keeps each operator's meaning, or is refused."""

import dcnops
import numpy as np
import onnx
import pytest
from onnx import helper

from ..building import Graph, assert_close, convert, op_types, run
from ..layers import Convolution

SHAPE = (2, 3, 5, 7)


def single(opset, op_type, inputs, given, declared=("n", "c", "h", "w"), dtype=np.float32):
    g = Graph(opset, dtype)
    x = g.input("x", g.noise(*SHAPE), declared)
    return g, g.model(g.node(op_type, [x, *inputs], given))


def assert_refused(model, opset, message):
    with pytest.raises(dcnops.ModelError, match=f"cannot go from opset .* to {opset}: .*{message}"):
        dcnops.convert(model, opset=opset)


@pytest.mark.parametrize("declared", [SHAPE, ("n", "c", "h", "w")])
@pytest.mark.parametrize(
    ("old", "new", "op_type", "inputs", "given"),
    [
        (13, 11, "Softmax", [], {"axis": 1}),
        (13, 11, "Softmax", [], {"axis": 0}),
        (13, 12, "Softmax", [], {"axis": 3}),
        (21, 12, "LogSoftmax", [], {"axis": -2}),
        (13, 11, "Hardmax", [], {}),
        (11, 19, "Hardmax", [], {}),
        (11, 14, "Softmax", [], {"axis": -2}),
        (12, 13, "LogSoftmax", [], {"axis": 3}),
        (8, 19, "Upsample", [], {"scales": [1.0, 1.0, 2.0, 2.0], "mode": "linear"}),
        (9, 19, "Upsample", [[1.0, 1.0, 2.0, 3.0]], {"mode": "linear"}),
        (9, 11, "Upsample", [[1.0, 1.0, 1.5, 2.7]], {}),
        (10, 11, "Resize", [[1.0, 1.0, 1.5, 0.6]], {"mode": "linear"}),
        (10, 19, "Resize", [[1.0, 1.0, 1.5, 1.5]], {}),
        (10, 19, "Resize", [[1.0, 1.0, 0.6, 0.6]], {}),
        (10, 19, "Resize", [[1.0, 1.0, 1.5, 0.6]], {}),
        (10, 11, "Pad", [], {"pads": [0, 0, 1, 2] * 2, "mode": "reflect", "value": 0.0}),
        (9, 13, "Slice", [], {"starts": [1, -4], "ends": [9, -1], "axes": [2, 3]}),
        (18, 16, "ReduceMean", [[-1, 1]], {"keepdims": 0, "noop_with_empty_axes": 0}),
        (13, 11, "ReduceSum", [[1]], {}),
        (18, 17, "ReduceMax", [], {}),
        (13, 11, "Squeeze", [], {}),
        (13, 11, "Unsqueeze", [[4, 1]], {}),
        (19, 18, "AveragePool", [], {"kernel_shape": [2, 2], "dilations": [1, 1]}),
        (11, 22, "MaxPool", [], {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}),
        (17, 16, "LayerNormalization", [np.linspace(1, 2, 7), np.linspace(0, 1, 7)], {}),
        (18, 11, "LayerNormalization", [np.full((5, 7), 2.0)], {"axis": 2, "epsilon": 0.5}),
        (23, 13, "RMSNormalization", [np.linspace(1, 2, 7)], {}),
        (18, 11, "Mish", [], {}),
        (14, 11, "HardSwish", [], {}),
        (20, 11, "Gelu", [], {}),
        (15, 11, "CastLike", [1.0], {}),
        (15, 11, "Pow", [2.0], {}),
        (16, 11, "Identity", [], {}),
        (15, 11, "BatchNormalization", [[1.0, 2.0, 3.0]] * 4, {"training_mode": 0}),
        (13, 11, "GatherND", [[[1, 2]]], {"batch_dims": 0}),
        (14, 11, "Reshape", [[-1, 7]], {"allowzero": 1}),
        (19, 11, "Pad", [[0, 0, 1, 2] * 2], {}),
        (19, 11, "Resize", ["", [1.0, 1.0, 2.0, 1.5]], {"mode": "linear", "antialias": 0}),
        (13, 11, "Resize", ["", "", [2, 3, 4, 9]], {}),
        (24, 19, "Cast", [], {"to": 1, "round_mode": "up"}),
    ],
)
def test_the_result_is_kept(old, new, op_type, inputs, given, declared):
    g, model = single(old, op_type, inputs, given, declared)
    converted = convert(model, opset=new)
    assert [(entry.domain, entry.version) for entry in converted.opset_import] == [("", new)]
    assert_close(run(converted, g.feeds), run(model, g.feeds))


@pytest.mark.parametrize("new", [11, 19])
def test_a_nearest_resize_with_scales_of_the_run(new):
    g = Graph(10)
    x = g.input("x", g.noise(*SHAPE), ("n", "c", "h", "w"))
    model = g.model(g.Resize(x, g.input("scales", np.ones(4, np.float32))))
    converted = convert(model, opset=new)
    for scales in [(0.6, 0.75), (1.5, 2.7), (1.7, 0.6), (0.45, 2), (1.1, 0.6), (1.1, 1), (1, 1)]:
        feeds = g.feeds | {"scales": np.float32([1, 1, *scales])}
        np.testing.assert_array_equal(run(converted, feeds), run(model, feeds))


@pytest.mark.parametrize(("old", "new"), [(11, 14), (13, 11)])
@pytest.mark.parametrize("shape", [(0, 3, 5, 7), (2, 0, 5, 7), (2, 3, 5, 0)])
def test_a_softmax_of_nothing(old, new, shape):
    _, model = single(old, "Softmax", [], {"axis": 2})
    assert run(convert(model, opset=new), {"x": np.zeros(shape, np.float32)}).shape == shape


@pytest.mark.parametrize(
    ("op_type", "given"),
    [("Clip", {"max": 0.5}), ("Pad", {"pads": [0, 0, 1, 2] * 2, "value": 1.5})],
)
def test_attributes_become_inputs_of_the_datas_type(op_type, given):
    g, model = single(10, op_type, [], given, dtype=np.float16)
    assert_close(run(convert(model, opset=11), g.feeds), run(model, g.feeds))


@pytest.mark.parametrize(("old", "given"), [(13, {}), (18, {"num_outputs": 2})])
def test_a_split_into_equal_parts(old, given):
    def halves(declared):
        g = Graph(old)
        return g, g.model(g.Split(g.input("x", g.noise(4, 3), declared), outputs=2, **given)[1])

    g, model = halves((4, 3))
    assert_close(run(convert(model, opset=11), g.feeds), g.feeds["x"][2:])
    if given:
        assert_refused(halves(("n", 3))[1], 17, "unequal parts")


def test_shapes_comparisons_and_quantisers_go_down():
    g = Graph(19)
    x, rule = g.input("x", g.noise(*SHAPE), ("n", "c", "h", "w")), (0.25, np.uint8(128))
    steps = g.DequantizeLinear(g.QuantizeLinear(x, *rule), *rule)
    masks = g.GreaterOrEqual(steps, g.Constant(value_float=0.5)), g.LessOrEqual(steps, 0.5)
    sizes = g.Shape(x, start=1, end=-1), g.Shape(x, start=-1), g.Constant(value_ints=[1, 2])
    model = g.model(*(g.Cast(value, to=1) for value in (*masks, *sizes)))
    for pair in zip(run(convert(model, opset=11), g.feeds), run(model, g.feeds), strict=True):
        np.testing.assert_array_equal(*pair)


@pytest.mark.parametrize("opset", [11, 15])
def test_grid_sample_goes_down_as_gathers(opset):
    g, model = single(20, "GridSample", [np.linspace(-2, 2, 48).reshape(2, 3, 4, 2)], {})
    standard = convert(model, target="standard", opset=opset)
    assert_close(run(standard, g.feeds, plugin=False), run(model, g.feeds))


def test_a_split_into_given_parts():
    g = Graph(18)
    model = g.model(g.Split(g.input("x", g.noise(4, 3)), [1, 3], outputs=2)[1])
    assert_close(run(convert(model, opset=11), g.feeds), g.feeds["x"][1:])


WIDE = {"kernel_shape": [2, 2], "strides": [3, 3]}
OLD_COORDINATES = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}


@pytest.mark.parametrize(
    ("old", "new", "op_type", "inputs", "given", "message"),
    [
        (18, 21, "GroupNormalization", [[1.0], [0.5]], {"num_groups": 1}, "scales each group"),
        (21, 19, "GroupNormalization", [[1.0] * 3] * 2, {"num_groups": 1}, "scales each group"),
        (19, 18, "AveragePool", [], WIDE | {"dilations": [2, 1]}, "dilations"),
        (19, 18, "AveragePool", [], WIDE | {"auto_pad": "SAME_LOWER"}, "negative padding"),
        (21, 22, "MaxPool", [], WIDE | {"ceil_mode": 1}, "starts in its padding"),
        (22, 21, "LpPool", [], WIDE | {"ceil_mode": 1}, "starts in its padding"),
        (11, 13, "Resize", [np.zeros(0), [1.0, 1.0, 2.0, 2.0]], OLD_COORDINATES, "dropped"),
        (11, 13, "Softmax", [], {}, "takes opset 14"),
        (18, 17, "ReduceL2", [], {"noop_with_empty_axes": 1}, "noop_with_empty_axes"),
        (14, 13, "Trilu", [], {}, "Trilu 'Trilu0' has no equivalent"),
        (14, 13, "Reshape", [[0, 7]], {"allowzero": 1}, "size of 0"),
        (18, 13, "Resize", ["", [1.0, 1.0, 0.5, 0.5]], {"antialias": 1}, "antialias"),
        (13, 12, "QuantizeLinear", [[1.0, 2.0, 3.0]], {}, "scale for each channel"),
        (12, 11, "Pow", [2], {}, "cannot have int64 as its Y"),
    ],
)
def test_what_would_change_is_refused(old, new, op_type, inputs, given, message):
    assert_refused(single(old, op_type, inputs, given)[1], new, message)


@pytest.mark.parametrize(
    ("old", "op_type"), [(13, "Unsqueeze"), (13, "ReduceSum"), (18, "ReduceMax")]
)
def test_a_default_that_can_be_overridden_does_not_become_an_attribute(old, op_type):
    _, model = single(old, op_type, [[1]], {})
    model.graph.input.append(helper.make_tensor_value_info("constant0", 7, [1]))
    assert_refused(model, old - 1, "'constant0' to be constant")


@pytest.mark.parametrize(
    ("old", "new", "op_type", "inputs", "given"),
    [(13, 11, "Softmax", [], {"axis": 1}), (20, 16, "GridSample", ["x"], {"mode": "nearest"})],
)
def test_a_rank_is_not_assumed(old, new, op_type, inputs, given):
    _, model = single(old, op_type, inputs, given)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert_refused(model, new, "known")


def deformable(g):
    inputs = Convolution(g).inputs("x,offset,weight")
    return g.node("MMCVDeformConv2d", inputs, {"padding": [1, 1]}, "mmcv")


def test_types_are_followed_through_our_nodes():
    g = Graph(12)
    whole = g.Cast(g.Max(g.Cast(deformable(g), to=7), 1), to=1)
    assert_refused(g.model(whole), 11, "Max .* cannot have int64")


def scanned(g, x):
    body = Graph(prefix="body/")
    state, item = (body.input(name, g.noise(7, 9)) for name in ("state", "item"))
    body = body.finish(body.Add(state, item))
    return g.Scan("", g.noise(2, 7, 9), x, body=body, num_scan_inputs=1)


@pytest.mark.parametrize(
    ("old", "finish", "message"),
    [(8, scanned, "batch axis"), (9, lambda g, x: g.Dropout(x, outputs=2)[1], "mask")],
)
def test_a_model_that_cannot_rise_for_its_bodies_stays(old, finish, message):
    g = Graph(old)
    model = g.model(finish(g, deformable(g)))
    assert_refused(model, 11, message)
    with pytest.warns(RuntimeWarning, match="only with the plug-in"):
        converted = dcnops.convert(model)
    assert onnx.helper.make_opsetid("", old) in converted.opset_import
    assert op_types(converted)["DeformableConv"] == 1
    np.testing.assert_array_equal(run(converted, g.feeds), run(model, g.feeds))
