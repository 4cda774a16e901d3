"""Small networks with one deformable layer, each as a node and in a random spelling.

Letters: n images, m groups or heads of d channels, h and w the map, i and j the kernel, y and x the
output, o filters, q queries, t tokens, l levels, p points.
"""

import copy
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from .building import DOMAIN
from .layers import output_plane
from .speller import DOUBLE, FLOAT

SAMPLERS = ("GridSample", "mmdeploy", "GatherND", "GatherElements", "Gather")


@dataclass
class Case:
    spelled: onnx.ModelProto
    as_node: onnx.ModelProto
    feeds: list
    """At each size that the model takes."""


def _image(s, channels, extent):
    shape = (s.pick(1, 2), channels, *extent)
    declared = ["n", channels, "h", "w"] if s.dynamic else None
    x = s.g.input("image", s.g.noise(*shape), declared)
    s.measure(x, "nchw", shape)
    other = [{"image": s.g.noise(3, channels, extent[0] + 5, extent[1] + 2)}] * s.dynamic
    return x, [dict(s.g.feeds), *other]


def _model(s, output, rank):
    model = ir.from_proto(s.g.model(output, *s.leaks))
    for value in model.graph.outputs:
        value.shape = ir.Shape([None] * (rank if value.name == output else 4))
    RemoveUnusedNodesPass()(model)
    return ir.to_proto(model)


def _as_node(s, build):
    """`build` adds the node to a copy of the graph so far."""
    twin = copy.copy(s)
    twin.g = type(s.g)(s.g.opset)
    twin.g.proto.CopyFrom(s.g.proto)
    return twin.g.model(build(twin))


def _window(s, extent):
    """Sets the sizes of the kernel and of the output, and returns a Conv's attributes."""
    kernel = s.choose("kernel", (3, 3), (3, 3), (2, 3), (1, 3), (3, 1))
    strides, dilations = s.pick((1, 1), (1, 1), (2, 1), (2, 2)), s.pick((1, 1), (1, 1), (1, 2))
    pads = s.pick((1, 1), (0, 0), (2, 1)) * 2
    s.sizes |= dict(zip("ij", kernel, strict=True))
    window = {"strides": strides, "dilations": dilations, "pads": pads}
    return window, output_plane(extent, kernel, strides, pads, dilations)


def _head(s, x, channels, window, scale):
    """A Conv with a small bias, which the offsets must keep."""
    kernel = (s.sizes["i"], s.sizes["j"]) if window else (1, 1)
    weight = s.g.noise(channels, s.sizes["c"], *kernel, scale=scale / np.prod(kernel) ** 0.5)
    if s.pick(False, True):
        return s.g.Conv(x, weight, s.g.noise(channels, scale=0.05), **window)
    return s.g.Add(s.g.Conv(x, weight, **window), s.g.noise(channels, 1, 1, scale=0.05))


def _positions(s, offsets, window, starts):
    """`offsets` is a (y, x) of [nm, p, y, x] each, and `starts` is [(y, x), p]."""
    if s.flaw == "window":
        starts = starts + np.eye(1, starts.size, 1).reshape(starts.shape) * 0.5
    for axis, offset in enumerate(offsets):
        pixels = s.apply("Mul", s.count("yx"[axis], "y x"), float(window["strides"][axis]))
        first = (starts[axis] - window["pads"][axis]).reshape(-1, 1, 1).astype(float)
        if s.pick(False, True):
            yield s.apply("Add", s.apply("Add", pixels, first), offset)
        else:
            yield s.apply("Add", s.apply("Add", offset, first), pixels)


def convolution(s):
    g, extent = s.g, s.choose("extent", (7, 9), (8, 6))
    s.choose("sampler", *SAMPLERS, "GridSample")
    s.sizes |= {"m": s.pick(1, 1, 2, 3), "g": s.pick(1, 1, 2), "2": 2, "o": s.pick(1, 3)}
    x, feeds = _image(s, 6, extent)
    s.sizes |= {"d": 6 // s.sizes["m"], "e": 6 // s.sizes["g"]}
    window, plane = _window(s, extent)
    s.sizes["p"] = s.size("ij")
    raw = _head(s, x, s.size("m2p"), window, 0.7)
    s.measure(raw, "n_yx", (feeds[0]["image"].shape[0], 0, *plane))
    stored = f"n {s.choose('offsets', 'mij2', 'mij2', 'm2ij', '2mji')} y x"
    flipped = s.choose("x first", False, False, True)
    has_mask = s.choose("mask", False, True, True)
    mask = has_mask and g.Sigmoid(_head(s, x, s.size("mp"), window, 0.7))
    weight = g.noise(s.size("go"), s.sizes["e"], s.sizes["i"], s.sizes["j"], scale=0.2)
    bias = g.noise(s.size("go"))

    def node(t):
        pairs = t.g.Gather(
            t.arrange(raw, stored, "n mij 2 y x"), [flipped, 1 - flipped] * np.ones(2, int), axis=2
        )
        inputs = [x, t.reshape(pairs, "n mij2 y x"), *[mask] * has_mask, weight, bias]
        settings = window | {"group": s.sizes["g"]}
        return t.g.node("DCNv2" if has_mask else "DeformableConv", inputs, settings, DOMAIN)

    as_node = _as_node(s, node)
    offsets = s.unbind(s.arrange(raw, stored, "nm ij 2 y x"), 2, 2)[:: -1 if flipped else 1]
    starts = np.indices(weight.shape[2:]).reshape(2, -1) * np.array(window["dilations"])[:, None]
    positions = list(_positions(s, offsets, window, starts))
    image = s.arrange(x, "n md h w", "nm d h w")
    mask = mask and s.arrange(mask, "n mp y x", "nm 1 p y x")
    how = s.choose("points", "together", "apart", "stacked")
    if how == "together":
        places = s.pick("ij yx", "yi xj", "yx ij")
        at = (s.arrange(position, "nm ij y x", f"nm {places}") for position in positions)
        samples = s.arrange(s.sample(image, *at, places), f"nm d {places}", "nm d ij y x")
    else:
        pairs = zip(*(s.unbind(position, 1, s.sizes["p"]) for position in positions), strict=True)
        parts = [s.sample(image, *pair, "y x") for pair in pairs]
        samples = s.stack(parts, 2) if how == "stacked" else None
    if samples:
        y = _filter(s, s.apply("Mul", samples, mask) if mask else samples, weight, bias)
    else:
        if mask:
            parts = list(map(g.Mul, parts, s.unbind(mask, 2, len(parts))))
        kernels = weight.reshape(*weight.shape[:2], -1, 1, 1).transpose(2, 0, 1, 3, 4)
        terms = [
            g.Conv(
                s.arrange(part, "nm d y x", "n md y x"), kernel, *[bias][at:], group=s.sizes["g"]
            )
            for at, (part, kernel) in enumerate(zip(parts, kernels, strict=True))
        ]
        y = s.add(terms)
    return Case(_model(s, y, 4), as_node, feeds)


def _filter(s, samples, weight, bias):
    """From [nm, d, ij, y, x]."""
    g, groups = s.g, s.sizes["g"]
    how = s.choose("filter", "tiles", "columns", "MatMul", "rows", "Einsum")
    if how == "tiles":
        tiles = s.arrange(samples, "nm d ij y x", "n md yi xj")
        return g.Conv(tiles, weight, bias, strides=weight.shape[2:], group=groups)
    columns = s.arrange(samples, "nm d ij y x", "n mdij y x")
    if how == "columns":
        return g.Conv(columns, weight.reshape(len(weight), -1, 1, 1), bias, group=groups)
    matrices = weight.reshape(groups, s.sizes["o"], -1)
    if how == "MatMul":
        y = g.MatMul(matrices, s.arrange(columns, "n geij y x", "n g eij yx"))
    elif how == "Einsum":
        y = g.Einsum(
            s.arrange(columns, "n geij y x", "n g eij yx"), matrices, equation="ngkp,gok->ngop"
        )
    else:
        rows = s.arrange(columns, "n geij y x", "g nyx eij")
        y = s.arrange(g.MatMul(rows, matrices.transpose(0, 2, 1)), "g nyx o", "n g o yx")
    return g.Add(s.arrange(y, "n g o yx", "n go y x"), bias.reshape(-1, 1, 1))


def dcnv3(s):
    extent = s.choose("extent", (7, 9), (8, 6))
    s.choose("sampler", *SAMPLERS, "GridSample", "GridSample")
    s.sizes |= {"m": s.pick(1, 2, 3), "2": 2}
    x, feeds = _image(s, 6, extent)
    s.sizes["d"] = 6 // s.sizes["m"]
    window, plane = _window(s, extent)
    kernel, scale = [s.sizes[axis] for axis in "ij"], s.pick(1.0, 1.0, 0.5, 2.0)
    cells = np.indices(kernel[::-1]).reshape(2, -1)[::-1]
    hollow = kernel == [3, 3] and s.pick(False, True)
    cells = np.delete(cells, 4, axis=1) if hollow else cells
    s.sizes["p"] = cells.shape[1]
    offset, mask = (_head(s, x, s.size(depth), window, 0.7) for depth in ("mp2", "mp"))
    s.measure(offset, "n_yx", (feeds[0]["image"].shape[0], 0, *plane))
    s.sizes["q"] = s.size("yx")

    settings = {"kernel_shape": kernel, "group": s.sizes["m"], "offset_scale": scale}
    settings |= window | {"remove_center": int(hollow), "layout": "nchw"}
    as_node = _as_node(s, lambda t: t.g.node("DCNv3", [x, offset, mask], settings, DOMAIN))
    dilations = np.array(window["dilations"])[:, None]
    centre = dilations * (np.array(kernel)[:, None] - 1) // 2
    pairs = s.arrange(s.apply("Mul", offset, scale), "n mp2 y x", "nm p 2 y x")
    starts = centre + scale * (cells * dilations - centre)
    positions = _positions(s, s.unbind(pairs, 2, 2)[::-1], window, starts)
    at = (s.arrange(position, "nm p y x", "nm yx p") for position in positions)
    samples = s.sample(s.arrange(x, "n md h w", "nm d h w"), *at, "q p")
    y = s.weighted_sum(samples, s.arrange(mask, "n mp y x", "nm yx p"))
    return Case(_model(s, s.arrange(y, "nm d yx", "n md y x"), 4), as_node, feeds)


def attention(s):
    g, extent = s.g, s.choose("extent", (8, 12), (13, 10))
    s.choose("sampler", *SAMPLERS, *["GridSample"] * 6)
    s.sizes |= {"m": s.pick(1, 2, 3), "l": s.pick(1, 2, 3), "p": s.pick(2, 3), "2": 2}
    x, feeds = _image(s, 6, extent)
    s.sizes["d"], batch, levels, maps = 6 // s.sizes["m"], feeds[0]["image"].shape[0], [], []
    for level in range(s.sizes["l"]):
        maps.append(g.Conv(x, g.noise(6, 6, 1, 1, scale=0.4), strides=[2**level] * 2))
        s.measure(maps[-1], "nchw", (batch, 6, *(-(-size // 2**level) for size in extent)))
        levels.append({letter: s.sizes[letter] for letter in "hw"} | {"t": s.size("hw")})
    tokens = []
    for level, each in zip(levels, maps, strict=True):
        s.sizes |= level
        tokens.append(s.arrange(each, "n c h w", "n hw c"))
    s.sizes["q"], s.sizes["T"] = levels[-1]["t"], 0
    for level in levels:
        s.sizes["T"] = s.plus(s.sizes["T"], level["t"])

    def linear(value, letters, scale):
        width = s.size(letters)
        return g.Add(g.MatMul(value, g.noise(6, width, scale=scale)), g.noise(width, scale=0.05))

    is_projected, value = s.choose("projected", True, True, False), g.Concat(*tokens, axis=1)
    value = s.reshape(linear(value, "md", 0.4) if is_projected else value, "n T m d")
    weights = g.Softmax(s.reshape(linear(tokens[-1], "mlp", 0.4), "n q m lp"), axis=-1)
    extents = s.vector(*(level[letter] for level in levels for letter in "wh"))
    extents = g.Reshape(g.Cast(extents, to=FLOAT), [-1, 1, 2])
    locations = _locations(s, lambda *given: linear(tokens[-1], *given), extents)

    def node(t):
        shapes = t.g.Cast(t.g.Gather(t.g.Reshape(extents, [-1, 2]), [1, 0], axis=1), to=7)
        starts = t.g.CumSum(t.g.ReduceProd(shapes, axes=[1], keepdims=0), 0, exclusive=1)
        return t.g.node(
            "DeformableAttention", [value, shapes, starts, locations, weights], {}, DOMAIN
        )

    as_node = _as_node(s, node)
    areas, images = [level["t"] for level in levels], []
    is_early = s.pick(False, True)
    parts = (
        s.split(s.arrange(value, "n T m d", "nm d T"), 2, areas)
        if is_early
        else s.split(value, 1, areas)
    )
    for level, part in zip(levels, parts, strict=True) if is_projected else ():
        s.sizes |= level
        images.append(s.arrange(part, "nm d hw" if is_early else "n hw m d", "nm d h w"))
    for level, each in zip(levels, maps, strict=True) if not is_projected else ():
        s.sizes |= level
        images.append(s.arrange(each, "n md h w", "nm d h w"))
    samples = list(sample_levels(s, levels, images, locations))
    weights = s.arrange(weights, "n q m lp", "nm q lp")
    if s.choose("levels", "Concat", "stack", "one by one") == "one by one":
        shares = s.split(weights, 2, [s.sizes["p"]] * len(levels))
        y = (
            s.add(list(map(s.weighted_sum, samples, shares)))
            if levels[1:]
            else s.weighted_sum(*samples, weights)
        )
    else:
        is_stacked = s.choices["levels"] == "stack"
        joined = (
            s.reshape(s.stack(samples, 3), "nm d q lp")
            if is_stacked
            else g.Concat(*samples, axis=-1)
        )
        s.sizes["p"] = s.size("lp")
        y = s.weighted_sum(joined, weights)
    return Case(_model(s, s.arrange(y, "nm d q", "n q md"), 3), as_node, feeds)


def _locations(s, linear, extents):
    """[n, q, m, l, p, (x, y)]"""
    g, how = s.g, s.choose("locations", "given", "points", "boxes")
    if how == "given":
        return s.reshape(g.Sigmoid(linear("mlp2", 0.4)), "n q m l p 2")
    offsets = s.reshape(linear("mlp2", 0.7), "n q m l p 2")
    if how == "points":
        each = s.pick("1", "l")
        reference = s.reshape(g.Sigmoid(linear(f"{each}2", 0.4)), f"n q 1 {each} 1 2")
        return s.apply("Add", reference, s.divide(offsets, extents))
    centre, size = s.split(s.reshape(g.Sigmoid(linear("22", 0.4)), "n q 1 1 1 22"), 5, [2, 2])
    factors = [size, s.pick(0.5, 0.3), 1 / s.sizes["p"]]
    if s.pick(False, True):
        factors = [s.apply("Mul", *factors[:2]), factors[2]]
    for at in g.random.permutation(len(factors)):
        offsets = s.apply("Mul", offsets, factors[at])
    return s.apply("Add", centre, offsets)


def sample_levels(s, levels, images, locations):
    """Each is [nm, d, q, p]."""
    g, one = s.g, 0.98 if s.flaw == "shift" else 1.0
    how = s.choose("grid", "whole", "each", "each", "pixels")
    how = how if s.choices["sampler"] in SAMPLERS[:2] else "pixels"

    def to_grid(value):
        is_double = s.choose("double", False, False, True)
        value = g.Cast(value, to=DOUBLE) if is_double else value
        two, half, minus = (g.Cast(n, to=DOUBLE) if is_double else n for n in (2.0, one / 2, -one))
        value = s.pick(
            lambda: s.apply("Add", s.apply("Mul", value, two), minus),
            lambda: s.apply("Mul", g.Sub(value, half), two),
            lambda: g.Add(g.Add(value, value), minus),
        )()
        return g.Cast(value, to=FLOAT) if is_double else value

    parts = s.unbind(to_grid(locations) if how == "whole" else locations, 3, len(levels))
    for level, image, part in zip(levels, images, parts, strict=True):
        s.sizes |= level
        places = s.pick("q p", "q p", "p q", "qp 1")
        part = s.arrange(part, "n q m p 2", f"nm {places} 2")
        if how == "pixels":
            pixels = g.Sub(s.apply("Mul", part, s.real(level["w"], level["h"])), 0.5)
            samples = s.sample(image, *s.unbind(pixels, 3, 2)[::-1], places)
        else:
            samples = s.spoil(s.grid_sample(image, part if how == "whole" else to_grid(part)))
        yield s.arrange(samples, f"nm d {places}", "nm d q p")


LAYERS = {"convolution": convolution, "dcnv3": dcnv3, "attention": attention}
