"""Polynomials over unknowns. One that has no unknown left is a plain number."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

Expression = Any
"""A Polynomial, an int or a float."""

_serial = operator.attrgetter("serial")


@dataclass(eq=False)
class Atom:
    """An unknown. Each is made once, so two are equal only if they are the same object."""

    kind: str
    arguments: tuple[Any, ...]
    low: Expression = None
    high: Expression = None
    """Its bounds, where they are known."""
    is_whole: bool = True
    serial: int = field(default_factory=itertools.count().__next__)

    def __repr__(self) -> str:
        return f"{self.kind}{self.serial}"


Monomial = tuple[Atom, ...]
"""In the order of their serials."""


class Polynomial:
    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, Any]) -> None:
        self.terms, self._hash = terms, 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        self._hash = self._hash or hash(frozenset(self.terms.items()))
        return self._hash

    def __add__(self, other: Expression) -> Expression:
        return from_terms((*self.terms.items(), *terms_of(other))) if other else self

    def __mul__(self, other: Expression) -> Expression:
        if isinstance(other, Polynomial):
            pairs = itertools.product(self.terms.items(), other.terms.items())
            return from_terms((joined(a, b), x * y) for (a, x), (b, y) in pairs)
        return self if other == 1 else from_terms((m, c * other) for m, c in self.terms.items())

    def __neg__(self) -> Expression:
        return self * -1

    def __sub__(self, other: Expression) -> Expression:
        return self + -other

    def __rsub__(self, other: Expression) -> Expression:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return " + ".join("*".join(map(str, (c, *m))) for m, c in self.terms.items())


class Atoms:
    """Makes each atom once."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Polynomial] = {}

    def __call__(self, kind: str, *arguments: Any, key: Any = None, **facts: Any) -> Polynomial:
        """`key` stands in for arguments that cannot be hashed."""
        key = (kind, key or arguments)
        if key not in self._made:
            self._made[key] = Polynomial({(Atom(kind, arguments, **facts),): 1})
        return self._made[key]

    @staticmethod
    def alone(atom: Atom) -> Polynomial:
        return Polynomial({(atom,): 1})


def joined(first: Monomial, second: Monomial) -> Monomial:
    return tuple(sorted(first + second, key=_serial)) if first and second else first or second


def from_terms(terms: Iterable[tuple[Monomial, Any]]) -> Expression:
    total: dict[Monomial, Any] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    total = {monomial: coefficient for monomial, coefficient in total.items() if coefficient}
    return Polynomial(total) if any(total) else total.get((), 0)


def terms_of(expression: Expression) -> Iterable[tuple[Monomial, Any]]:
    if isinstance(expression, Polynomial):
        return expression.terms.items()
    return [((), expression)] if expression else []


def atoms_of(*expressions: Expression) -> Iterator[Atom]:
    found = (atom for e in expressions for monomial, _ in terms_of(e) for atom in monomial)
    return iter(dict.fromkeys(found))


def is_number(expression: Expression) -> bool:
    return not isinstance(expression, Polynomial)


def is_whole(expression: Expression) -> bool:
    return all(c % 1 == 0 and all(a.is_whole for a in m) for m, c in terms_of(expression))


def constant_term(expression: Expression) -> Any:
    return expression if is_number(expression) else expression.terms.get((), 0)


def substitute(expression: Expression, value_of: Callable[[Atom], Any]) -> Any:
    """The values may be expressions or arrays. An atom whose value is None stays."""
    values: dict[Atom, Any] = {atom: value_of(atom) for atom in atoms_of(expression)}
    if all(value is None for value in values.values()):
        return expression
    values |= {atom: Atoms.alone(atom) for atom, v in values.items() if v is None}
    return sum(math.prod((values[atom] for atom in m), start=c) for m, c in terms_of(expression))


def collect(expression: Expression, is_chosen: Callable[[Atom], Any]) -> dict[Monomial, Expression]:
    """As a polynomial in the chosen atoms, whose coefficients hold the others."""
    groups: dict[Monomial, list[tuple[Monomial, Any]]] = {}
    for monomial, coefficient in terms_of(expression):
        chosen = tuple(filter(is_chosen, monomial))
        others = tuple(atom for atom in monomial if atom not in chosen)
        groups.setdefault(chosen, []).append((others, coefficient))
    return {chosen: from_terms(terms) for chosen, terms in groups.items()}


def long_division(
    dividend: Expression, divisor: Expression, ratio: Callable[[Any, Any], Any] = operator.floordiv
) -> tuple[Expression, Expression]:
    """The quotient and the remainder. `ratio` divides two coefficients."""
    lead, factor = leading_term(divisor)
    quotient, remainder = 0, 0
    while dividend:
        monomial, coefficient = leading_term(dividend)
        rest = list(monomial)
        if all(rest.count(atom) >= lead.count(atom) for atom in lead):
            for atom in lead:
                rest.remove(atom)
            step = from_terms([(tuple(rest), ratio(coefficient, factor))])
            quotient, dividend = quotient + step, dividend - step * divisor
        left = from_terms((m, c) for m, c in terms_of(dividend) if m == monomial)
        remainder, dividend = remainder + left, dividend - left
    return quotient, remainder


def exact_quotient(dividend: Expression, divisor: Expression) -> Expression | None:
    """One with whole coefficients, if there is one."""
    if is_number(dividend) and is_number(divisor):
        return None if dividend % divisor else dividend // divisor
    quotient, remainder = long_division(dividend, divisor)
    return None if remainder else quotient


def leading_term(expression: Expression) -> tuple[Monomial, Any]:
    return max(terms_of(expression), key=lambda t: (len(t[0]), [*map(_serial, t[0][::-1])]))
