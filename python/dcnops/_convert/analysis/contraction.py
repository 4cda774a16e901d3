"""ReduceSum, MatMul, Gemm, Einsum and Conv, all as sums of products over strided operands."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis.indexing import broadcast, restride, strides_of
from dcnops._convert.analysis.normal import NormalForm, Step
from dcnops._errors import Refusal
from dcnops._graph.polynomial import is_number

Labels = Sequence[Hashable]


@dataclass
class Contraction:
    sizes: dict[Hashable, int]
    kept: Labels
    """The labels of the result's axes. The others are summed over."""
    strides: list[dict[Hashable, int]]
    """Of each factor, by label."""
    scale: float = 1

    @property
    def terms(self) -> int:
        return math.prod(size for label, size in self.sizes.items() if label not in self.kept)

    def reads(self, index: np.ndarray, terms: int) -> list[np.ndarray]:
        """Each factor's index, with each column repeated for the first `terms` of its sum."""
        summed = [label for label in self.sizes if label not in self.kept]

        def part(at: np.ndarray, labels: Labels, strides: dict[Hashable, int]) -> np.ndarray:
            sizes = [self.sizes[label] for label in labels]
            return restride(at, sizes, [strides.get(label, 0) for label in labels])

        grids = (
            part(index, self.kept, strides)[..., None] + part(np.arange(terms), summed, strides)
            for strides in self.strides
        )
        return [grid.reshape(*index.shape[:-1], -1) for grid in grids]


def read(form: NormalForm, value: ir.Value) -> Contraction:
    step = form.step(value)
    shapes = [form.shape(factor) for factor in factors(step)]
    if step.op_type == "Conv":
        return _convolution(step, shapes[0], shapes[1], form.shape(value))
    labels, kept = _labels(form, step, [len(shape) for shape in shapes])
    result = Contraction({}, kept, [])
    for names, shape in zip(labels, shapes, strict=True):
        result.strides.append({})
        for name, size, stride in zip(names, shape, strides_of(shape), strict=True):
            if 1 not in (size, known := result.sizes.get(name, 1)) and size != known:
                raise Refusal("the factors of its product are not certain to be of one size")
            result.sizes[name] = known if size == 1 else size
            result.strides[-1][name] = result.strides[-1].get(name, 0) + stride * (size != 1)
    if step.op_type == "ReduceMean" and is_number(result.terms):
        result.scale = 1 / result.terms
    return result


def factors(step: Step) -> list[ir.Value]:
    return step.data if step.op_type == "Einsum" else step.data[:2]


def bias(form: NormalForm, value: ir.Value, index: np.ndarray) -> list[tuple[ir.Value, np.ndarray]]:
    """That of a Conv or a Gemm and its index, or nothing."""
    step, shape = form.step(value), form.shape(value)
    if step.op_type == "Conv":
        return [(b, index // math.prod(shape[2:]) % shape[1]) for b in step.data[2:]]
    return [(b, broadcast(form, value, b, index)) for b in step.data[len(factors(step)) :]]


def _labels(form: NormalForm, step: Step, ranks: list[int]) -> tuple[list[Labels], Labels]:
    """Of each factor's axes, and of the result's. Axes that broadcast count from the end."""
    if step.op_type == "Einsum":
        return _equation(step.settings["equation"].replace(" ", ""), ranks)
    if step.op_type.startswith("Reduce"):
        given = [axis for v in step.inputs[1:] if v for axis in form.array(v).ravel().tolist()]
        everything = () if step.settings.get("noop_with_empty_axes") else range(ranks[0])
        axes = {a % ranks[0] for a in step.settings.get("axes") or given or everything}
        return [range(ranks[0])], [axis for axis in range(ranks[0]) if axis not in axes]
    labels: list[Labels] = []
    for rank, pair, flag in zip(ranks, ("ik", "kj"), ("transA", "transB"), strict=True):
        matrix = pair[::-1] if step.settings.get(flag) else pair
        labels.append([*range(2 - rank, 0), *matrix] if rank > 1 else "k")
    outer = (label for label, rank in zip("ij", ranks, strict=True) if rank > 1)
    return labels, [*range(2 - max(ranks), 0), *outer]


def _equation(equation: str, ranks: list[int]) -> tuple[list[Labels], Labels]:
    def spell(term: str, hidden: int) -> Labels:
        before, dots, after = term.partition("...")
        return [*before, *range(-hidden if dots else 0, 0), *after]

    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    hidden = [rank - len(t.replace("...", "")) for rank, t in zip(ranks, terms, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    return list(map(spell, terms, hidden)), spell(right, max(hidden))


def _convolution(
    step: Step, x: Sequence[int], weight: Sequence[int], y: Sequence[int]
) -> Contraction:
    groups, axes = step.settings.get("group", 1), range(2, len(x))
    filters, by_x, by_weight = weight[0] // groups, strides_of(x), strides_of(weight)
    steps, gaps = (step.settings.get(name, [1] * len(axes)) for name in ("strides", "dilations"))
    sizes: dict[Hashable, int] = {"n": x[0], "group": groups, "filter": filters, "c": weight[1]}
    of_x: dict[Hashable, int] = {"n": by_x[0], "group": weight[1] * by_x[1], "c": by_x[1]}
    of_weight: dict[Hashable, int] = {"group": filters * by_weight[0], "filter": by_weight[0]}
    of_weight["c"] = by_weight[1]
    for axis, stride, gap in zip(axes, steps, gaps, strict=True):
        sizes[axis], of_x[axis] = y[axis], stride * by_x[axis]
        point = ("kernel", axis)
        sizes[point], of_x[point], of_weight[point] = (
            weight[axis],
            gap * by_x[axis],
            by_weight[axis],
        )
    return Contraction(sizes, ["n", "group", "filter", *axes], [of_x, of_weight])
