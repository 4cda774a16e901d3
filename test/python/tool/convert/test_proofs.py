"""A layer gets the quickest form that holds at every size, and opening a model stays cheap."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import dcnops
import numpy as np
import pytest
from dcnops._convert import patterns, pipeline
from dcnops._convert.analysis.budget import Budget
from onnx import TensorProto, helper

from ..building import Graph, assert_close, assert_not_fused, op_types, our_nodes, run
from ..layers import Aggregation, Convolution, changing

pytestmark = pytest.mark.filterwarnings("ignore:.*only its sampling")


def sizes(g, x, *axes):
    return g.Gather(g.Shape(x), list(axes))


def real(g, x, *axes):
    return g.Cast(sizes(g, x, *axes), to=1)


def convolution(
    g, x, gain=None, dilation=1.0, limit=None, edge=None, narrow=None, channels=4, **sampling
):
    """3x3, as one GridSample and a 1x1 Conv."""
    offset = g.Conv(x, g.noise(18, channels, 3, 3, scale=0.3), pads=[1] * 4)
    batch, extent = sizes(g, x, 0), sizes(g, offset, 2, 3)
    pairs = g.Reshape(
        g.Mul(offset, gain) if gain else offset, g.Concat(batch, [9, 2], extent, axis=0)
    )
    sides = []
    for axis, taps in enumerate(np.indices((3, 3)).reshape(2, 9, 1, 1)):
        line = g.Cast(g.Range(0, g.Squeeze(sizes(g, offset, 2 + axis)), 1), to=1)
        start = g.Add(g.Reshape(line, [1, -1] if axis else [-1, 1]), (taps - 1.0) * dilation + 0.5)
        pixel = g.Add(g.Gather(pairs, axis, axis=2), start)
        pixel = g.Min(pixel, g.Add(edge(g, real(g, x, 2 + axis)), 0.5)) if edge else pixel
        sides.append(g.Unsqueeze(g.Sub(g.Mul(pixel, g.Div(2.0, real(g, x, 2 + axis))), 1.0), [4]))
    grid = g.Reshape(g.Concat(*sides[::-1], axis=4), g.Concat(batch, [9, -1, 2], axis=0))
    grid = g.Cast(g.Cast(grid, to=narrow), to=1) if narrow else grid
    samples = g.GridSample(x, g.Clip(grid, -limit, limit) if limit else grid, **sampling)
    columns = g.Reshape(samples, g.Concat(batch, [9 * channels], extent, axis=0))
    return g.Conv(columns, g.noise(6, 9 * channels, 1, 1))


def attention(g, features, normaliser, axes=("n", "q")):
    """Of one level and one head, with dynamic queries."""
    offsets = g.input("offsets", g.noise(1, 5, 4, 2), [*axes, 4, 2])
    reference = g.input(
        "reference", g.noise(1, 5, 1, 2, scale=0.3) + np.float32(0.5), [*axes, 1, 2]
    )
    weights = g.input("weights", g.noise(1, 5, 4), [*axes, 4])
    grid = g.Sub(g.Mul(g.Add(reference, g.Div(offsets, normaliser)), 2.0), 1.0)
    return g.ReduceSum(
        g.Mul(g.GridSample(features, grid), g.Unsqueeze(weights, [1])), [-1], keepdims=0
    )


def image(g, channels=4):
    return g.input("x", g.noise(1, channels, 5, 5), ["n", channels, "h", "w"])


def becomes(g, y, extents=((33, 47), (1, 9), (300, 6))):
    """The sites, once the result is known to be right at these sizes."""
    model = g.model(y)
    converted = dcnops.convert(model)
    for extent in extents:
        feeds = g.feeds | {"x": g.noise(1, 4, *extent)}
        assert_close(run(converted, feeds), run(model, feeds, plugin=False), 3e-4)
    return dcnops.inspect(model).sites


def padded(g, x):
    return g.Pad(x, g.Concat([0] * 6, g.Mod(g.Neg(sizes(g, x, 2, 3)), [8]), axis=0))


@pytest.mark.parametrize(
    "layer",
    [
        lambda g, x: convolution(g, padded(g, x)),
        lambda g, x: convolution(g, g.Slice(x, [0], [290], [2])),
        lambda g, x: convolution(g, x, gain=g.Max(1.0, g.Div(real(g, x, 2), 256.0))),
        lambda g, x: convolution(g, x, gain=g.Div(real(g, x, 3), 256.0)),
        lambda g, x: g.Squeeze(convolution(g, x)),
        lambda g, x: convolution(g, x, limit=1.0, padding_mode="border"),
    ],
    ids=["pad", "crop", "capped gain", "gain", "squeeze", "clip that is the border"],
)
def test_what_depends_on_the_size_stays_beside_the_node(layer):
    g = Graph(17)
    (site,) = becomes(g, layer(g, image(g)))
    assert site.becomes in ("DeformableConv", "DeformableConvModule")


@pytest.mark.parametrize(
    "flaw",
    [
        {"dilation": 1.01},
        {"limit": 40.0},
        {"limit": 0.99, "padding_mode": "border"},
        {"narrow": TensorProto.BFLOAT16},
        {"edge": lambda g, side: g.Mul(g.Floor(g.Div(side, 8.0)), 8.0)},
        {"edge": lambda g, side: g.Min(side, 200.0), "padding_mode": "border"},
    ],
)
@pytest.mark.parametrize("shape", [(1, 4, 33, 260), ("n", 4, "h", "w")])
def test_a_near_miss_keeps_its_answer(flaw, shape):
    g = Graph(17)
    y = convolution(g, g.input("x", g.noise(1, 4, 33, 260), shape), **flaw)
    assert becomes(g, y, [(33, 260)])


def test_a_weighted_window_that_is_a_little_off_steps_down_to_its_sampling():
    g = Graph(16)
    nudge = changing(
        "base", lambda base: base + 0.001 * (np.arange(base.size).reshape(base.shape) == 99)
    )
    (site,) = dcnops.inspect(g.model(Aggregation(g).as_grid_sample(tamper=nudge))).sites
    assert site.becomes == "Sample" and "its points are elsewhere" in site.shortfall


def test_levels_whose_axes_have_the_same_names_may_differ():
    g = Graph(17)
    maps = [g.input(name, g.noise(1, 4, 8, 12), [1, 4, "h", "w"]) for name in ("x", "coarse")]
    grids = g.Split(g.input("grid", g.noise(1, 5, 4, 2)), [2, 2], axis=2, outputs=2)
    samples = g.Concat(*map(g.GridSample, maps, grids), axis=3)
    y = g.ReduceSum(g.Mul(samples, g.input("weights", g.noise(1, 1, 5, 4))), [3])
    assert [site.becomes for site in becomes(g, y, [(12, 8), (3, 5)])] == ["DeformableAttention"]


@pytest.mark.parametrize(
    "level",
    [
        lambda g, x: g.Resize(x, "", [1.0, 1.0, 0.7, 0.7]),
        lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], strides=[3, 3], pads=[2] * 4, ceil_mode=1),
        lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 2], auto_pad="SAME_UPPER"),
    ],
)
def test_a_size_that_onnx_infers_wrongly_is_not_built_in(level):
    g = Graph(17)
    features = level(g, g.input("x", g.noise(1, 4, 10, 20)))
    assert becomes(g, attention(g, features, [9.0, 9.0], axes=(1, 5)), [(10, 20)])


def test_a_declared_size_that_depends_on_the_data_is_not_built_in():
    g = Graph(17)
    rows = g.Slice(g.input("x", g.noise(1, 4, 9, 9)), [0], g.input("end", np.array([3])), [2])
    g.proto.value_info.append(helper.make_tensor_value_info(rows, 1, [1, 4, 5, 9]))
    assert becomes(g, attention(g, rows, [9.0, 9.0], axes=(1, 5)), [(9, 9)])


@pytest.mark.parametrize("own_size", [True, False])
def test_offsets_are_folded_only_over_the_size_of_their_level(own_size):
    g = Graph(17)
    level = g.Conv(x := image(g), g.noise(4, 4, 3, 3), strides=[4, 4], pads=[1] * 4)
    normaliser = real(g, level, 3, 2) if own_size else g.Div(real(g, x, 3, 2), 4.0)
    (site,) = becomes(g, attention(g, level, normaliser))
    assert site.becomes == "DeformableAttention" + "FromOffsets" * own_size
    assert bool(site.shortfall) != own_size


def test_a_level_that_is_as_wide_at_both_sample_sizes():
    g = Graph(17)
    level = g.Conv(image(g), g.noise(4, 4, 1, 1), strides=[128, 128])
    (site,) = becomes(g, attention(g, level, real(g, level, 3, 2)), [(5, 700), (400, 100)])
    assert site.becomes == "DeformableAttentionFromOffsets"


def test_the_work_on_a_tangle_does_not_grow_with_its_paths(monkeypatch):
    g, spent, spend = Graph(17), [], Budget.spend
    y = g.GridSample(g.input("x", g.noise(1, 4, 16, 16)), g.input("grid", g.noise(1, 16, 16, 2)))
    for _ in range(30):
        y = g.Add(g.Transpose(y, perm=[0, 1, 3, 2]), g.Slice(y, [-1], [-99], [2], [-1]))
    monkeypatch.setattr(
        Budget, "spend", lambda self, steps=1: spent.append(1) or spend(self, steps)
    )
    assert op_types(dcnops.convert(g.model(g.ReduceSum(y, [1]))))["Sample"] == 1
    assert len(spent) < 10**5


def test_gates_on_the_shares_do_not_multiply_the_work():
    g = Graph(12)
    model = g.model(Convolution(g).as_gathers())
    floor, share = (next(n for n in model.graph.node if n.op_type == op) for op in ("Floor", "Sub"))
    gated, share.output[0], gates = share.output[0], "ungated", Graph(12, prefix="gate")
    last = "ungated"
    for bound in range(12):
        last = gates.Where(gates.Greater(floor.input[0], 20.0 + bound), 0.0, last)
    gates.proto.node[-1].output[0] = gated
    model.graph.node.extend(gates.proto.node)
    model.graph.initializer.extend(gates.proto.initializer)
    assert [site.becomes for site in dcnops.inspect(model).sites] == [None]


def test_a_site_that_is_past_its_budget_says_so(monkeypatch):
    monkeypatch.setattr(patterns, "Budget", lambda steps: Budget(50))
    g = Graph(17)
    assert_not_fused(g.model(convolution(g, image(g))), "too tangled")


def test_the_proof_needs_no_tensor_of_the_model_s_size():
    g = Graph(17)
    model = g.model(convolution(g, g.input("x", g.noise(1), [8, 256, 512, 640]), channels=256))
    dcnops.convert((small := Graph(17)).model(convolution(small, image(small))))  # for the imports
    tracemalloc.start()
    converted = dcnops.convert(model, target="plugin")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert op_types(converted)["DeformableConvModule"] == len(our_nodes(converted)) == 1
    assert peak < 100e6  # the input has 2,700 MB


def test_opening_from_many_threads_leaves_the_warning_filters():
    g = Graph(17)
    source = g.model(convolution(g, image(g))).SerializeToString()
    dcnops.InferenceSession(source)
    before = list(warnings.filters)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(dcnops.InferenceSession, [source] * 12))
    assert warnings.filters == before


def test_gathers_at_the_results_of_a_test_are_not_worth_a_look():
    """As where Faster R-CNN sorts its boxes into levels."""
    g = Graph(17)
    x = g.input("x", g.noise(9))
    levels = g.Cast(g.Clip(g.Floor(x), 0.0, 1.0), to=7)
    picks = (g.Gather(x, g.NonZero(g.Equal(levels, level))) for level in (0, 1))
    assert not pipeline.has_work(g.model(g.Concat(*picks, axis=1)))
    assert pipeline.has_work(g.model(g.Gather(x, levels)))
