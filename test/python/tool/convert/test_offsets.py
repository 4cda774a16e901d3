"""The arithmetic that makes attention's locations moves into its node."""

import numpy as np
import pytest

from ..building import (
    DOMAIN,
    Graph,
    assert_computes,
    convert,
    op_types,
    our_nodes,
    run,
    settings,
)
from ..layers import Attention

FOLDED = "DeformableAttentionFromOffsets"
LEVELS = np.array(Attention.levels)
SIZES = LEVELS[:, None, ::-1].astype(float)


def network(locate, points=None, dtype=np.float32):
    """`locate(g, offsets, spatial_shapes)` makes the locations."""
    layer = Attention(g := Graph(dtype=dtype))
    per_head = (sum(points),) if points else (3, 3)
    offsets, weights = (g.noise(2, 5, 2, *per_head, *tail) for tail in ((2,), ()))
    shapes = g.input("shapes", LEVELS) if locate is by_the_shapes_input else LEVELS
    locations = locate(g, g.input("offsets", offsets), shapes)
    value = g.input("value", layer.arrays["value"])
    inputs = [value, shapes, [0, 48, 60], locations, g.input("weights", weights)]
    y = g.node("DeformableAttention", inputs, {"points": points} if points else {}, DOMAIN)
    return g, y, locations


def reference(g, *shape):
    return g.input("reference", g.random.random(shape).astype(g.dtype))


def by_points(g, offsets, shapes):
    return g.Add(g.Unsqueeze(reference(g, 2, 5, 3, 2), [2, 4]), g.Div(offsets, SIZES))


def by_the_shapes_input(g, offsets, shapes):
    """As mmcv's layer exports."""
    sizes = g.Unsqueeze(g.Gather(shapes, [1, 0], axis=1), [1])
    return g.Add(g.Unsqueeze(reference(g, 2, 5, 3, 2), [2, 4]), g.Div(offsets, g.Cast(sizes, to=1)))


def by_constant_points(g, offsets, shapes):
    """As a static export does, in double."""
    start = g.Cast(g.random.random((1, 5, 1, 1, 1, 2)), to=11)
    return g.Cast(g.Add(g.Cast(g.Mul(offsets, 1 / SIZES), to=11), start), to=1)


def by_boxes(scales):
    def locate(g, offsets, shapes):
        boxes = g.Unsqueeze(reference(g, 2, 5, 1, 4), [2] if np.ndim(scales) else [2, 4])
        centre, size = g.Split(boxes, [2, 2], axis=-1, outputs=2)
        return g.Add(centre, g.Mul(g.Mul(offsets, scales), size))

    return locate


@pytest.mark.parametrize(
    ("locate", "points", "attributes"),
    [
        (by_points, None, {}),
        (by_the_shapes_input, None, {}),
        (by_constant_points, None, {}),
        (by_boxes(0.5 / 3), None, {}),
        (by_boxes(0.25), None, {"box_scale": 0.75}),
        (
            by_boxes(0.5 / np.repeat([2, 4, 1], [2, 4, 1])[:, None]),
            [2, 4, 1],
            {"points": [2, 4, 1]},
        ),
    ],
)
def test_locations_fold(locate, points, attributes):
    g, y, _ = network(locate, points)
    model = g.model(y)
    converted = assert_computes(model, g.feeds, run(model, g.feeds))
    assert op_types(converted) == {FOLDED: 1}
    assert settings(*our_nodes(converted)) == attributes


def test_float16():
    g, y, _ = network(by_points, dtype=np.float16)
    model = g.model(y)
    assert op_types(assert_computes(model, g.feeds, run(model, g.feeds))) == {FOLDED: 1}


@pytest.mark.parametrize(
    "locate",
    [
        lambda g, offsets, _: g.Add(reference(g, 2, 5, 2, 1, 1, 2), g.Div(offsets, SIZES)),
        lambda g, offsets, _: g.Add(reference(g, 2, 5, 1, 1, 3, 2), g.Div(offsets, SIZES)),
        lambda g, offsets, _: g.Clip(by_points(g, offsets, None), 0.0, 1.0),
        lambda g, offsets, _: g.Add(reference(g, 2, 5, 1, 1, 1, 2), offsets),
    ],
    ids=["a reference for each head", "for each point", "clamped", "nothing to save"],
)
def test_other_arithmetic_stays(locate):
    g, y, _ = network(locate)
    model = g.model(y)
    assert op_types(convert(model)) == op_types(model)


def test_sizes_other_than_the_maps_keep_their_meaning():
    """As in a dynamic export that has kept the sizes at which it was traced."""
    g, y, _ = network(
        lambda g, offsets, _: by_points(g, g.Mul(offsets, SIZES / SIZES[..., ::-1]), _)
    )
    model = g.model(y)
    assert FOLDED in op_types(assert_computes(model, g.feeds, run(model, g.feeds)))


def test_locations_that_something_else_reads_stay():
    g, y, locations = network(by_points)
    assert FOLDED not in op_types(convert(g.model(y, locations)))
