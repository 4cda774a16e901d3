"""Graphs with one layer that we replace. Each function takes a generator, and gives a Subject."""

from functools import partial

import numpy as np
from tool.building import Graph
from tool.speller import FLOAT, Speller
from tool.spellings import LAYERS, sample_levels

from .subject import Subject, pick

CONVOLUTIONS = {"DeformableConv", "DCNv2", "DCNv2Packed", "DeformableConvModule", "DCNv2Module"}
ATTENTIONS = {"DeformableAttention", "DeformableAttentionFromOffsets"}
NODES = {"convolution": CONVOLUTIONS, "dcnv3": {"DCNv3"}, "attention": ATTENTIONS}
# Dividing by a power of two leaves constants that look as if they had been rounded.
EXTENTS = [(7, 9), (8, 6), (8, 8), (16, 16), (5, 64), (128, 4)]


def _speller(random, **choices):
    """Gathers, and a sampler for each point, make large graphs. So they are rare."""
    sampler = pick(random, "GatherND", "GatherElements", "Gather", *["GridSample"] * 9)
    if sampler != "GridSample" or random.random() < 0.8:
        choices["points"] = "together"
    return Speller(random.integers(2**32), **{"sampler": sampler} | choices)


def _input(g, name, *axes):
    return g.input(name, np.zeros(0, np.float32), axes)


def _sizes(g, value, *axes):
    return g.Gather(g.Shape(value), list(axes))


def spelled(kind, random):
    choices = {} if kind == "attention" else {"extent": pick(random, *EXTENTS)}
    return Subject(LAYERS[kind](_speller(random, **choices)).spelled, NODES[kind])


def decoder(random):
    """Attention whose queries are an input, over maps that are inputs or a pyramid."""
    s = _speller(random, sampler="GridSample", dynamic=random.random() < 0.8, double=False)
    g, is_pyramid = s.g, s.pick(False, False, True)
    count = s.pick(1, 1, 2, 5) if is_pyramid else s.pick(1, 1, 1, 2, 2, 3)
    s.sizes |= {"m": s.pick(1, 2), "l": count, "p": s.pick(2, 4), "2": 2, "c": 4}
    s.sizes["d"] = 4 // s.sizes["m"]

    def axis(letter, size):
        return letter if s.dynamic else size

    n, q = axis("n", s.pick(1, 2)), s.pick(5, axis("q", 7), axis("q", 1))
    if is_pyramid:
        extents = [(-(-100 // 2**k), -(-132 // 2**k)) for k in range(3, 3 + count)]
        image = _input(g, "image", n, 1, axis("h", 100), axis("w", 132))
        maps = [g.Conv(image, g.noise(4, 1, 1, 1), strides=[8 << k] * 2) for k in range(count)]
    else:
        extents = [(s.pick(4, 5, 8), s.pick(4, 7, 16)) for _ in range(count)]
        maps = [
            _input(g, f"map{k}", n, 4, axis(f"h{k}", h), axis(f"w{k}", w))
            for k, (h, w) in enumerate(extents)
        ]
    levels = []
    for each, extent in zip(maps, extents, strict=True):
        s.measure(each, "nchw", (n, 4, *extent))
        levels.append({letter: s.sizes[letter] for letter in "hw"} | {"t": s.size("hw")})
    queries = _input(g, "queries", n, q, 4)
    s.sizes["q"] = _sizes(g, queries, 1) if q == "q" else q

    def linear(letters, axes):
        return s.reshape(g.MatMul(queries, g.noise(4, s.size(letters), scale=0.5)), axes)

    how = s.pick("given", "points", "points", "boxes")
    locations = linear("mlp2", "n q m l p 2")
    if how == "given":
        locations = g.Sigmoid(locations)
    elif how == "boxes":
        boxes = g.Unsqueeze(g.Sigmoid(_input(g, "boxes", n, q, 4)), [2, 3, 4])
        centre, size = s.split(boxes, 5, [2, 2])
        locations = g.Add(centre, g.Mul(g.Mul(g.Div(locations, float(s.sizes["p"])), size), 0.5))
    else:
        by = s.real(*(level[letter] for level in levels for letter in s.choose("by", "wh", "hw")))
        if is_pyramid and s.pick(False, True):
            sides = g.Cast(_sizes(g, image, 3, 2), to=FLOAT)
            by = g.Div(sides, 8.0 * 2 ** np.arange(count)[:, None])
        centre = g.Unsqueeze(g.Sigmoid(_input(g, "references", n, q, 2)), [2, 3, 4])
        locations = g.Add(centre, g.Div(locations, g.Reshape(by, [-1, 1, 2])))
    images = _projected(s, levels, maps) if s.pick(False, True) else maps
    for at, level in enumerate(levels):
        s.sizes |= level
        images[at] = s.reshape(images[at], "nm d h w")
    samples = g.Concat(*sample_levels(s, levels, images, locations), axis=-1)
    if s.pick(False, False, True):
        weights = _input(g, "weights", n, q, s.sizes["m"], s.size("lp"))
    else:
        weights = g.Softmax(linear("mlp", "n q m lp"), axis=-1)
    weights = s.arrange(weights, "n q m lp", "nm q lp")
    s.sizes["p"] = s.size("lp")
    y = s.arrange(s.weighted_sum(samples, weights), "nm d q", "n q md")
    return Subject(g.model(y), ATTENTIONS, stride=8 if is_pyramid else 1)


def _projected(s, levels, maps):
    """The maps as one row of tokens, through a linear layer, and apart again."""
    tokens = s.g.Concat(*(s.g.Reshape(each, [0, 4, -1]) for each in maps), axis=2)
    values = s.g.MatMul(s.g.Transpose(tokens, perm=[0, 2, 1]), s.g.noise(4, 4, scale=0.5))
    return s.split(s.g.Transpose(values, perm=[0, 2, 1]), 2, [level["t"] for level in levels])


def window(random):
    """A 3x3 convolution as one GridSample, whose offsets and mask may be inputs."""
    g = Graph(pick(random, 16, 17, 19, 20), seed=random.integers(2**32))
    extent = pick(random, *EXTENTS, (64, 64), *[("h", "w")] * 8)
    n = pick(random, "n", "n", 1, 2)
    x = _input(g, "x", n, 2, *extent)

    def head(name, channels):
        if pick(random, False, True):
            return _input(g, name, n, channels, *extent)
        return g.Conv(x, g.noise(channels, 2, 3, 3, scale=0.3), pads=[1] * 4)

    offset = head("offset", 18)
    batch, plane = _sizes(g, x, 0), _sizes(g, pick(random, x, offset), 2, 3)
    pairs, sides = g.Reshape(offset, g.Concat(batch, [9, 2], plane, axis=0)), []
    for axis, taps in enumerate(np.indices((3, 3)).reshape(2, 9, 1, 1) - 1.0):
        line = g.Range(0.0, g.Cast(g.Gather(plane, axis), to=FLOAT), 1.0)
        start = g.Add(g.Reshape(line, [1, -1] if axis else [-1, 1]), taps)
        pixel = g.Add(g.Gather(pairs, axis, axis=2), start)
        step = g.Div(2.0, g.Cast(_sizes(g, x, 2 + axis), to=FLOAT))
        sides.append(g.Unsqueeze(g.Sub(g.Mul(g.Add(pixel, 0.5), step), 1.0), [4]))
    grid = g.Reshape(g.Concat(*sides[::-1], axis=4), g.Concat(batch, [9, -1, 2], axis=0))
    samples = g.Reshape(g.GridSample(x, grid), g.Concat(batch, [2, 9], plane, axis=0))
    if pick(random, False, True):
        samples = g.Mul(samples, g.Unsqueeze(g.Sigmoid(head("mask", 9)), [1]))
    y = g.Conv(g.Reshape(samples, g.Concat(batch, [18], plane, axis=0)), g.noise(3, 18, 1, 1))
    return Subject(g.model(_neighbours(g, y, 3) if random.random() < 0.3 else y), CONVOLUTIONS)


def points(random):
    """One GridSample and a weighted sum, of which every operand is an input."""
    g = Graph(pick(random, 16, 17, 20), seed=random.integers(2**32))
    n, q = pick(random, "n", "n", 1, 2), pick(random, "q", "q", 5)
    x = _input(g, "x", n, 4, *pick(random, (6, 7), ("h", "w"), ("h", "w")))
    grid = g.Tanh(_input(g, "points", n, q, 4, 2))
    weighted = g.Mul(g.GridSample(x, grid), _input(g, "weights", n, 1, q, 4))
    return Subject(g.model(g.ReduceSum(weighted, [3], keepdims=0)), ATTENTIONS)


def lone(random):
    g = Graph(pick(random, 16, 17, 19, 20, 22), seed=random.integers(2**32))
    n, c = pick(random, "n", "n", 2), pick(random, "c", 1, 3, 17)
    extent = pick(random, (5, 8), (1, 6), ("h", "w"), ("h", "w"))
    is_last = random.random() < 0.3
    x = _input(g, "x", *((n, *extent, c) if is_last else (n, c, *extent)))
    x = g.Transpose(x, perm=[0, 3, 1, 2]) if is_last else x
    plane = pick(random, extent, ("q0", "q1"), (3, 2))
    if pick(random, False, True):
        grid = _input(g, "grid", n, *plane, 2)
    else:
        grid = g.Transpose(g.Mul(_input(g, "flow", n, 2, *plane), 0.5), perm=[0, 2, 3, 1])
    prefix = "bi" * (g.opset < 20)
    mode = pick(random, *[f"{prefix}linear"] * 6, "nearest", f"{prefix}cubic")
    padding = pick(random, "zeros", "zeros", "border", "border", "reflection")
    y = g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=pick(random, 0, 1))
    y = g.Transpose(y, perm=[0, 2, 3, 1]) if is_last else y
    is_ours = mode.endswith("linear") and padding != "reflection"
    return Subject(g.model(y), {"Sample"} if is_ours else None)


def node(random):
    """A standard DeformConv among the neighbours that fold into it."""
    g = Graph(pick(random, 19, 19, 20, 22), seed=random.integers(2**32))
    n, extent = pick(random, "n", "n", 1, 2), pick(random, (7, 9), (4, 4), ("h", "w"), ("h", "w"))
    kernel, groups = pick(random, (3, 3), (1, 1), (2, 3)), pick(random, 1, 2)
    count, is_last = groups * kernel[0] * kernel[1], random.random() < 0.25
    how = pick(random, "inputs", "apart", "Split", "Slice", "thirds")
    settings = {"pads": [(kernel[0] - 1) // 2, kernel[1] // 2, kernel[0] // 2, kernel[1] // 2]}

    def given(name, channels):
        if is_last:
            return g.Transpose(_input(g, name, n, *extent, channels), perm=[0, 3, 1, 2])
        return _input(g, name, n, channels, *extent)

    def head(channels):
        return g.Conv(x, g.noise(channels, 4, *kernel, scale=0.3), g.noise(channels), **settings)

    x = given("x", 4)
    if how == "inputs" or is_last:
        offset, mask = given("offset", 2 * count), given("mask", count)
    else:
        settings = {"pads": random.integers(3, size=4).tolist()} | {
            name: pick(random, (1, 1), (1, 1), (2, 1), (1, 2)) for name in ("strides", "dilations")
        }
        if how == "apart":
            offset, mask = head(2 * count), head(count)
        elif how == "Split":
            offset, mask = g.Split(head(3 * count), [2 * count, count], axis=1, outputs=2)
        elif how == "Slice":
            both, cuts = head(3 * count), ((0, 2 * count), (2 * count, 2**62))
            offset, mask = (g.Slice(both, [start], [end], [1]) for start, end in cuts)
        else:
            *halves, mask = g.Split(head(3 * count), axis=1, num_outputs=3, outputs=3)
            offset = g.Concat(*halves, axis=1)
    mask = pick(random, lambda: [], lambda: [mask], *[lambda: [g.Sigmoid(mask)]] * 3)()
    group = pick(random, 1, 1, 2, 4)
    weight, bias = g.noise(4, 4 // group, *kernel, scale=0.4), pick(random, "", g.noise(4))
    y = g.DeformConv(x, weight, offset, bias, *mask, group=group, offset_group=groups, **settings)
    y = _neighbours(g, y, 4)
    return Subject(g.model(g.Transpose(y, perm=[0, 2, 3, 1]) if is_last else y), CONVOLUTIONS)


def _neighbours(g, y, channels):
    def vector():
        return g.noise(channels)

    def operand():
        return g.noise(*pick(g.random, (channels, 1, 1), (1, channels, 1, 1), (1,), (1,) * 5))

    affine = [
        lambda: g.BatchNormalization(y, vector(), vector(), vector(), vector() ** 2, epsilon=0.01),
        lambda: g.Add(operand(), y),
        lambda: g.Mul(y, operand()),
    ]
    activations = [
        lambda: g.Relu(y),
        lambda: g.LeakyRelu(y, alpha=pick(g.random, 0.1, 1.5, -0.3)),
        lambda: g.Clip(y, *pick(g.random, (0.0, 6.0), (-1.0,), ("", 0.5))),
        lambda: g.Sigmoid(y),
        lambda: g.HardSwish(y),
        lambda: g.Mul(y, g.Sigmoid(y)),
        lambda: g.Mul(g.Sigmoid(g.Mul(y, 1.702)), y),
        lambda: g.Mul(y, g.HardSigmoid(y, alpha=1 / 6)),
        lambda: g.Mul(y, g.Tanh(g.Softplus(y))),
        lambda: g.Div(g.Mul(y, g.Clip(g.Add(y, 3.0), 0.0, 6.0)), 6.0),
        lambda: g.Mul(y, g.Div(g.Clip(g.Add(y, 3.0), 0.0, 6.0), 6.0)),
    ]
    for steps, chance in ((affine, 0.5), (affine, 0.2), (activations, 0.8), (affine, 0.15)):
        y = pick(g.random, *steps)() if g.random.random() < chance else y
    return y


FAMILIES = {kind: partial(spelled, kind) for kind in LAYERS} | {
    family.__name__: family for family in (decoder, window, points, lone, node)
}
