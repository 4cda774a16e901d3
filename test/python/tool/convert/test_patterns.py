from pathlib import Path

import dcnops
import numpy as np
import onnx
import pytest

from ..building import (
    Graph,
    assert_close,
    assert_computes,
    assert_not_fused,
    convert,
    op_types,
    our_nodes,
    run,
    settings,
)
from ..layers import Aggregation, Attention, Convolution, changing

EXPORTS = Path(__file__).parents[1] / "exports"
GOLDEN = Path(__file__).parents[3] / "golden"


def nudged(array):
    """One entry, in the middle, moved by half a pixel or so."""
    array = array.copy()
    array.flat[array.size // 2 + 3] += 0.5 if array.max() > 2 else 0.05
    return array


GATHER_GEOMETRIES = [
    {"kernel": (7, 7), "pads": (3, 3, 3, 3), "extent": (16, 16), "batch": 1, "channels": 8},
    {"kernel": (1, 1), "pads": (0, 0, 0, 0)},
    {"kernel": (3, 2), "strides": (2, 1), "pads": (2, 0, 2, 0), "dilations": (1, 3)},
    {"group": 2, "offset_group": 3},
    {"extent": (3, 9), "pads": (0, 1, 0, 1)},
]


@pytest.mark.parametrize("geometry", GATHER_GEOMETRIES)
@pytest.mark.parametrize("plain", [False, True], ids=["masked-nd", "plain-elements"])
def test_gathers_become_one_node(geometry, plain):
    layer = Convolution(g := Graph(12), **geometry)
    converted = convert(g.model(layer.as_gathers(masked=not plain, by_elements=plain)))
    assert op_types(converted) == {"DeformableConv" if plain else "DCNv2": 1}
    assert len(converted.graph.initializer) == 2
    assert_close(run(converted, g.feeds), layer.expected(mask=None) if plain else layer.expected())


@pytest.mark.parametrize(
    "tamper",
    [
        changing("one", lambda one: 1.01),
        changing("last", lambda last: last - 1),
    ],
)
def test_gathers_with_a_changed_constant_stay(tamper):
    layer = Convolution(g := Graph(12))
    assert_not_fused(
        g.model(layer.as_gathers(tamper=tamper)), "points are elsewhere|samples differ|window"
    )


def test_gathers_with_one_point_moved_keep_it_there():
    layer = Convolution(g := Graph(12))
    model = g.model(layer.as_gathers(tamper=changing("base", nudged)))
    converted = convert(model)
    assert op_types(converted)["DCNv2"] == 1
    assert_close(run(converted, g.feeds), run(model, g.feeds))


@pytest.mark.parametrize("by_elements", [False, True])
def test_grouped_gathers(by_elements):
    layer = Convolution(g := Graph(12), group=2, offset_group=3, channels=54)
    converted = convert(g.model(layer.as_gathers(by_elements=by_elements)))
    assert_close(run(converted, g.feeds), layer.expected())
    assert op_types(converted) == {"DCNv2": 1}


@pytest.mark.parametrize(
    ("name", "change", "kept"),
    [
        ("image", lambda g: lambda image: g.Clip(image, -100.0, 100.0), "Clip"),
        ("fill", lambda g: lambda zero: 0.1, "Pad"),
    ],
)
def test_what_comes_before_the_sampling_stays(name, change, kept):
    """Random input would never reach that Clip."""
    layer = Convolution(g := Graph(12))
    layer.arrays["x"] *= 100
    model = g.model(layer.as_gathers(tamper=changing(name, change(g))))
    converted = convert(model)
    assert op_types(converted)[kept] == len(our_nodes(converted)) == 1
    assert_close(run(converted, g.feeds), run(model, g.feeds))


def test_gathers_become_a_standard_node():
    layer = Convolution(g := Graph(12))
    converted = convert(g.model(layer.as_gathers()), target="standard")
    assert op_types(converted) == {"DeformConv": 1, "Add": 1}
    assert_close(run(converted, g.feeds, plugin=False), layer.expected())


@pytest.mark.parametrize(
    "geometry",
    [
        {},
        {"scale": 2.0, "dynamic_batch": True},
        {"scale": 0.5, "remove_center": True, "batch": 1, "group": 1},
        {"kernel": (5, 3), "stride": (2, 1), "pad": (2, 0), "dilation": (1, 2), "scale": 1.5},
        {"kernel": (1, 1), "pad": (0, 0)},
    ],
)
def test_dcnv3_becomes_one_node(geometry):
    layer = Aggregation(g := Graph(16), **geometry)
    converted = convert(g.model(layer.as_grid_sample()))
    assert op_types(converted) == {"DCNv3": 1}
    assert_close(run(converted, g.feeds), layer.expected())


@pytest.mark.parametrize(
    ("tamper", "reason"),
    [
        (changing("base", nudged), "points are elsewhere"),
        (changing("sampling", lambda _: {"align_corners": 1}), "regular window"),
        (changing("sampling", lambda _: {"mode": "nearest"}), "nearest"),
        (changing("sampling", lambda _: {"padding_mode": "reflection"}), "reflection"),
    ],
)
def test_dcnv3_look_alike_stays(tamper, reason):
    layer = Aggregation(g := Graph(16))
    assert_not_fused(g.model(layer.as_grid_sample(tamper=tamper)), reason)


def test_samples_that_something_else_reads_stay():
    layer = Aggregation(g := Graph(16))
    assert_not_fused(g.model(layer.as_grid_sample(), g.Relu(layer.samples)), "something else")
    layer = Convolution(g := Graph(12))
    assert_not_fused(g.model(layer.as_gathers(), layer.blend), "something else")


@pytest.mark.parametrize("geometry", [{}, {"levels": ((4, 5),)}, {"queries": 2, "batch": 1}])
def test_attention_becomes_one_node(geometry):
    layer = Attention(g := Graph(16), **geometry)
    converted = convert(g.model(layer.as_grid_sample()))
    assert op_types(converted) == {"DeformableAttention": 1}
    assert_close(run(converted, g.feeds), layer.expected())


def test_attention_keeps_a_clamped_border():
    clamped = changing("sampling", lambda _: {"padding_mode": "border"})
    model = (g := Graph(16)).model(Attention(g).as_grid_sample(clamped))
    converted = convert(model)
    assert settings(*our_nodes(converted)) == {"border": "clamp"}
    assert_close(run(converted, g.feeds), run(model, g.feeds))


@pytest.mark.parametrize(
    ("tamper", "reason"),
    [
        (changing("one", lambda one: 0.99), "its grid is not"),
        (changing("sampling", lambda _: {"align_corners": 1}), "its grid is not"),
        (changing("sampling", lambda _: {"mode": "nearest"}), "nearest"),
    ],
)
def test_attention_look_alike_stays(tamper, reason):
    layer = Attention(g := Graph(16))
    assert_not_fused(g.model(layer.as_grid_sample(tamper)), reason)


@pytest.mark.parametrize("kind", [Convolution, Aggregation, Attention])
def test_float16(kind):
    layer = kind(g := Graph(16, np.float16))
    output = layer.as_gathers() if kind is Convolution else layer.as_grid_sample()
    converted = convert(g.model(output))
    assert len(converted.graph.node) == len(our_nodes(converted)) == 1
    assert_close(run(converted, g.feeds), layer.expected())


@pytest.mark.parametrize("name", ["rtdetr_dynamo", "rtdetr_torchscript", "dfine_torchscript"])
def test_exported_attention_stays_dynamic(name):
    model = onnx.load(EXPORTS / f"{name}.onnx")
    converted = convert(model)
    assert settings(*our_nodes(converted))["softmax"] == 1
    assert not {"GridSample", "Softmax", "ReduceSum"} & set(op_types(converted))
    assert op_types(converted)["Transpose"] == 1  # the one that makes the tokens
    for shape in ((1, 32, 8, 12), (4, 32, 21, 10)):
        feeds = {"x": Graph().noise(*shape)}
        assert_close(run(converted, feeds), run(model, feeds))


@pytest.mark.parametrize("name", ["dcnv3_dynamo", "dcnv3_torchscript"])
def test_export_that_holds_one_size_needs_that_size(name):
    model = onnx.load(EXPORTS / f"{name}.onnx")
    assert_not_fused(model, "--input-shape")
    converted = convert(model, input_shapes={"x": (None, 32, 16, 24)})
    assert settings(*our_nodes(converted))["softmax"] == 1
    assert not {"GridSample", "Pad", "Tile"} & set(op_types(converted))
    feeds = {"x": Graph().noise(5, 32, 16, 24)}
    assert_close(run(converted, feeds), run(model, feeds))


@pytest.mark.parametrize("name", ["gridsample", "trtdcnv3"])
def test_internimage(name):
    converted = dcnops.convert(GOLDEN / f"internimage_{name}.onnx")
    assert [node.op_type for node in our_nodes(converted)] == ["DCNv3"] * 2
    assert not {"GridSample", "Softmax"} & set(op_types(converted))
    saved = np.load(GOLDEN / "internimage_io.npz")
    assert np.abs(run(converted, {"image": saved["image"]}) - saved["logits"]).max() < 1e-5


def test_layers_that_are_added_up_stay_apart():
    g = Graph(16)
    declare = g.input
    g.input = lambda name, *given: name if name in g.feeds else declare(name, *given)
    model = g.model(g.Sum(*(Attention(g).as_grid_sample() for _ in range(3))))
    converted = convert(model)
    assert op_types(converted) == {"DeformableAttention": 3, "Sum": 1}
    assert_close(run(converted, g.feeds), run(model, g.feeds))


def test_a_model_that_needs_many_tokens_is_tried_at_a_larger_size():
    """As D-FINE, whose queries are the best 300 tokens."""
    g = Graph(17)
    image = g.input("image", g.noise(1, 8, 320, 352), [1, 8, "h", "w"])
    level = g.AveragePool(image, kernel_shape=[16, 16], strides=[16, 16])
    best, _ = g.TopK(g.Reshape(level, [1, 8, -1]), [300], outputs=2)
    locations = g.Sigmoid(g.Reshape(g.Transpose(best, perm=[0, 2, 1]), [1, 300, 4, 2]))
    samples = g.GridSample(level, g.Sub(g.Mul(locations, 2.0), 1.0))
    weights = g.input("weights", g.noise(1, 1, 300, 4))
    model = g.model(g.ReduceSum(g.Mul(samples, weights), [3], keepdims=0))
    converted = assert_computes(model, g.feeds, run(model, g.feeds))
    assert [node.op_type for node in our_nodes(converted)] == ["DeformableAttention"]


def test_gathers_that_are_never_summed_are_reported():
    layer = Convolution(g := Graph(12))
    model = g.model(layer.as_gathers())
    next(node for node in model.graph.node if node.op_type == "Sum").op_type = "Max"
    assert_not_fused(model, "its gathers are not weighted and summed")


def interpolated(g, table, positions):
    """Linearly, along the last axis of [1, 4, length]."""
    floor = g.Floor(positions)
    index = g.Expand(g.Cast(floor, to=7), [1, 4, 1])
    near, far = (g.GatherElements(table, at, axis=2) for at in (index, g.Add(index, 1)))
    share = g.Sub(positions, floor)
    return g.Add(g.Mul(near, g.Sub(1.0, share)), g.Mul(far, share))


@pytest.mark.parametrize("ending", ["layer", "irregular", "nothing"])
def test_two_gathers_in_one_dimension(ending):
    g = Graph()
    x, offset = g.input("x", g.noise(1, 4, 11)), g.input("offset", g.noise(1, 3, 11, scale=2))
    taps = np.array([[0], [1], [2.5 if ending == "irregular" else 2]])
    positions = g.Transpose(g.Add(offset, taps + np.arange(11.0)), perm=[0, 2, 1])
    positions = g.Clip(g.Reshape(positions, [1, 1, -1]), 0.0, 12.0)
    y = interpolated(g, g.Pad(x, [0, 0, 1, 0, 0, 2]), positions)
    model = g.model(y if ending == "nothing" else g.Conv(y, g.noise(5, 4, 3), strides=[3]))
    if ending != "nothing":
        converted = assert_computes(model, g.feeds, run(model, g.feeds))
        assert [node.op_type for node in our_nodes(converted)] == ["DeformableConv"]
    else:
        assert not dcnops.inspect(model).sites


def test_weights_that_are_quantised_after_a_change_of_shape():
    """They keep the values that the graph gives them."""
    g = Graph()
    x = g.input("x", g.noise(1, 2, 1, 5), ["n", 2, 1, 5])
    offset = g.input("offset", g.noise(1, 3, 5, 2), ["n", 3, 5, 2])
    starts = np.stack([np.arange(5) + np.arange(3)[:, None] - 0.5, np.full((3, 5), 0.5)], -1)
    samples = g.GridSample(x, g.Sub(g.Div(g.Add(offset, starts), [2.5, 0.5]), 1.0))
    weights = g.Expand(g.noise(4, 6), g.Concat(g.Shape(x, end=1), [1, 1], axis=0))
    weights = g.DequantizeLinear(g.QuantizeLinear(weights, 0.1, np.int8(0)), 0.1, np.int8(0))
    model = g.model(g.MatMul(weights, g.Reshape(samples, [0, 6, 5])))
    assert op_types(assert_computes(model, g.feeds, run(model, g.feeds)))["DeformableConv"] == 1
