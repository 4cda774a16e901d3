"""Writes an element of a tensor as a formula in the elements of a few tensors upstream."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import contraction, indexing, quantised
from dcnops._convert.analysis.normal import GATHERS, SCATTERS, Kind, NormalForm, Step, border_of
from dcnops._convert.proof import indices, sampling, tables
from dcnops._convert.proof.algebra import OVER, Algebra, Differs, bounds, lies_in
from dcnops._convert.proof.indices import Index, Unaligned
from dcnops._graph.polynomial import Expression, is_number, is_whole
from dcnops._graph.query import made_by
from dcnops._graph.sizes import at_most

_WHOLE = (ir.DataType.INT32, ir.DataType.INT64)
_LARGE = 2**20
_PLAIN = ("Expand", "Tile", "Reshape", "Unsqueeze", "Transpose", "Concat", "Add", "Mul")
_BOOL = ir.DataType.BOOL


class NotFinite(Differs):
    def __init__(self) -> None:
        super().__init__("it holds a constant that is not finite")


class Formulas:
    """Each node on the way is either understood exactly, or ends the formula as a load."""

    def __init__(self, form: NormalForm, leaves: Collection[ir.Value]) -> None:
        self.form, self.algebra, self._leaves = form, Algebra(form.budget), leaves
        self.axes = 0
        """How many are in use: those of the result, and one for each sum that is open."""
        self._known: dict[tuple[ir.Value, Index, int], Expression] = {}

    def element(self, value: ir.Value, index: Index) -> Expression:
        key = (value, index, self.axes)
        if key not in self._known:
            self._known[key] = self._element(value, index)
        return self._known[key]

    def total(self, count: Expression, term: Callable[[Expression], Expression]) -> Expression:
        """The sum of `term` over 0 to `count`."""
        if not is_number(count):
            raise Differs("the length of its sum changes with the input")
        result, axis, pending = 0, self.axes, [np.arange(count)]
        self.axes += 1
        try:
            while pending:
                members = pending.pop()
                over = self.algebra.atoms(OVER, axis, len(members)) if len(members) > 1 else 1
                try:
                    result += term(self.algebra.table(tables.along(axis, members))) * over
                except tables.Cases as cases:
                    if cases.axis != axis:
                        raise
                    pending += cases.split(members)
        finally:
            self.axes = axis
        return result

    def _element(self, value: ir.Value, index: Index) -> Expression:
        form, shape = self.form, self.form.shape(value)
        step = form.step(value)
        is_sizes = form.is_constant(value) and form.shapes.dtype(value) in (*_WHOLE, _BOOL)
        # A grid that the model spreads over its batch is quicker to follow than to compute.
        is_spread = form.is_fixed(value) and form.size(value) > _LARGE and made_by(value, *_PLAIN)
        if (form.is_fixed(value) or (is_sizes and value not in self._leaves)) and not is_spread:
            found = self._constant(value, index)
        elif value in self._leaves and not is_spread:
            found = None
        elif step.op_type in GATHERS and step.kind is not Kind.OTHER:
            found = self._gathered(step, index, shape)
        elif step.kind is Kind.MOVE:
            found = self._as_stored(value, self._moved(value, step, index, shape))
        elif step.kind is Kind.MAP:
            found = self._mapped(value, step, index, shape)
        elif step.kind is Kind.SUM:
            found = self._contracted(value, step, index, shape)
        elif step.kind is Kind.SAMPLE:
            found = self._sampled(step, index)
        else:
            found = self._generated(value, step, index)
        return self.algebra.load(value, indices.flatten(index, shape)) if found is None else found

    def _constant(self, value: ir.Value, index: Index) -> Expression | None:
        places = list(map(tables.numbers, index))
        if any(at is None for at in places):
            return None
        array = self.form.array(value)
        if array.dtype == object:
            choice = np.arange(array.size).reshape(array.shape)[tuple(places)]
            labels = np.array([array.ravel().tolist().index(size) for size in array.flat])
            return array.flat[_one_case(labels[choice])]
        picked = np.asarray(array[tuple(places)])
        if picked.dtype.kind == "f" and not np.isfinite(picked).all():
            if tables.shrunk(picked).ndim or np.isnan(picked).any():
                raise NotFinite
            return picked.flat[0].item()  # which may be a bound
        return tables.separated(self.algebra.atoms, picked, 2 * self.form.rounding(value))

    def _generated(self, value: ir.Value, step: Step, index: Index) -> Expression | None:
        if (step.domain, step.op_type) == ("", "Range"):
            start, stride = (self._scalar(step.inputs[at]) for at in (0, 2))
            return start + self.algebra.multiply(index[0], stride)
        if (step.domain, step.op_type) == ("", "ConstantOfShape"):
            return step.settings["value"].numpy().item() if "value" in step.settings else 0
        return None

    def _as_stored(self, value: ir.Value, element: Expression) -> Expression:
        """Quantised arithmetic counts as exact, but a constant keeps the value that it is given."""
        given = quantised.parameters(value) if made_by(value, "QuantizeLinear") else None
        if not given or (real := tables.numbers(element)) is None:
            return element
        scale, zero, *_ = (*map(self.form.shapes.constant, given), np.zeros((), np.uint8))
        if scale is None or zero is None or scale.size > 1 or zero.dtype.kind not in "iu":
            return element
        limits = np.iinfo(zero.dtype)
        codes = np.clip((real / scale.item()).round() + zero.item(), limits.min, limits.max)
        return self.algebra.table((codes - zero.item()) * scale.item())

    def _scalar(self, value: ir.Value) -> Expression:
        return self.element(value, (0,) * len(self.form.shape(value)))

    def _moved(self, value: ir.Value, step: Step, index: Index, shape: Index) -> Expression:
        algebra, source = self.algebra, step.inputs[0]
        if step.op_type == "Concat":
            return self._concatenated(step, index, shape)
        own = self.form.shape(source)
        if step.op_type == "Pad":
            return self._padded(
                source, tuple(map(sum, zip(index, step.settings["starts"], strict=True)))
            )
        if step.op_type in SCATTERS:
            flat = tables.numbers(indices.flatten(index, shape))
            if flat is None:
                raise Unaligned
            is_update, at = indexing.scattered(self.form, value, flat)
            source = step.data[_one_case(is_update)]
            index = indices.unflatten(algebra, algebra.table(at), self.form.shape(source))
        elif step.op_type == "Slice":
            lines = zip(index, step.settings["starts"], step.settings["steps"], strict=True)
            index = tuple(start + at * stride for at, start, stride in lines)
        elif step.op_type == "Expand":
            index = indices.broadcast(index, shape, own)
        elif step.op_type == "Tile":
            pairs = zip(index, own, strict=True)
            index = tuple(indices.divide(algebra, at, size)[1] for at, size in pairs)
        elif step.op_type in ("Reshape", "Cast"):
            index = indices.reshape(algebra, index, shape, own)
        else:
            sizes, order = indexing.transposition(step, own)
            index = indices.reshape(algebra, index, shape, [sizes[axis] for axis in order])
            index = indices.reshape(algebra, tuple(index[a] for a in np.argsort(order)), sizes, own)
        return self.element(source, index)

    def _concatenated(self, step: Step, index: Index, shape: Index) -> Expression:
        axis, start, parts = step.settings["axis"] % len(shape), 0, []
        for source in step.inputs:
            own = self.form.trace.shape(source)
            if own is None or (*own[:axis], *own[axis + 1 :]) != (
                *shape[:axis],
                *shape[axis + 1 :],
            ):
                raise Unaligned
            if own[axis] != 0:
                parts.append((source, start, own[axis]))
            start += own[axis]

        def within(start: Expression) -> Index:
            return (*index[:axis], index[axis] - start, *index[axis + 1 :])

        for source, first, length in parts:
            if lies_in(index[axis], first, first + length - 1):
                return self.element(source, within(first))
        places, starts = tables.numbers(index[axis]), [first for _, first, _ in parts]
        if places is not None and all(map(is_number, starts)):
            source, first, _ = parts[_one_case(np.searchsorted(starts, places, "right") - 1)]
            return self.element(source, within(first))
        return sum(self._padded(source, within(first)) for source, first, _ in parts)

    def _padded(self, source: ir.Value, index: Index) -> Expression:
        """Zero where the index lies outside."""
        algebra, inside, held = self.algebra, 1, []
        for at, size in zip(index, self.form.shape(source), strict=True):
            places = tables.numbers(at)
            if places is not None and is_number(size):
                inside *= _one_case((places >= 0) & (places < size))
            elif not lies_in(at, 0, size - 1):
                inside *= algebra.above(at, or_equal=True) * algebra.above(size - 1 - at, True)
                at = algebra.held_in(at, size)
            held.append(at)
        return inside and inside * self.element(source, tuple(held))

    def _gathered(self, step: Step, index: Index, shape: Index) -> Expression:
        (data, where), own = step.inputs, self.form.shape(step.inputs[0])
        axis, rank = step.settings.get("axis", 0) % len(own), len(self.form.shape(where))
        if step.op_type == "GatherND":
            axis, depth = step.settings.get("batch_dims", 0), self.form.shape(where)[-1]
            reads, rest = [(*index[: rank - 1], k) for k in range(depth)], index[rank - 1 :]
        elif step.op_type == "Gather":
            reads, rest = [index[axis : axis + rank]], index[axis + rank :]
        else:
            reads, rest = [index], index[axis + 1 :]
        found = [*index[:axis], *(self.element(where, read) for read in reads), *rest]
        return self.element(
            data, tuple(itertools.starmap(self._inside, zip(found, own, strict=True)))
        )

    def _inside(self, at: Expression, size: Expression) -> Expression:
        """An index that counts from the start, as a gather's may not."""
        if lies_in(at, 0, size - 1):
            return at
        if lies_in(at, -size, -1):
            return at + size
        if (places := tables.numbers(at)) is not None and is_number(size):
            return self.algebra.table(places % size)
        raise Differs("it may read outside its input")

    def _mapped(self, value: ir.Value, step: Step, index: Index, shape: Index) -> Expression | None:
        algebra, dtype = self.algebra, self.form.shapes.dtype(value)
        inputs = [
            source
            and self.element(source, indices.broadcast(index, shape, self.form.shape(source)))
            for source in step.inputs
        ]
        if step.op_type in ("Clip", "Min", "Max"):
            return _clamped(algebra, step.op_type, inputs)
        if not all(not is_number(each) or math.isfinite(each) for each in inputs):
            raise NotFinite
        if step.op_type == "Cast":
            if dtype == _BOOL:
                is_bit = is_whole(inputs[0]) and lies_in(inputs[0], 0, 1)
                return inputs[0] if is_bit else algebra.above(inputs[0]) + algebra.above(-inputs[0])
            return algebra.floor(inputs[0], towards_zero=True) if dtype in _WHOLE else None
        is_real = bool(quantised.parameters(value) or (dtype and dtype.is_floating_point()))
        if not (is_real or dtype in (*_WHOLE, _BOOL)):
            return None  # it may wrap around
        return _arithmetic(algebra, step.op_type, inputs, is_real)

    def _contracted(self, value: ir.Value, step: Step, index: Index, shape: Index) -> Expression:
        product, algebra = contraction.read(self.form, value), self.algebra
        summed = [label for label in product.sizes if label not in product.kept]
        outer = indices.reshape(algebra, index, shape, [product.sizes[k] for k in product.kept])

        def term(number: Expression) -> Expression:
            inner = indices.unflatten(algebra, number, [product.sizes[k] for k in summed])
            at = dict(zip((*product.kept, *summed), (*outer, *inner), strict=True))
            result = product.scale
            for factor, strides in zip(contraction.factors(step), product.strides, strict=True):
                flat = sum(at[label] * stride for label, stride in strides.items())
                own = indices.unflatten(algebra, flat, self.form.shape(factor))
                result = algebra.multiply(result, self.element(factor, own))
            return result

        result = self.total(product.terms, term)
        for bias in step.data[len(contraction.factors(step)) :]:
            own = self.form.shape(bias)
            at = index[1:2] if step.op_type == "Conv" else indices.broadcast(index, shape, own)
            result += self.element(bias, at)
        return result

    def _sampled(self, step: Step, index: Index) -> Expression:
        (image, grid), (number, channel, *place) = step.inputs, index
        shape, inset = self.form.shape(image), step.settings.get("align_corners", 0)
        if len(shape) != 4 or shape[0] != self.form.shape(grid)[0]:
            raise Unaligned
        pixel = [
            self.algebra.multiply(self.element(grid, (number, *place, at)), (size - inset) * 0.5)
            + (size - 1) * 0.5
            for at, size in zip((1, 0), shape[2:], strict=True)
        ]
        return sampling.bilinear(
            self.algebra,
            lambda row, column: self.element(image, (number, channel, row, column)),
            pixel,
            shape[2:],
            border_of(step),
        )


def _one_case(choice: Any) -> Any:
    choice = tables.shrunk(choice)
    if choice.ndim:
        raise tables.Cases(choice)
    return choice.item()


def _clamped(algebra: Algebra, op_type: str, inputs: Sequence[Any]) -> Expression:
    """A bound that is infinite, or the largest float, is none."""
    first, *others = sorted(inputs, key=is_number) if op_type != "Clip" else inputs
    signs = (1, -1) if op_type == "Clip" else itertools.repeat(1 if op_type == "Max" else -1)
    for bound, sign in zip(others, signs, strict=False):
        if bound is not None and not at_most(sign * bound, -3e38):
            if at_most(3e38, sign * bound):
                raise NotFinite
            first = sign * algebra.maximum(sign * first, sign * bound)
    return first


def _arithmetic(algebra: Algebra, op_type: str, inputs: list[Any], is_real: bool) -> Any:
    match op_type, inputs:
        case ("Add" | "Sum", _):
            return algebra.add(*inputs)
        case "Sub", [a, b]:
            return algebra.add(a, -b)
        case "Neg", [a]:
            return -a
        case ("Mul" | "And", [a, b]):
            return algebra.multiply(a, b)
        case "Div", [a, b] if is_real:
            return algebra.divide(a, b)
        case ("Div" | "Mod", [a, b]) if (low := bounds(a)[0]) is not None and at_most(0, low):
            return indices.divide(algebra, a, b)[op_type == "Mod"] if is_whole(a + b) else None
        case "Floor", [a]:
            return algebra.floor(a)
        case "Ceil", [a]:
            return -algebra.floor(-a)
        case "Relu", [a]:
            return algebra.maximum(a, 0)
        case "Abs", [a]:
            return algebra.maximum(a, 0) + algebra.maximum(-a, 0)
        case ("Greater" | "GreaterOrEqual", [a, b]) | ("Less" | "LessOrEqual", [b, a]):
            return algebra.above(algebra.add(a, -b), op_type.endswith("Equal"))
        case "Equal", [a, b]:
            return algebra.above(algebra.add(a, -b), True) * algebra.above(algebra.add(b, -a), True)
        case "Not", [a]:
            return 1 - a
        case "Or", [a, b]:
            return a + b - a * b
        case "Where", [condition, a, b]:
            return algebra.multiply(condition, a) + algebra.multiply(1 - condition, b)
    return None
