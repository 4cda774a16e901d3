"""The arithmetic of formulas: polynomials whose atoms are sizes, tables and these.

place       an index along an axis of dynamic size
over        a factor that makes its term a sum over an axis
load        an element of a tensor, at a flat index
inverse     one over an expression
coordinate  an expression that is rounded or compared
floor, max, above
            the steps and kinks. Each is a function of one coordinate, and of sizes
"""

import math
import operator
from typing import Any

from dcnops._convert.analysis.budget import Budget
from dcnops._convert.proof import tables
from dcnops._errors import Refusal
from dcnops._graph.polynomial import (
    Atom,
    Atoms,
    Expression,
    atoms_of,
    collect,
    from_terms,
    is_number,
    is_whole,
    leading_term,
    long_division,
    substitute,
    terms_of,
)
from dcnops._graph.sizes import SIZE, at_most, least

PLACE, OVER, LOAD, INVERSE = "place", "over", "load", "inverse"
COORDINATE, FLOOR, MAX, ABOVE = "coordinate", "floor", "max", "above"


class Differs(Refusal):
    def __init__(self, what: str) -> None:
        super().__init__(f"it looks like this layer, but {what}")


def is_piecewise(atom: Atom) -> bool:
    if atom.kind == LOAD:
        return any(map(is_piecewise, atoms_of(atom.arguments[1])))
    return atom.kind in (COORDINATE, FLOOR, MAX, ABOVE)


def is_size(expression: Expression) -> bool:
    return all(atom.kind == SIZE for atom in atoms_of(expression))


def bounds(expression: Expression) -> tuple[Any, Any]:
    """Two sizes between which it lies. Either may be None."""
    totals: list[Any] = [0, 0]
    for monomial, factor in collect(expression, lambda atom: atom.kind != SIZE).items():
        ends = (monomial[0].low, monomial[0].high) if monomial else (1, 1)
        if monomial and least(factor) < 0:
            ends = ends[::-1] if least(-factor) >= 0 else (None, None)
        totals = [
            None if monomial[1:] or total is None or end is None else total + end * factor
            for total, end in zip(totals, ends, strict=True)
        ]
    return totals[0], totals[1]


def lies_in(expression: Expression, first: Expression, last: Expression) -> bool:
    """Whether that is certain."""
    low, high = bounds(expression)
    return _ordered(first, low) and _ordered(high, last)


def split(expression: Expression) -> tuple[Expression, Expression, Expression]:
    """Into its piecewise terms, its smooth ones, and those that hold only sizes."""
    parts: tuple[list[Any], ...] = ([], [], [])
    for monomial, coefficient in terms_of(expression):
        is_pure = all(atom.kind == SIZE for atom in monomial)
        at = 2 if is_pure else 0 if any(map(is_piecewise, monomial)) else 1
        parts[at].append((monomial, coefficient))
    return from_terms(parts[0]), from_terms(parts[1]), from_terms(parts[2])


class Algebra:
    def __init__(self, budget: Budget) -> None:
        self.atoms, self._budget = Atoms(), budget
        self._coordinates: dict[Expression, Expression] = {}
        """Each smooth expression that was rounded or compared, in terms of its coordinate."""

    def table(self, array: Any) -> Expression:
        return tables.table(self.atoms, array)

    def place(self, stride: Expression, size: Expression) -> Expression:
        return self.atoms(PLACE, stride, size, low=0, high=size - 1)

    def load(self, tensor: Any, index: Expression) -> Expression:
        return self.atoms(LOAD, tensor, tables.canonical(self.atoms, index), is_whole=False)

    def add(self, *terms: Expression) -> Expression:
        """A sample's share is its coordinate less a rounded one, so coordinates are looked for."""
        total = sum(terms)
        piecewise, smooth, pure = split(total)
        known = self._coordinates.get(smooth) if piecewise else None
        return total if known is None else piecewise + known + pure

    def multiply(self, first: Expression, second: Expression) -> Expression:
        self._budget.spend(len([*terms_of(first)]) * len([*terms_of(second)]))
        if all(any(atom.kind == OVER for atom in atoms_of(e)) for e in (first, second)):
            raise Differs("it multiplies two sums")
        other, size = (first, second) if is_size(second) else (second, first)
        if not is_size(size):
            return first * second
        piecewise, smooth, pure = split(other)
        match list(terms_of(piecewise)):
            case [((Atom(kind="max", is_whole=False) as atom,), sign)] if not smooth:
                # A clamp before a change of units becomes one in the new units.
                if least(size) >= 0 and size != 1:
                    inner, bound = atom.arguments
                    scaled = self.multiply(self._without_coordinates(inner), size)
                    return sign * self.maximum(scaled, bound * size) + pure * size
        return self._cancelled(other, size)

    def divide(self, dividend: Expression, divisor: Expression) -> Expression:
        if not divisor:
            raise Differs("it divides by zero")
        if (numbers := tables.numbers(divisor)) is not None:
            return self.multiply(dividend, self.table(1 / numbers.astype(float)))
        if any(is_piecewise(atom) or atom.kind == OVER for atom in atoms_of(divisor)):
            raise Differs("it divides by a rounded coordinate or a sum")
        factor, total = leading_term(divisor)[1], 0
        inverse = self.atoms(INVERSE, divisor * (1 / factor), is_whole=False) * (1 / factor)
        for monomial, size in collect(dividend, lambda atom: atom.kind != SIZE).items():
            quotient, rest = long_division(size, divisor, operator.truediv)
            total += (size * inverse if rest else quotient) * from_terms([(monomial, 1)])
        return total

    def floor(self, real: Expression, towards_zero: bool = False) -> Expression:
        if is_whole(real):
            return real
        if is_number(real):
            return math.trunc(real) if towards_zero else math.floor(real)
        real = self.framed(real)
        ends = bounds(real)
        towards_zero &= not _ordered(0, ends[0])
        low, high = (
            self.floor(end, towards_zero)
            if end is not None and (is_number(end) or is_whole(end))
            else None
            for end in ends
        )
        return self.atoms(FLOOR, real, towards_zero, low=low, high=high)

    def maximum(self, first: Expression, second: Expression) -> Expression:
        real, bound = (first, second) if is_size(second) else (second, first)
        if not is_size(bound):
            self._require_one_case(first, second)
            raise Differs("it clamps to a tensor")
        low, high = bounds(real)
        if _ordered(bound, low):
            return real
        if is_number(bound) and is_whole(real) and (numbers := tables.numbers(real)) is not None:
            return self.table(numbers.clip(bound))
        if _ordered(high, bound):  # a pixel stays one that its coordinate picks
            if not split(real)[0]:
                return bound
            high = bound
        facts = {"low": bound, "high": high if _ordered(bound, high) else None}
        whole = is_whole(real) and is_whole(bound)
        return self.atoms(MAX, self.framed(real), bound, is_whole=whole, **facts)

    def minimum(self, first: Expression, second: Expression) -> Expression:
        return -self.maximum(-first, -second)

    def clamp(self, real: Expression, first: Expression, last: Expression) -> Expression:
        return self.minimum(self.maximum(real, first), last)

    def held_in(self, index: Expression, size: Expression) -> Expression:
        """Clamped to an axis, which is not empty if anything is read from it."""
        held = self.clamp(index, 0, size - 1)
        if lies_in(held, 0, size - 1):
            return held
        return self.atoms(MAX, held, 0, low=0, high=size - 1)

    def above(self, real: Expression, or_equal: bool = False) -> Expression:
        """1 where it is above zero, and else 0."""
        low, high = bounds(real)
        if low is not None and (least(low) > 0 or (or_equal and least(low) == 0)):
            return 1
        if high is not None and (least(-high) > 0 or (not or_equal and least(-high) == 0)):
            return 0
        if (numbers := tables.numbers(real)) is not None:
            return self.table(numbers >= 0 if or_equal else numbers > 0)
        return self.atoms(ABOVE, self.framed(real), or_equal, low=0, high=1)

    def framed(self, real: Expression) -> Expression:
        """As a function of one coordinate, and of sizes."""
        piecewise, smooth, pure = split(real)
        fixed = collect(smooth, lambda atom: not tables.is_table(atom)).get((), 0)
        if fixed and len({*tables.extremes(fixed)}) == 1:  # its tables cancel
            smooth, pure = smooth - fixed, pure + tables.extremes(fixed)[0]
        if smooth and smooth not in self._coordinates:
            if piecewise:
                self._require_one_case(smooth)
                raise Differs("it rounds or clamps a mixture of coordinates")
            data = from_terms(t for t in terms_of(smooth) if any(a.kind == LOAD for a in t[0]))
            sign = 1 if leading_term(data or smooth)[1] > 0 else -1
            rest = from_terms((monomial, c - round(c)) for monomial, c in terms_of(pure))
            coordinate = self.atoms(COORDINATE, (smooth + rest) * sign, is_whole=False)
            self._coordinates[smooth] = coordinate * sign - rest
            self._coordinates[-smooth] = -self._coordinates[smooth]
        return piecewise + (smooth and self._coordinates[smooth]) + pure

    def _without_coordinates(self, real: Expression) -> Expression:
        return substitute(real, lambda a: a.arguments[0] if a.kind == COORDINATE else None)

    def _cancelled(self, other: Expression, size: Expression) -> Expression:
        if is_number(size):
            return from_terms((m, _rounded(c * size)) for m, c in terms_of(other))
        total = 0
        for inverses, rest in collect(other, lambda atom: atom.kind == INVERSE).items():
            factor, kept = size, 1
            for atom in inverses:
                quotient, left = long_division(factor, atom.arguments[0], operator.truediv)
                factor, kept = (factor, kept * self.atoms.alone(atom)) if left else (quotient, kept)
            total += rest * factor * kept
        return total

    def _require_one_case(self, *expressions: Expression) -> None:
        """A table of bounds, or of the steps to a sample's corners, is taken a number at a time."""
        for expression in expressions:
            unknowns = [atom for atom in atoms_of(expression) if atom.kind != SIZE]
            if unknowns and all(map(tables.is_table, unknowns)):
                raise tables.Cases(unknowns[0].arguments[0])


def _rounded(number: float) -> float:
    """Without the error of a division and a multiplication in double."""
    if isinstance(number, int):
        return number
    return (
        round(2 * number) / 2
        if abs(number) > 0.4 and abs(math.remainder(number, 0.5)) < 1e-13
        else number
    )


def _ordered(small: Expression | None, large: Expression | None) -> bool:
    return small is not None and large is not None and at_most(small, large)
