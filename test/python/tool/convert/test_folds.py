import numpy as np
import pytest

from ..building import (
    DOMAIN,
    Graph,
    assert_close,
    assert_computes,
    convert,
    op_types,
    our_nodes,
    run,
    settings,
)
from ..layers import Aggregation, Convolution

ACTIVATIONS = {
    "relu": lambda g, y: g.Relu(y),
    "sigmoid": lambda g, y: g.Sigmoid(y),
    "leaky_relu": lambda g, y: g.LeakyRelu(y, alpha=0.2),
    "leaky_relu default": lambda g, y: g.LeakyRelu(y),
    "clip": lambda g, y: g.Clip(y, -0.5, 1.0),
    "clip above": lambda g, y: g.Clip(y, "", 1.0),
    "swish": lambda g, y: g.Mul(y, g.Sigmoid(y)),
    "swish scaled": lambda g, y: g.Mul(g.Sigmoid(g.Mul(1.7, y)), y),
    "swish node": lambda g, y: g.node("Swish", [y], {"alpha": 0.5}, DOMAIN),
    "hard_swish": lambda g, y: g.HardSwish(y),
    "hard_swish gated": lambda g, y: g.Mul(y, g.HardSigmoid(y)),
    "hard_swish clipped": lambda g, y: g.Mul(y, g.Div(g.Clip(g.Add(y, 3.0), 0.0, 6.0), 6.0)),
    "hard_swish divided": lambda g, y: g.Div(g.Mul(y, g.Clip(g.Add(y, 3.0), 0.0, 6.0)), 6.0),
    "mish": lambda g, y: g.Mish(y),
    "mish spelled out": lambda g, y: g.Mul(y, g.Tanh(g.Softplus(y))),
}


def normalize(g, y):
    return g.BatchNormalization(y, g.noise(6), g.noise(6), g.noise(6), abs(g.noise(6)), epsilon=0.1)


def assert_same_after(model, feeds, remaining):
    converted = convert(model)
    assert op_types(converted) == remaining
    for actual, expected in zip(run(converted, feeds), run(model, feeds), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_normalization_and_activation(name):
    layer = Convolution(g := Graph())
    model = g.model(ACTIVATIONS[name](g, normalize(g, layer.standard())))
    converted = assert_computes(model, g.feeds, run(model, g.feeds))
    assert op_types(converted) == {"DCNv2": 1}
    assert settings(*our_nodes(converted))["activation"] == name.split()[0]


@pytest.mark.parametrize(
    ("after", "remaining"),
    [
        (lambda g, y: g.Add(g.Mul(g.noise(6, 1, 1), y), 2.0), {}),
        (lambda g, y: g.Add(y, g.noise(9)), {"Add": 1}),
        (lambda g, y: g.Add(y, y), {"Add": 1}),
        (lambda g, y: g.Add(y, g.noise(1, 1, 1, 1, 1)), {"Add": 1}),
        (lambda g, y: normalize(g, g.Relu(y)), {"BatchNormalization": 1}),
        (lambda g, y: g.Sigmoid(g.Relu(y)), {"Sigmoid": 1}),
        (lambda g, y: g.Add(y, g.Sigmoid(y)), {"Add": 1, "Sigmoid": 1}),
        (lambda g, y: g.Mul(y, g.Sigmoid(g.Mul(y, g.noise(9)))), {"Mul": 2, "Sigmoid": 1}),
        (lambda g, y: g.Clip(y, 1.0, -1.0), {"Clip": 1}),
    ],
)
def test_only_what_is_equivalent_folds(after, remaining):
    layer = Convolution(g := Graph())
    assert_same_after(g.model(after(g, layer.standard())), g.feeds, {"DCNv2": 1, **remaining})


def test_values_that_something_else_reads_stay():
    layer = Convolution(g := Graph())
    model = g.model(y := layer.standard(), normalize(g, y))
    assert_same_after(model, g.feeds, {"DCNv2": 1, "BatchNormalization": 1})

    layer = Convolution(g := Graph())
    model = g.model(gate := g.Sigmoid(y := layer.standard()), g.Mul(y, gate))
    assert_same_after(model, g.feeds, {"DCNv2": 1, "Sigmoid": 1, "Mul": 1})


def test_shared_weights_are_not_overwritten():
    layer = Convolution(g := Graph())
    x, weight, offset = layer.inputs("x,weight,offset")
    inputs = (x, g.constant(weight), offset)
    model = g.model(normalize(g, layer.standard(*inputs)), layer.standard(*inputs))
    assert_same_after(model, g.feeds, {"DeformableConv": 2})


def test_weights_that_a_caller_may_replace_stay():
    layer = Convolution(g := Graph())
    model = g.model(normalize(g, layer.standard()))
    model.graph.input.append(model.graph.input[0])
    model.graph.input[-1].name = "constant0"
    model.graph.input[-1].type.tensor_type.ClearField("shape")
    feeds = {**g.feeds, "constant0": g.noise(6, 12, 3, 3)}
    assert_same_after(model, feeds, {"DCNv2": 1, "BatchNormalization": 1})


def test_a_factor_that_follows_the_input_size_stays():
    layer = Convolution(g := Graph())
    x = g.input("x", layer.arrays["x"], ["n", 12, "h", "w"])
    y = layer.standard(x, layer.arrays["weight"], g.Conv(x, g.noise(18, 12, 1, 1)))
    odd = g.Cast(g.Mod(g.Gather(g.Shape(x), 2), 2), to=1)
    model = g.model(g.Mul(y, g.Add(odd, 1.0)))
    assert_close(run(convert(model), g.feeds), run(model, g.feeds))


def test_float16_weights_that_would_overflow_stay():
    layer = Convolution(g := Graph(dtype=np.float16))
    layer.arrays["weight"] *= 100
    assert op_types(convert(g.model(g.Mul(layer.standard(), 6e4)))) == {"DCNv2": 1, "Mul": 1}


def thirds(g, both):
    first, second, logits = g.Split(both, [9, 9, 9], axis=1, outputs=3)
    return g.Concat(first, second, axis=1), logits


def swapped_thirds(g, both):
    first, second, logits = g.Split(both, [9, 9, 9], axis=1, outputs=3)
    return g.Concat(second, first, axis=1), logits


def block(g, cut):
    """A YOLO block: the offset's convolution, a stride-2 layer, normalization and SiLU."""
    layer = Convolution(g, strides=(2, 2))
    x = g.input("x", layer.arrays["x"], ["n", 12, "h", "w"])
    offset, logits = cut(
        g, g.Conv(x, g.noise(27, 12, 3, 3, scale=0.2), strides=[2, 2], pads=[1] * 4)
    )
    mask = g.Sigmoid(logits)
    y = normalize(g, layer.standard(x, layer.arrays["weight"], offset, "", mask))
    return g.Mul(y, g.Sigmoid(y)), offset, mask


@pytest.mark.parametrize(
    "cut",
    [
        thirds,
        lambda g, both: g.Split(both, [18, 9], axis=-3, outputs=2),
        lambda g, both: (g.Slice(both, [0], [18], [1]), g.Slice(both, [-9], [2**62], [1], [1])),
    ],
)
def test_the_mask_prologue_folds(cut):
    model = (g := Graph()).model(block(g, cut)[0])
    feeds = {"x": g.noise(3, 12, 10, 5)}
    converted = assert_computes(model, feeds, run(model, feeds))
    assert op_types(converted) == {"DCNv2Module": 1}


@pytest.mark.parametrize(
    ("cut", "exposed", "remaining"),
    [
        (swapped_thirds, 0, {"Split": 1, "Concat": 1}),
        (lambda g, both: g.Split(both, [9, 18], axis=1, outputs=2)[::-1], 0, {"Split": 1}),
        (thirds, 1, {"Split": 1, "Concat": 1}),
        (thirds, 2, {"Split": 1, "Concat": 1, "Sigmoid": 1}),
    ],
)
def test_another_prologue_stays(cut, exposed, remaining):
    values = block(g := Graph(), cut)
    model = g.model(*dict.fromkeys([values[0], values[exposed]]))
    assert_same_after(model, g.feeds, {"Conv": 1, "DCNv2": 1, **remaining})


def test_softmax_and_activation_fold_into_dcnv3():
    layer = Aggregation(g := Graph(16))
    model = g.model(g.Relu(layer.as_grid_sample(softmax=True)))
    assert op_types(assert_computes(model, g.feeds, run(model, g.feeds))) == {"DCNv3": 1}


def test_softmax_over_all_groups_stays():
    layer = Aggregation(g := Graph(16))
    x, offset, mask = layer.inputs()
    y = g.node("TRTDCNv3", [x, offset, g.Softmax(mask)], layer.attributes(), "mmdeploy")
    assert_same_after(g.model(y), g.feeds, {"DCNv3": 1, "Softmax": 1})


def test_transposes_become_the_layout():
    layer = Convolution(g := Graph())
    x, offset = (
        g.Transpose(
            g.input(role, layer.arrays[role].transpose(0, 2, 3, 1).copy()), perm=[0, 3, 1, 2]
        )
        for role in ("x", "offset")
    )
    y = g.Transpose(layer.standard(x, layer.arrays["weight"], offset), perm=[0, 2, 3, 1])
    model = g.model(g.Add(y, g.noise(6)))
    assert op_types(assert_computes(model, g.feeds, run(model, g.feeds))) == {"DeformableConv": 1}


def test_a_factor_that_float16_weights_cannot_hold_stays():
    layer = Convolution(g := Graph(dtype=np.float16))
    assert op_types(convert(g.model(g.Mul(layer.standard(), 1e-5))))["Mul"] == 1
