"""The offset convolution goes into its layer's node, wherever that keeps the answer."""

import dcnops
import onnxruntime
import pytest

from ..building import (
    Graph,
    assert_close,
    assert_computes,
    convert,
    op_types,
    our_nodes,
    run,
    settings,
)

MASKS = {
    "none": lambda g, head: [head(18)],
    "split": lambda g, head: _split(g, head(27)),
    "apart": lambda g, head: [head(18), g.Sigmoid(head(9))],
    "doubled": lambda g, head: [head(18), g.Mul(g.Sigmoid(head(9)), 2.0)],
    "bare": lambda g, head: [head(18), head(9)],
}


def _split(g, both):
    offset, logits = g.Split(both, [18, 9], axis=1, outputs=2)
    return [offset, g.Sigmoid(logits)]


def layer(g, mask="split", source=lambda g, x: x, own=None, **theirs):
    """`own` changes both windows, and `theirs` only that of the offsets."""
    x, window = g.input("x", g.noise(2, 6, 13, 9), ("n", 6, "h", "w")), {"pads": [1] * 4}
    window |= own or {}

    def head(channels):
        weight = g.noise(channels, 6 // theirs.get("group", 1), 3, 3, scale=0.2)
        given = {name: value for name, value in (window | theirs).items() if value}
        return g.Conv(source(g, x), weight, *[g.noise(channels)] * (channels > 9), **given)

    offset, *rest = MASKS[mask](g, head)
    return g.DeformConv(x, g.noise(4, 6, 3, 3), offset, g.noise(4), *rest, **window)


@pytest.mark.parametrize(
    "options",
    [
        *({"mask": mask} for mask in ("none", "split", "apart", "doubled")),
        {"own": {"strides": [2, 2], "pads": [0, 1, 2, 1]}},
        {"pads": None, "auto_pad": "SAME_UPPER"},
    ],
    ids=str,
)
def test_a_module_is_one_node(options):
    g = Graph()
    model = g.model(g.Relu(layer(g, **options)))
    expected = run(model, g.feeds, plugin=False)
    converted = assert_computes(model, g.feeds, expected)
    is_v1 = options.get("mask") == "none"
    assert op_types(converted) == {"DeformableConvModule" if is_v1 else "DCNv2Module": 1}
    assert_close(run(converted, g.feeds, plugin=False), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"mask": "bare"},
        {"source": lambda g, x: g.Relu(x)},
        {"pads": [2, 0, 0, 2]},
        {"group": 3},
        {"pads": [2] * 4, "dilations": [2, 2]},
        {"own": {"pads": [2] * 4, "dilations": [2, 2]}},
        {"own": {"strides": [2, 2]}, "pads": None, "auto_pad": "SAME_UPPER"},
    ],
)
def test_another_convolution_stays(options):
    g = Graph()
    model = g.model(layer(g, **options))
    converted = convert(model)
    assert op_types(converted)["Conv"] == op_types(model)["Conv"]
    assert_close(run(converted, g.feeds), run(model, g.feeds, plugin=False))


@pytest.mark.parametrize("opset", [11, 16, 19])
def test_modules_of_two_windows_get_a_form_each(opset):
    g = Graph(opset)
    x = g.input("x", g.noise(2, 4, 9, 7), ("n", 4, "h", "w"))
    for size, bias in ((3, []), (1, [g.noise(4)])):
        offset = g.Conv(x, g.noise(2 * size**2, 4, size, size, scale=0.3), pads=[size // 2] * 4)
        inputs = [x, offset, g.noise(4, 4, size, size, scale=0.3), *bias]
        x = g.node("MMCVDeformConv2d", inputs, {"padding": size // 2}, "mmcv")
    converted = convert(model := g.model(x))
    assert op_types(converted) == {"DeformableConvModule": 2}
    assert_close(run(converted, g.feeds, plugin=False), run(model, g.feeds))


@pytest.mark.parametrize("op_type", ["Conv", "Sigmoid", "Mul"])
def test_what_is_read_elsewhere_stays(op_type):
    y = layer(g := Graph(), "doubled")
    read = next(node.output[0] for node in g.proto.node if node.op_type == op_type)
    assert op_types(convert(g.model(y, read)))["Conv"] == 2


def test_precision_names_and_points():
    g = Graph()
    model = g.model(layer(g))
    name = model.graph.node[-1].name
    narrow = convert(model, precision="bits8")
    assert settings(*our_nodes(narrow))["precision"] == "bits8"
    assert dcnops.verify(model, narrow).passed
    assert convert(narrow, keep_full=[name]) == convert(model)

    found = dcnops.inspect(model, inputs=g.feeds)
    assert (found.sites[0].becomes, found.sites[0].folded[-1]) == ("DCNv2Module", "Conv")
    model.graph.output.add(name=model.graph.node[0].output[0])
    offsets = run(model, g.feeds, plugin=False)[1][:, :18]
    (sampling,) = found.sampling
    assert (sampling.name, sampling.largest_offset) == (name, pytest.approx(offsets.max(), 1e-4))


@pytest.mark.parametrize("is_converted", [False, True])
def test_the_options_may_supply_the_offset_weights(is_converted):
    g = Graph()
    model = g.model(layer(g))
    name, array = model.graph.node[0].input[1], g.noise(27, 6, 3, 3, scale=0.2)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    value = onnxruntime.OrtValue.ortvalue_from_numpy(array)
    options.add_initializer(name, value)
    source = convert(model) if is_converted else model
    assert not is_converted or name in our_nodes(source)[0].input
    ours = dcnops.InferenceSession(source.SerializeToString(), options)
    stock = onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert_close(ours.run(None, g.feeds)[0], stock.run(None, g.feeds)[0])
