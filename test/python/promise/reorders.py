"""Graphs in which a node of ours takes over, or changes places with, the layer before it."""

import numpy as np
from tool.building import Graph

from .layers import ATTENTIONS, CONVOLUTIONS, _input, _neighbours
from .subject import Subject, pick

MODULES = {"DeformableConvModule", "DCNv2Module"}


def module(random):
    """A DeformConv after the Convs that make its offsets. Some of those only look like its own."""
    g = Graph(pick(random, 19, 20, 22), seed=random.integers(2**32))
    n, extent = pick(random, "n", "n", 1, 2), pick(random, (13, 9), (4, 4), ("h", "w"), ("h", "w"))
    side, groups = pick(random, 3, 3, 3, 1), pick(random, 1, 2)
    window = {
        "pads": pick(random, [1] * 4, [1] * 4, random.integers(3, size=4).tolist()),
        "strides": pick(random, (1, 1), (1, 1), (2, 2), (1, 2)),
    }
    count, is_last = groups * side**2, random.random() < 0.2
    x = _input(g, "x", *((n, *extent, 4) if is_last else (n, 4, *extent)))
    x = g.Transpose(x, perm=[0, 3, 1, 2]) if is_last else x
    miss = pick(random, *[None] * 9, "input", "pads", "same", "group", "read", "weights")
    outputs = []

    def head(channels):
        settings, group = dict(window), 2 if miss == "group" and channels % 2 == 0 else 1
        if miss == "pads":
            settings["pads"] = window["pads"][2:] + window["pads"][:2]
        elif miss == "same":
            del settings["pads"]
            settings["auto_pad"] = pick(random, "SAME_UPPER", "SAME_LOWER")
        shape = (channels, 4 // group, side, side)
        weight = g.noise(*shape, scale=0.3)
        if miss == "weights":
            weight = g.Mul(g.Tanh(_input(g, f"w{channels}", *shape)), 0.3)
        bias = [g.noise(channels)][: pick(random, 0, 1, 1)]
        made = g.Conv(g.Neg(x) if miss == "input" else x, weight, *bias, group=group, **settings)
        outputs.extend([made] * (miss == "read"))
        return made

    how = pick(random, "v1", "one", "one", "two", "scaled")
    if how == "one":
        offset, logits = g.Split(head(3 * count), [2 * count, count], axis=1, outputs=2)
    else:
        offset, logits = head(2 * count), how != "v1" and head(count)
    mask = [g.Sigmoid(logits)] if logits else []
    mask = [g.Mul(pick(random, 2.0, -0.7), *mask)] if how == "scaled" else mask
    group = pick(random, 1, 1, 2, 4)
    weight, bias = g.noise(4, 4 // group, side, side, scale=0.4), pick(random, "", g.noise(4))
    y = g.DeformConv(x, weight, offset, bias, *mask, group=group, offset_group=groups, **window)
    y = _neighbours(g, y, 4)
    y = g.Transpose(y, perm=[0, 2, 3, 1]) if is_last else y
    return Subject(g.model(y, *outputs), CONVOLUTIONS if miss else MODULES)


def _values(g, tokens, n, width):
    """A linear layer of [n, tokens, 5], and a mask. Some must not move behind the sampling."""
    weight, bias, random = g.noise(5, width, scale=0.4), g.noise(width), g.random
    if random.random() < 0.25:
        rows = g.Gemm(g.Reshape(tokens, [-1, 5]), weight.T, bias, transB=1, alpha=0.5, beta=2.0)
        v = g.Reshape(rows, g.Concat(g.Gather(g.Shape(tokens), [0, 1]), [width], axis=0))
    else:
        v = g.MatMul(tokens, weight)
        v = pick(random, lambda: v, lambda: g.Add(bias, v), lambda: g.Add(v, bias[None, None]))()
    level = g.Slice(tokens, [0], [1], [2])
    if n == "n" and pick(random, False, True):
        level = g.Slice(level, [0], [1], [0])  # one mask for all images
    steps = [
        lambda: v,
        lambda: g.Where(g.Less(level, 0.0), 0.0, v),
        lambda: g.Where(g.Less(level, 0.5), v, 0.0),
        lambda: g.Mul(v, g.Cast(g.Less(level, 0.0), to=1)),
        lambda: g.Mul(g.Tanh(level), v),
    ]
    misses = [
        lambda: g.Where(g.Less(level, 0.0), 0.5, v),
        lambda: g.Add(g.Mul(v, g.Tanh(level)), bias),
        lambda: g.Mul(v, bias),
        lambda: g.Add(v, level),
        lambda: g.Relu(v),
    ]
    return pick(random, *steps * 4, *misses)()


def projected(random):
    """A decoder's attention, whose few queries read a projection of many tokens."""
    g = Graph(pick(random, 16, 17, 20), seed=random.integers(2**32))
    n, (heads, depth) = pick(random, "n", "n", 1, 2), pick(random, (1, 96), (2, 49), (3, 32))
    queries, points, count = pick(random, 1, 3), pick(random, 2, 3), pick(random, 1, 2)
    extents = [(9, 11), (4, 5)] if pick(random, False, True) else [("h0", "w0"), ("h1", "w1")]
    maps = [_input(g, f"map{k}", n, 5, *extents[k]) for k in range(count)]
    flat = g.Concat(*(g.Reshape(each, [0, 5, -1]) for each in maps), axis=2)
    values = _values(g, g.Transpose(flat, perm=[0, 2, 1]), n, heads * depth)
    values = g.Reshape(values, [0, 0, heads, depth])
    locations = g.Mul(_input(g, "offsets", n, queries, heads, count, points, 2), 0.3)
    if pick(random, False, True):
        centres = g.Sigmoid(_input(g, "references", n, queries, 2))
        locations = g.Add(g.Unsqueeze(centres, [2, 3, 4]), locations)
    grids, samples, start = g.Sub(g.Mul(locations, 2.0), 1.0), [], np.array([0])
    border = pick(random, "zeros", "zeros", "border")
    for k, each in enumerate(maps):
        sides = g.Gather(g.Shape(each), [2, 3])
        end = g.Add(start, g.ReduceProd(sides))
        level, start = g.Transpose(g.Slice(values, start, end, [1]), perm=[0, 2, 3, 1]), end
        image = g.Reshape(level, g.Concat([-1, depth], sides, axis=0))
        grid = g.Transpose(g.Gather(grids, k, axis=3), perm=[0, 2, 1, 3, 4])
        grid = g.Reshape(grid, [-1, queries, points, 2])
        samples.append(g.GridSample(image, grid, padding_mode=border))
    weights = _input(g, "weights", n, queries, heads, count * points)
    weights = g.Softmax(weights, axis=-1) if pick(random, False, True) else weights
    weights = g.Reshape(g.Transpose(weights, perm=[0, 2, 1, 3]), [-1, 1, queries, count * points])
    sums = g.ReduceSum(g.Mul(g.Concat(*samples, axis=3), weights), [3], keepdims=0)
    y = g.Transpose(g.Reshape(sums, [-1, heads * depth, queries]), perm=[0, 2, 1])
    return Subject(g.model(y), ATTENTIONS)


FAMILIES = {"module": module, "projected": projected}
