"""Seeded choices among the ways to write the same arithmetic in ONNX."""

import itertools
import math

import numpy as np
from onnx import TensorProto

from .building import Graph

FLOAT, DOUBLE, INT64 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64


class Speller:
    """Axes are named by letters, as in "nm d hw". A size is an int, or a value that holds one.

    `flaw` names one thing to get wrong, which makes a near miss. `choices` fixes some choices.
    """

    def __init__(self, seed, flaw=None, **choices):
        self.g, self.flaw, self.choices = Graph(17, seed=seed), flaw, choices
        self.sizes, self.leaks = {"1": 1}, []
        self.dynamic = self.choose("dynamic", False, True)

    def pick(self, *options):
        return options[self.g.random.integers(len(options))]

    def choose(self, name, *options):
        """A choice that holds for the whole model."""
        return self.choices.setdefault(name, self.pick(*options))

    def measure(self, value, axes, shape):
        """Names the axes of `value`. The batch and the last two are dynamic, if any is."""
        for axis, (letter, size) in enumerate(zip(axes, shape, strict=True)):
            varies = self.dynamic and axis != 1
            self.sizes[letter] = self.g.Gather(self.g.Shape(value), [axis]) if varies else size

    def size(self, letters):
        sizes = [self.sizes[letter] for letter in letters]
        product = math.prod(size for size in sizes if isinstance(size, int))
        for size in (size for size in sizes if isinstance(size, str)):
            product = size if product == 1 else self.g.Mul(size, self.vector(product))
        return product

    def plus(self, size, other):
        fixed = isinstance(size, int) and isinstance(other, int)
        return size + other if fixed else self.g.Add(self.vector(size), self.vector(other))

    def vector(self, *sizes):
        if all(isinstance(size, int) for size in sizes):
            return list(sizes)
        parts = [[size] if isinstance(size, int) else size for size in sizes]
        return self.g.Concat(*parts, axis=0) if parts[1:] else parts[0]

    def real(self, *sizes):
        vector = self.vector(*sizes)
        return self.g.Cast(vector, to=FLOAT) if isinstance(vector, str) else np.array(vector, float)

    def count(self, letter, axes):
        """0, 1, 2... along one of `axes`."""
        size, shape = self.sizes[letter], [-1 if axis == letter else 1 for axis in axes.split()]
        if isinstance(size, int):
            return np.arange(size, dtype=float).reshape(shape)
        numbers = self.g.Range(0, self.g.Squeeze(size), 1)
        return self.g.Reshape(self.g.Cast(numbers, to=FLOAT), shape)

    def apply(self, op_type, left, right):
        """Exporters work out what is constant."""
        if isinstance(left, str) or isinstance(right, str):
            swaps = op_type in ("Add", "Mul") and self.pick(False, True)
            return self.g.node(op_type, [right, left] if swaps else [left, right])
        functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
        return functions[op_type](left, right)

    def divide(self, value, by):
        if self.pick(False, True):
            return self.apply("Div", value, by)
        return self.apply("Mul", value, self.apply("Div", 1.0, by))

    def reshape(self, value, axes):
        sizes = [self.size(axis) for axis in axes.split()]
        if self.pick(False, False, True):
            sizes[self.g.random.integers(len(sizes))] = -1
        return self.g.Reshape(value, self.vector(*sizes))

    def arrange(self, value, source, target):
        """By a chain of its own choice, of Reshapes, Transposes and nodes that change nothing."""
        letters, wanted = ([c for c in axes if c not in " 1"] for axes in (source, target))
        if letters != wanted:
            value = value if source.split() == letters else self.reshape(value, " ".join(letters))
            detour = [list(self.g.random.permutation(letters))] * self.pick(0, 0, 1)
            for before, after in itertools.pairwise([letters, *detour, wanted]):
                value = self.g.Transpose(value, perm=[before.index(letter) for letter in after])
            source = " ".join(wanted)
        if source != target:
            value = self.reshape(value, target)
        extra = self.pick(*[None] * 8, "Identity", "Cast")
        if extra == "Cast" and self.choose("casts", True):
            return self.g.Cast(self.g.Cast(value, to=DOUBLE), to=FLOAT)
        return self.g.Identity(value) if extra else value

    def split(self, value, axis, sizes):
        g, how = self.g, self.choose("split", "Split", "Slice", "sequence")
        if how == "Split" and sizes[1:]:
            return g.Split(value, self.vector(*sizes), axis=axis, outputs=len(sizes))
        if how == "sequence":
            sequence = g.SplitToSequence(value, self.vector(*sizes), axis=axis)
            return [g.SequenceAt(sequence, at) for at in range(len(sizes))]
        bounds = itertools.pairwise(itertools.accumulate(sizes, self.plus, initial=0))
        return [g.Slice(value, self.vector(a), self.vector(b), [axis]) for a, b in bounds]

    def unbind(self, value, axis, count):
        if self.pick(False, True):
            return [self.g.Gather(value, at, axis=axis) for at in range(count)]
        return [self.g.Squeeze(part, [axis]) for part in self.split(value, axis, [1] * count)]

    def stack(self, values, axis):
        return self.g.Concat(*(self.g.Unsqueeze(value, [axis]) for value in values), axis=axis)

    def add(self, terms):
        if self.flaw == "difference":
            return self.g.Sub(self.g.Sum(*terms[:-1]), terms[-1])
        if self.pick(False, False, True):
            return self.g.Sum(*terms)
        total, *rest = [0.0] * self.pick(0, 1) + list(terms)
        for term in rest:
            total = self.apply("Add", total, term)
        return total

    def weighted_sum(self, samples, weights):
        """Of [nm, d, q, p] and [nm, q, p], over p."""
        g, how = self.g, self.choose("sum", "ReduceSum", "Einsum", "MatMul", "points first")
        if how == "Einsum":
            return g.Einsum(
                samples, weights, equation=self.pick("bdqp,bqp->bdq", "...dqp,...qp->...dq")
            )
        if how == "MatMul":
            rows = self.arrange(samples, "nm d q p", "nm q d p")
            product = g.MatMul(rows, self.arrange(weights, "nm q p", "nm q p 1"))
            return self.arrange(product, "nm q d 1", "nm d q")
        product = self.apply("Mul", samples, self.arrange(weights, "nm q p", "nm 1 q p"))
        if how == "points first":
            product = g.ReduceSum(self.arrange(product, "nm d q p", "p nm d q"), [0])
            return self.arrange(product, "1 nm d q", "nm d q")
        return g.ReduceSum(product, [self.pick(3, -1)], keepdims=0)

    def grid_sample(self, image, grid, aligned=0):
        aligned = 1 - aligned if self.flaw == "corners" else aligned
        mode, padding = int(self.flaw == "nearest"), 2 * (self.flaw == "reflection")
        if self.choices["sampler"] == "mmdeploy":
            codes = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": aligned}
            return self.g.node("grid_sampler", [image, grid], codes, "mmdeploy")
        names = {"mode": ("bilinear", "nearest")[mode], "align_corners": aligned}
        return self.g.GridSample(
            image, grid, **names, padding_mode=("zeros", "", "reflection")[padding]
        )

    def sample(self, image, y, x, places):
        """[nm, d, h, w] at pixels [nm, *places] gives [nm, d, *places]. There are two of those."""
        y = self.apply("Add", y, 0.1) if self.flaw == "shift" else y
        if self.choices["sampler"] in ("GridSample", "mmdeploy"):
            # Aligned corners cannot tell the places on a side of one pixel apart.
            is_thin = any(isinstance(n, int) and n == 1 for n in map(self.sizes.get, "hw"))
            aligned, pair = 0 if is_thin else self.choose("aligned", 0, 1), []
            for pixels, size in ((x, self.sizes["w"]), (y, self.sizes["h"])):
                centred = pixels if aligned else self.apply("Add", pixels, 0.5)
                span = self.apply("Sub", self.real(size), float(aligned))
                pair.append(self.g.Sub(self.divide(self.apply("Mul", centred, 2.0), span), 1.0))
            samples = self.grid_sample(image, self.stack(pair, 3), aligned)
        else:
            samples = self._gather_sample(image, y, x, places)
        return self.spoil(samples)

    def spoil(self, samples):
        if self.flaw == "leak":
            self.leaks.append(samples)
        return self.g.Relu(samples) if self.flaw == "relu" else samples

    def _gather_sample(self, image, y, x, places):
        """The zero border comes from a frame of zeros, or from a test of each corner."""
        g, margin = self.g, self.choose("margin", 0, 1, 1, 2)
        self.sizes |= {big: self.plus(self.sizes[big.lower()], 2 * margin) for big in "HW"}
        image = g.Pad(image, [0, 0, margin, margin] * 2) if margin else image
        sides = [self._sides(pixels, size, margin) for pixels, size in ((y, "H"), (x, "W"))]

        def wide(share):
            return self.arrange(share, f"nm {places}", f"nm 1 {places}")

        if margin and self.choose("lerp", False, True):
            (top, _), (bottom, down) = sides[0]
            (left, _), (right, across) = sides[1]
            ends = []
            for row in (top, bottom):
                first, last = (self._pixels(image, row, column, places) for column in (left, right))
                ends.append(g.Add(first, g.Mul(g.Sub(last, first), wide(across))))
            return g.Add(ends[0], g.Mul(wide(down), g.Sub(ends[1], ends[0])))
        return self.add(
            [
                self.apply("Mul", self._pixels(image, row, column, places), wide(g.Mul(a, b)))
                for (row, a), (column, b) in itertools.product(*sides)
            ]
        )

    def _sides(self, pixels, size, margin):
        """The index and the share of the two neighbours along one axis."""
        g, last = self.g, self.apply("Sub", self.real(self.sizes[size]), 1.0)
        last = g.Squeeze(last) if isinstance(last, str) else last[0]
        pixels = self.apply("Add", pixels, float(margin)) if margin else pixels
        if margin and self.choose("clamps first", False, True):
            pixels = g.Clip(pixels, 0.0, last)
        low = g.Floor(pixels)
        far = g.Sub(pixels, low)
        far = g.Mul(far, far) if self.flaw == "shares" else far
        sides = []
        for corner, share in ((low, g.Sub(1.0, far)), (g.Add(low, 1.0), far)):
            if not margin:
                inside = g.And(g.GreaterOrEqual(corner, 0.0), g.LessOrEqual(corner, last))
                how = self.choose("test", "Mul", "Where")
                share = (
                    g.Mul(share, g.Cast(inside, to=FLOAT))
                    if how == "Mul"
                    else g.Where(inside, share, 0.0)
                )
            inside = (
                g.Clip(corner, 0.0, last) if self.pick(0, 1) else g.Min(g.Max(corner, 0.0), last)
            )
            sides.append((g.Cast(inside, to=INT64), share))
        return sides

    def _pixels(self, image, row, column, places):
        g, how, flat = self.g, self.choices["sampler"], places.replace(" ", "")
        if how == "GatherND":
            last = self.arrange(image, "nm d H W", "nm H W d")
            pixels = g.GatherND(last, self.stack([row, column], 3), batch_dims=1)
            return self.arrange(pixels, f"nm {places} d", f"nm d {places}")
        index = g.Add(g.Mul(row, self.vector(self.sizes["W"])), column)
        if how == "GatherElements":
            wide = self.vector(self.size("nm"), self.sizes["d"], self.size(flat))
            index = g.Expand(self.reshape(index, f"nm 1 {flat}"), wide)
            pixels = g.GatherElements(self.arrange(image, "nm d H W", "nm d HW"), index, axis=2)
            return self.arrange(pixels, f"nm d {flat}", f"nm d {places}")
        self.sizes["b"] = self.size("nm")
        images = self.count("b", "b 1 1")
        images = g.Cast(images, to=INT64) if isinstance(images, str) else images.astype(np.int64)
        index = g.Add(index, self.apply("Mul", images, self.vector(self.size("HW"))))
        pixels = g.Gather(self.arrange(image, "nm d H W", "nmHW d"), index)
        return self.arrange(pixels, f"nm {places} d", f"nm d {places}")
