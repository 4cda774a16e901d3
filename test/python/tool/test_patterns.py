from pathlib import Path

import dcnops
import numpy as np
import onnx
import pytest
from dcnops.patterns import gather_web

from .building import Graph, assert_close, convert, op_types, our_nodes, run, settings
from .layers import Aggregation, Attention, Convolution, changing

EXPORTS = Path(__file__).parent / "exports"
GOLDEN = Path(__file__).parents[2] / "golden"


def assert_left_alone(model, reason):
    with pytest.warns(UserWarning, match=f"left as it is: .*{reason}"):
        assert dcnops.convert(model) == model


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


@pytest.mark.parametrize("few_channels", [False, True])
@pytest.mark.parametrize(
    "tamper",
    [
        changing("base", nudged),
        changing("one", lambda one: 1.01),
        changing("fill", lambda zero: 0.1),
        changing("last", lambda last: last - 1),
        changing("order", lambda order: [0, 1, 4, 3, 5, 2]),
    ],
)
def test_gathers_with_a_changed_constant_stay(tamper, few_channels, monkeypatch):
    if few_channels:
        monkeypatch.setattr(gather_web, "MAX_FULL_CHECK", 0)
    layer = Convolution(g := Graph(12))
    assert_left_alone(g.model(layer.as_gathers(tamper=tamper)), "result differs")


@pytest.mark.parametrize("by_elements", [False, True])
@pytest.mark.parametrize("geometry", [{}, {"group": 2, "offset_group": 3, "channels": 54}])
def test_large_gathers_are_checked_on_few_channels(geometry, by_elements, monkeypatch):
    seen, run_session = [], dcnops.running.run
    monkeypatch.setattr(gather_web, "MAX_FULL_CHECK", 0)
    monkeypatch.setattr(dcnops.running, "run", lambda s, f: seen.append(f) or run_session(s, f))
    layer = Convolution(g := Graph(12), **geometry)
    converted = convert(g.model(layer.as_gathers(by_elements=by_elements)))
    assert_close(run(converted, g.feeds), layer.expected())
    assert op_types(converted) == {"DCNv2": 1}
    assert seen and all(feeds["x"].shape[1] < layer.channels for feeds in seen)


def test_a_clip_that_random_input_would_not_reach_still_counts():
    layer = Convolution(g := Graph(12))
    output = layer.as_gathers(tamper=changing("image", lambda v: g.Clip(v, -100.0, 100.0)))
    assert_left_alone(g.model(output), "does not sample a padded map")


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
    "tamper",
    [
        changing("base", nudged),
        changing("sampling", lambda _: {"align_corners": 1}),
        changing("sampling", lambda _: {"mode": "nearest"}),
        changing("sampling", lambda _: {"padding_mode": "reflection"}),
    ],
)
def test_dcnv3_look_alike_stays(tamper):
    layer = Aggregation(g := Graph(16))
    assert_left_alone(g.model(layer.as_grid_sample(tamper=tamper)), "result differs")


def test_samples_that_something_else_reads_stay():
    layer = Aggregation(g := Graph(16))
    assert_left_alone(g.model(layer.as_grid_sample(), g.Relu(layer.samples)), "something else")
    layer = Convolution(g := Graph(12))
    assert_left_alone(g.model(layer.as_gathers(), layer.blend), "something else")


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
    "tamper",
    [
        changing("one", lambda one: 0.99),
        changing("level", lambda level: 2 - level),
        changing("sampling", lambda _: {"mode": "nearest"}),
    ],
)
def test_attention_look_alike_stays(tamper):
    layer = Attention(g := Graph(16))
    assert_left_alone(g.model(layer.as_grid_sample(tamper)), "result differs")


@pytest.mark.parametrize("kind", [Convolution, Aggregation, Attention])
def test_float16(kind):
    layer = kind(g := Graph(16, np.float16))
    output = layer.as_gathers() if kind is Convolution else layer.as_grid_sample()
    converted = convert(g.model(output))
    assert len(converted.graph.node) == len(our_nodes(converted)) == 1
    assert_close(run(converted, g.feeds), layer.expected())


def test_a_plain_warp_is_no_site():
    g = Graph()
    model = g.model(g.GridSample(g.input("x", g.noise(1, 2, 3, 4)), g.noise(1, 3, 4, 2)))
    assert dcnops.inspect(model).sites == []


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
    assert_left_alone(model, "--input-shape")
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
