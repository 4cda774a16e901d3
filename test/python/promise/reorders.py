"""Graphs in which a node of ours takes over, or changes places with, the layer before it."""

from tool.building import Graph

from .layers import CONVOLUTIONS, _input, _neighbours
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


FAMILIES = {"module": module}
