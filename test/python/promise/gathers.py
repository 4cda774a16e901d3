"""Layers that no exporter has a node for, and that are spelled as gathers."""

import itertools

import numpy as np
from tool.building import Graph
from tool.speller import FLOAT, INT64

from .layers import ATTENTIONS, CONVOLUTIONS, _input, _sizes
from .subject import Subject, pick


class _Map:
    """An image of two channels, and its pixels at whole coordinates."""

    def __init__(self, random):
        self.g = g = Graph(pick(random, 16, 17, 19), seed=random.integers(2**32))
        self.batch, self.extent = pick(random, "n", 1, 2), pick(random, (7, 9), (6, 11), ("h", "w"))
        self.x = _input(g, "x", self.batch, 2, *self.extent)

    def size(self, axis):
        size = self.extent[axis]
        if isinstance(size, int):
            return float(size)
        return self.g.Cast(self.g.Gather(self.g.Shape(self.x), 2 + axis), to=FLOAT)

    def line(self, axis):
        line = self.g.Range(0.0, self.size(axis), 1.0)
        return self.g.Unsqueeze(line, [1 - axis])

    def head(self, channels):
        return self.g.Conv(self.x, self.g.noise(channels, 2, 3, 3, scale=0.4), pads=[1] * 4)

    def held(self, corner, axis, past=0.0):
        return self.g.Clip(corner, 0.0, self.g.Add(self.size(axis), past - 1))

    def pixels(self, row, column):
        """[n, ...] gives [n, 2, ...]."""
        g, width = self.g, _sizes(self.g, self.x, 3)
        flat = g.Add(g.Mul(g.Cast(row, to=INT64), width), g.Cast(column, to=INT64))
        index = g.Expand(g.Unsqueeze(g.Flatten(flat), [1]), [1, 2, 1])
        picked = g.GatherElements(g.Reshape(self.x, [0, 2, -1]), index, axis=2)
        return g.Reshape(picked, g.Concat([0, 2], g.Shape(flat, start=1), axis=0))

    def sample(self, y, x, rule):
        g = self.g
        sides = [self._sides(at, axis, rule) for axis, at in enumerate((y, x))]
        terms = (
            g.Mul(self.pixels(row, column), g.Unsqueeze(g.Mul(a, b), [1]))
            for (row, a), (column, b) in itertools.product(*sides)
        )
        return g.Sum(*terms)

    def _sides(self, at, axis, rule):
        g = self.g
        corners = [low := g.Floor(at), g.Add(low, 1.0)]
        near, far = (self.held(corner, axis) for corner in corners)
        if rule == "doubled":
            at = self.held(at, axis)
            shares = g.Add(1.0, g.Sub(near, at)), g.Sub(1.0, g.Sub(far, at))
        else:
            past = {"inside": 1.0, "dropped": 0.0}.get(rule)
            first, last = corners if past is None else (self.held(c, axis, past) for c in corners)
            shares = g.Sub(last, at), g.Sub(at, first)
        return zip((near, far), shares, strict=True)

    def filtered(self, samples, points):
        g = self.g
        shape = g.Concat([0, 2 * points], _sizes(g, self.x, 2, 3), axis=0)
        return g.model(g.Conv(g.Reshape(samples, shape), g.noise(3, 2 * points, 1, 1)))


def any_points(random):
    image, points = _Map(random), pick(random, 2, 3, 5)
    g, starts = image.g, random.integers(-1, 3, (2, points, 1, 1)) * pick(random, 1.0, 1.1)
    y, x = (g.Add(g.Add(image.head(points), starts[a]), image.line(a)) for a in (0, 1))
    samples = image.sample(y, x, pick(random, "doubled", "doubled", "clamp", "dropped"))
    return Subject(image.filtered(samples, points), CONVOLUTIONS)


def snake(random):
    image, points, bent = _Map(random), pick(random, 3, 5), pick(random, 0, 1)
    g, at = image.g, [None, None]
    at[bent] = g.Add(g.CumSum(g.Tanh(image.head(points)), 1), image.line(bent))
    steps = np.arange(points).reshape(-1, 1, 1) - points // 2.0
    at[1 - bent] = g.Expand(g.Add(steps, image.line(1 - bent)), g.Shape(at[bent]))
    samples = image.sample(*at, pick(random, "inside", "dropped"))
    return Subject(image.filtered(samples, points), CONVOLUTIONS)


def warp(random):
    image = _Map(random)
    g, flow = image.g, image.head(2)
    y, x = (g.Add(g.Gather(flow, axis, axis=1), image.line(axis)) for axis in (0, 1))
    return Subject(g.model(image.sample(y, x, "clamp")), {"Sample"})


def nearest(random):
    image, queries = _Map(random), pick(random, "q", 5)
    g, pixel = image.g, []
    locations = _input(g, "points", image.batch, queries, 3, 2)
    for axis in (0, 1):
        scaled = g.Mul(g.Gather(locations, 1 - axis, axis=3), image.size(axis))
        whole = g.Cast(g.Add(scaled, 0.5), to=INT64)
        pixel.append(g.Clip(whole, 0, g.Sub(g.Gather(g.Shape(image.x), 2 + axis), 1)))
    weights = _input(g, "weights", image.batch, 1, queries, 3)
    total = g.ReduceSum(g.Mul(image.pixels(*pixel), weights), [3], keepdims=0)
    return Subject(g.model(total), ATTENTIONS)


FAMILIES = {family.__name__: family for family in (any_points, snake, warp, nearest)}
