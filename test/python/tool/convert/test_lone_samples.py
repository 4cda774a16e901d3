"""A GridSample that is part of no deformable layer becomes Sample, with nothing to report."""

import dcnops
import numpy as np
import pytest

from ..building import Graph, assert_close, assert_computes, convert, op_types, our_nodes, run

HEIGHT, WIDTH = 6, 8


def warp(g, x, flow):
    """By a flow of [N, 2, H, W], in pixels."""
    pixels = g.Add(g.Transpose(flow, perm=[0, 2, 3, 1]), np.indices((WIDTH, HEIGHT)).T * 1.0)
    grid = g.Sub(g.Div(pixels, [(WIDTH - 1) / 2, (HEIGHT - 1) / 2]), 1.0)
    return g.GridSample(x, grid, align_corners=1)


def blend(g, x, flow):
    """As frame interpolation does."""
    share, other = g.Sigmoid(g.Conv(x, g.noise(1, 4, 1, 1))), g.Conv(x, g.noise(4, 4, 1, 1))
    return g.Add(
        g.Mul(warp(g, x, flow), share), g.Mul(warp(g, other, g.Neg(flow)), g.Sub(1.0, share))
    )


def look_up(g, x, flow):
    """As RAFT does: a window around each pixel's one position, in a map of its own."""
    maps = g.Reshape(g.Conv(x, g.noise(20, 4, 1, 1)), [-1, 1, 4, 5])
    centres = g.Reshape(g.Transpose(flow, perm=[0, 2, 3, 1]), [-1, 1, 1, 2])
    grid = g.Div(g.Add(centres, np.indices((3, 3)).T - 1.0), [2.0, 1.5])
    samples = g.GridSample(g.Reshape(maps, [-1, 1, 4, 5]), grid, align_corners=1)
    return g.MatMul(g.Reshape(samples, [-1, 9]), g.noise(9, 3))


@pytest.mark.parametrize(
    ("network", "count"),
    [
        (blend, 2),
        (look_up, 1),
        (lambda g, x, flow: g.Conv(warp(g, x, flow), g.noise(2, 4, 3, 3)), 1),
        (lambda g, x, flow: g.Conv(warp(g, x, flow), g.noise(2, 4, 3, 3), pads=[1] * 4), 1),
        (lambda g, x, flow: g.ReduceSum(g.Mul(warp(g, x, flow), g.Relu(x)), [1]), 1),
    ],
)
def test_what_only_warps_is_no_layer(network, count):
    g = Graph()
    x, flow = (g.input(n, g.noise(2, c, HEIGHT, WIDTH)) for n, c in (("x", 4), ("flow", 2)))
    model = g.model(network(g, x, flow))
    converted = convert(model)
    assert [node.op_type for node in our_nodes(converted)] == ["Sample"] * count
    assert_close(run(converted, g.feeds), run(model, g.feeds))


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize(("opset", "dtype"), [(16, np.float32), (20, np.float16)])
def test_a_bilinear_grid_sample(opset, dtype, padding, aligned):
    g = Graph(opset, dtype)
    x = g.input("x", g.noise(2, 3, 5, 7), ["n", 3, "h", "w"])
    grid = g.input("grid", g.noise(2, 4, 6, 2), ["n", "a", "b", 2])
    model = g.model(g.GridSample(x, grid, padding_mode=padding, align_corners=aligned))
    assert op_types(assert_computes(model, g.feeds, run(model, g.feeds))) == {"Sample": 1}


def test_transposes_become_its_layout():
    g = Graph()
    x = g.Transpose(g.input("x", g.noise(2, 5, 7, 3)), perm=[0, 3, 1, 2])
    model = g.model(g.Transpose(g.GridSample(x, g.noise(2, 4, 6, 2)), perm=[0, 2, 3, 1]))
    assert op_types(assert_computes(model, g.feeds, run(model, g.feeds))) == {"Sample": 1}


@pytest.mark.parametrize(
    ("rank", "dtype", "attributes"),
    [
        (2, np.float32, {"mode": "nearest"}),
        (2, np.float32, {"mode": "cubic"}),
        (2, np.float32, {"padding_mode": "reflection"}),
        (2, np.float64, {}),
        (3, np.float32, {}),
    ],
)
def test_other_grid_samples_stay(rank, dtype, attributes):
    g = Graph(20, dtype)
    x = g.input("x", g.noise(1, 2, *[4] * rank))
    model = g.model(g.GridSample(x, g.noise(1, *[3] * rank, rank), **attributes))
    assert convert(model) == model and dcnops.inspect(model).sites == []


@pytest.mark.parametrize("name", ["GridSampler2DTRT", "GridSampler2DTRT2", "GridSampler3DTRT"])
@pytest.mark.parametrize(("mode", "padding"), [(0, 0), (0, 1), (1, 2)])
def test_bevformer_s_grid_has_its_coordinates_first_and_ends_at_ten(name, mode, padding):
    rank, g, twin = int(name[11]), Graph(13), Graph(20)
    x, grid = g.noise(2, 3, *(5, 7, 4)[:rank]), g.noise(2, rank, *(3, 6, 2)[:rank], scale=7)
    codes = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": 1}
    converted = convert(g.model(g.node(name, [g.input("x", x), g.input("grid", grid)], codes)))
    names = {
        "mode": ("linear", "nearest")[mode],
        "padding_mode": ("zeros", "border", "reflection")[padding],
    }
    y = twin.GridSample(twin.input("x", x), np.moveaxis(grid, 1, -1) / 10, align_corners=1, **names)
    assert_close(run(converted, g.feeds), run(twin.model(y), twin.feeds))
    assert op_types(converted)["Sample"] == (rank == 2 and mode == 0)
