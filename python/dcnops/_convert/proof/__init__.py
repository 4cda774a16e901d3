"""Proves that a replacement computes what the graph does, for every input and at every size.

Both are written out as formulas for one element whose index is unknown: `formulas` follows it back
through the graph, and `layers` through our node. `comparison` then pairs their terms. Nothing is
run, and only constants are computed.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis.budget import Budget, Exhausted
from dcnops._convert.analysis.normal import Kind, NormalForm, between
from dcnops._convert.proof import indices, tables
from dcnops._convert.proof.algebra import Differs
from dcnops._convert.proof.comparison import LEAST_ROUNDING, Comparison, Rounding
from dcnops._convert.proof.layers import FormulasWithLayers
from dcnops._graph.polynomial import Expression, exact_quotient, is_number
from dcnops._graph.shapes import Shapes

_LONGEST = 2**20  # of the axes along which a constant may change

Digit = tuple[Expression, Any]
"""A part of the result's flat index: its stride, and its size or an array of its values."""


class Proof:
    """Of replacements for `value`, which may read only `leaves`, sizes and constants."""

    def __init__(
        self, shapes: Shapes, budget: Budget, value: ir.Value, leaves: Collection[ir.Value]
    ) -> None:
        self._form, self._value = NormalForm(shapes, shapes.exact, budget), value
        self._leaves, self._formulas = leaves, FormulasWithLayers(self._form, leaves)

    def require_equal(self, replacement: ir.Value) -> None:
        shape = self._form.shape(self._value)
        if self._form.shape(replacement) != shape:
            raise Differs("its result may have another shape")
        rounding, pending = self._rounding(replacement), [_digits(shape)]
        while pending:
            digits = pending.pop()
            try:
                self._compare(replacement, digits, rounding)
            except tables.Cases as cases:
                at = [at for at, digit in enumerate(digits) if _is_fixed(digit)][cases.axis]
                stride, members = digits[at]
                for part in cases.split(members):
                    pending.append([*digits[:at], (stride, part), *digits[at + 1 :]])
            except indices.Finer as finer:
                stride, size = finer.place.arguments
                parts = _digits([exact_quotient(size, finer.inner), finer.inner], stride)
                pending.append([d for d in digits if _is_fixed(d) or d[0] != stride] + parts)
            except RecursionError:
                raise Exhausted from None

    def _compare(self, replacement: ir.Value, digits: list[Digit], rounding: Rounding) -> None:
        formulas, algebra, flat = self._formulas, self._formulas.algebra, 0
        formulas.axes = 0
        for stride, extent in digits:
            if _is_fixed((stride, extent)):
                flat += stride * algebra.table(tables.along(formulas.axes, extent))
                formulas.axes += 1
            else:
                flat += stride * algebra.place(stride, extent)
        index = indices.unflatten(algebra, flat, self._form.shape(self._value))
        new, old = (formulas.element(value, index) for value in (replacement, self._value))
        Comparison(algebra, formulas.axes, rounding).require_equal(old, new)

    def _rounding(self, replacement: ir.Value) -> Rounding:
        """Coordinates are judged by their own constants, whatever the weights are stored as."""
        form = self._form

        def of(*ends: ir.Value) -> float:
            values = {*ends, *(v for end in ends for v in between(form, end, self._leaves))}
            sources = values | {
                s for value in values - {*self._leaves} for s in form.step(value).data
            }
            found = [2 * form.rounding(source) for source in sources if form.is_fixed(source)]
            return max([LEAST_ROUNDING, *found])

        steps = map(form.step, between(form, self._value, self._leaves))
        grids = [step.inputs[1] for step in steps if step.kind is Kind.SAMPLE]
        return Rounding(of(*grids or [self._value]), of(replacement))


def _digits(shape: Sequence[Expression], unit: Expression = 1) -> list[Digit]:
    return [
        (
            unit * math.prod(shape[axis + 1 :]),
            np.arange(size) if is_number(size) and size <= _LONGEST else size,
        )
        for axis, size in enumerate(shape)
        if size != 1
    ]


def _is_fixed(digit: Digit) -> bool:
    return isinstance(digit[1], np.ndarray)
