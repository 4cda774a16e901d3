"""Attention samples the tokens and projects its sums, where that is less work."""

import numpy as np
import pytest

from ..building import DOMAIN, Graph, assert_close, convert, op_types, our_nodes, run

LEVELS = np.array([(11, 9), (5, 4)])


def decoder(g, after=lambda g, v: v, *, queries=3, axes=("n", 119, 3), layers=1):
    """Many of its points lie past the border, where a sample has only a part of the bias."""
    n, t, q = axes
    tokens = g.input("tokens", g.noise(2, 119, 7), (n, t, 7))
    g.input("padding", g.noise(2, 119, 1) > 0.5, (n, t, 1))
    offsets = g.input("offsets", g.noise(2, queries, 2, 2, 3, 2, scale=4), (n, q, 2, 2, 3, 2))
    weights = g.input("weights", g.noise(2, queries, 2, 6), (n, q, 2, 6))
    boxes = g.input("boxes", abs(g.noise(1, queries, 1, 4, scale=0.5)), (1, q, 1, 4))
    results = []
    for _ in range(layers):
        v = after(g, g.Add(g.MatMul(tokens, g.noise(7, 98)), g.noise(98)))
        inputs = [g.Reshape(v, [0, 0, 2, 49]), LEVELS, [0, 99], offsets, weights, boxes]
        results.append(g.node("DeformableAttentionFromOffsets", inputs, {"softmax": 1}, DOMAIN))
    return g.model(g.Sum(*results))


def samples_first(g, model):
    converted = convert(model, target="plugin")
    assert_close(run(converted, g.feeds), run(model, g.feeds), 1e-5)
    assert len(our_nodes(converted)) == len(our_nodes(model))
    return op_types(converted)["Pad"] == 1


@pytest.mark.parametrize(
    ("after", "moves"),
    [
        (lambda g, v: v, True),
        (lambda g, v: g.Where("padding", 0.0, v), True),
        (lambda g, v: g.Mul(g.Cast(g.Not("padding"), to=1), v), True),
        (lambda g, v: g.Where("padding", 1.0, v), False),
        (lambda g, v: g.Add(g.Where("padding", 0.0, v), g.noise(98)), False),
        (lambda g, v: g.Mul(v, g.noise(98)), False),
        (lambda g, v: g.Add(v, g.noise(119, 1)), False),
        (lambda g, v: g.Neg(v) and v, False),
    ],
)
def test_only_a_linear_layer_and_its_mask_move(after, moves):
    g = Graph()
    assert samples_first(g, decoder(g, after, layers=2)) == moves


@pytest.mark.parametrize(
    ("queries", "axes", "moves"),
    [(30, (2, 119, 30), False), (30, (2, "t", 30), True), (3, (2, 119, "q"), False)],
)
def test_the_sizes_decide(queries, axes, moves):
    g = Graph(11)
    assert samples_first(g, decoder(g, queries=queries, axes=axes)) == moves


def test_a_file_with_bodies_keeps_the_order_that_is_faster_without_the_plugin():
    g = Graph()
    converted = convert(decoder(g))
    assert not op_types(converted)["Pad"] and samples_first(g, converted)
