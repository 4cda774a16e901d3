"""Sizes as expressions in the inputs' axes, and what can be proved about them.

What cannot be written as a polynomial is an atom of its own, so sizes that are the same expression
are equal for every input. An axis of an input is taken to be at least 1.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from dcnops._graph.polynomial import (
    Atom,
    Atoms,
    Expression,
    atoms_of,
    constant_term,
    exact_quotient,
    from_terms,
    is_number,
    is_whole,
    leading_term,
    substitute,
    terms_of,
)

SIZE = "size"
"""The kind of every atom here."""
_FINEST = 256  # A multiple of a size by 1 / 256 is exact in float32, for any size of an image.


def least(size: Expression) -> float:
    """A number that `size` is never below."""
    if is_number(size):
        return size
    capped = from_terms(
        ((), c * m[0].high) if c < 0 and len(m) == 1 and m[0].high is not None else (m, c)
        for m, c in terms_of(size)
    )
    if any(atom.low is None for atom in atoms_of(capped)):
        return -math.inf
    if all(c > 0 and all(atom.low >= 0 for atom in m) for m, c in terms_of(capped) if m):
        return substitute(capped, lambda atom: atom.low)
    above = substitute(capped, lambda atom: Atoms.alone(atom) + atom.low)
    return constant_term(above) if all(c > 0 for m, c in terms_of(above) if m) else -math.inf


def at_most(small: Expression, large: Expression) -> bool:
    """Whether that is certain."""
    return least(large - small) >= 0


class Sizes:
    """The atoms of one model."""

    def __init__(self) -> None:
        self._atoms = Atoms()
        self._equal: dict[Atom, Expression] = {}
        self.measured: set[Expression] = set()
        """The sizes that the model has read off its tensors."""

    def unknown(self, *key: Any, low: float = 0, high: float = math.inf, whole: bool = True) -> Any:
        """The same key gives the same atom."""
        low, high = (bound if math.isfinite(bound) else None for bound in (low, high))  # type: ignore
        return self._atoms(SIZE, *key, low=low, high=high, is_whole=whole)

    def equate(self, first: Expression, second: Expression) -> None:
        """Notes that the model runs only where they are equal."""
        (difference,) = self.resolved((first - second,))
        for atom in atoms_of(difference):
            while least(factor := Atoms.alone(atom)) > 0 and not is_number(difference):
                if (rest := exact_quotient(difference, factor)) is None:
                    break
                difference = rest
        if is_number(difference):
            return
        newest = max(atoms_of(difference), key=lambda atom: atom.serial)
        factor = difference.terms.get((newest,))
        value = factor and exact_quotient(Atoms.alone(newest) * factor - difference, factor)
        if value and newest not in atoms_of(value) and least(value) >= 0:
            self._equal[newest] = value

    def require_positive(self, size: Expression) -> None:
        """Notes that the model runs only where it is."""
        match list(terms_of(size - constant_term(size))):
            case [((atom,), 1)] if atom.low is not None:
                atom.low = max(atom.low, 1 - constant_term(size))

    def is_filled(self, size: Expression) -> bool:
        """Whether it is positive as long as no tensor is empty."""

        def raised(atom: Atom) -> Expression | None:
            alone = Atoms.alone(atom)
            return alone + 1 if atom.low == 0 and alone in self.measured else None

        return (size in self.measured and size != 0) or least(substitute(size, raised)) > 0

    def resolved(self, sizes: tuple[Expression, ...]) -> tuple[Expression, ...]:
        """In the oldest atoms, by what is known to be equal."""
        while self._equal and not self._equal.keys().isdisjoint(atoms_of(*sizes)):
            sizes = tuple(substitute(size, self._equal.get) for size in sizes)
        return sizes

    def floor(self, size: Expression, divisor: int = 1) -> Expression:
        """Of `size` / `divisor`."""
        if not all(atom.is_whole for atom in atoms_of(size)):
            return self._function("real floor", size, divisor, low=least(size) // divisor)
        scale = math.lcm(*(Fraction(c).denominator for _, c in terms_of(size)))
        divisor, terms = divisor * scale, [(m, int(c * scale)) for m, c in terms_of(size)]
        whole = from_terms((m, c // divisor) for m, c in terms)
        rest = from_terms((m, c % divisor) for m, c in terms)
        if is_number(rest):
            return whole
        common = math.gcd(divisor, *(c for m, c in terms_of(rest) if m))
        rest, divisor = from_terms((m, c // common) for m, c in terms_of(rest)), divisor // common
        match leading_term(rest):
            case (Atom(arguments=("floor", inner, by)) as atom,), 1:  # as in a stack of strides
                outer = rest - Atoms.alone(atom)
                return whole + self.floor(inner + outer * by, by * divisor)
        return whole + self._function("floor", rest, divisor, low=least(rest) // divisor)

    def broadcast(self, sizes: Sequence[Expression]) -> Expression:
        """Sizes that broadcast are equal, or else one of them is 1."""
        members = set[Expression]()
        for size in sizes:
            match list(terms_of(size)):
                case [((Atom(arguments=("broadcast", parts)),), 1)]:
                    members |= parts
                case _:
                    members |= {size} - {1}
        larger = [size for size in sizes if size == 0 or least(size) > 1]
        if larger or len(members) < 2:
            return (
                min(larger, key=lambda size: not is_number(size)) if larger else max(members or {1})
            )
        return self.unknown("broadcast", frozenset(members), low=min(map(least, members)))

    def minimum(self, first: Expression, second: Expression) -> Expression:
        if at_most(first, second) or at_most(second, first):
            return first if at_most(first, second) else second
        return self._function("Min", first, second, low=min(least(first), least(second)))

    def maximum(self, first: Expression, second: Expression) -> Expression:
        if at_most(first, second) or at_most(second, first):
            return second if at_most(first, second) else first
        return self._function("Max", first, second, low=max(least(first), least(second)))

    def apply(self, op_type: str, inputs: list[Any], is_real: bool) -> Expression:
        """One element of an operator's result. `is_real` tells whether that is floating point."""
        if (result := self._simplified(op_type, inputs, is_real)) is not None:
            return result
        keeps_sign = op_type in ("Mul", "Div", "Add", "Where") and min(map(least, inputs)) >= 0
        low = 0 if keeps_sign else -math.inf
        return self.unknown(op_type, is_real, *inputs, low=low, whole=not is_real)

    def _simplified(self, op_type: str, inputs: list[Any], is_real: bool) -> Expression | None:
        result = None
        match op_type, inputs:
            case ("Add" | "Sum", _):
                result = sum(inputs)
            case "Sub", [a, b]:
                result = a - b
            case "Neg", [a]:
                result = -a
            case "Mul", [a, b]:
                result = a * b
            case "Div", [a, b] if is_real and b and is_number(b) and math.log2(abs(b)) % 1 == 0:
                result = a * (1 / b)
            case "Div", [a, b] if not is_real and least(b) > 0 and least(a) >= 0:
                return self.floor(a, b) if is_number(b) else exact_quotient(a, b)
            case "Mod", [a, int(b)] if b > 0:
                rest = from_terms((m, c % b) for m, c in terms_of(a))
                return rest if is_number(rest) else self.unknown("Mod", rest, b, high=b - 1)
            case "Cast", [a] if is_real or is_whole(a):
                return a if is_real else from_terms((m, int(c)) for m, c in terms_of(a))
            case ("Floor" | "Cast", [a]) if op_type == "Floor" or least(a) >= 0:
                return self.floor(a)
            case "Ceil", [a] if _is_exact(a):
                return self.floor(a + (1 - 1 / _FINEST))
            case ("Min" | "Max", [a, b]):
                return (self.minimum if op_type == "Min" else self.maximum)(a, b)
            case "Where", [condition, a, b] if is_number(condition) or a == b:
                return a if condition else b
            case "Equal", [a, b] if a == b or max(least(a - b), least(b - a)) > 0:
                return a == b
            case ("Less", [a, b]) | ("Greater", [b, a]) if least(b - a) > 0 or at_most(b, a):
                return not at_most(b, a)
            case ("GreaterOrEqual", [a, b]) | ("LessOrEqual", [b, a]):
                return True if at_most(b, a) else False if least(b - a) > 0 else None
        return result if result is not None and _is_exact(result) else None

    def _function(self, name: str, *arguments: Expression, low: float) -> Expression:
        whole = name.endswith("floor") or all(map(is_whole, arguments))
        return self.unknown(
            name, *arguments, low=-math.inf if math.isnan(low) else low, whole=whole
        )


def _is_exact(size: Expression) -> bool:
    """Whether floating point computes it without rounding, so that a Floor of it is known."""
    return all(c * _FINEST % 1 == 0 and all(a.is_whole for a in m) for m, c in terms_of(size))
