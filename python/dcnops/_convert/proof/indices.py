"""Indices into tensors whose sizes are expressions. An index has one expression for each axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcnops._convert.proof import tables
from dcnops._convert.proof.algebra import PLACE, Algebra, Differs, lies_in
from dcnops._graph.polynomial import (
    Atom,
    Expression,
    collect,
    exact_quotient,
    from_terms,
    is_number,
    long_division,
)
from dcnops._graph.sizes import SIZE, least

Index = tuple[Expression, ...]


class Finer(Exception):
    """A place stands for two axes, of which the inner has this size. Whoever made it splits it."""

    def __init__(self, place: Atom, inner: Expression) -> None:
        self.place, self.inner = place, inner


class Unaligned(Differs):
    def __init__(self) -> None:
        super().__init__("its tensors are not certain to line up at every size")


def flatten(index: Sequence[Expression], shape: Sequence[Expression]) -> Expression:
    flat = 0
    for at, size in zip(index, shape, strict=True):
        flat = flat * size + at
    return flat


def unflatten(algebra: Algebra, flat: Expression, shape: Sequence[Expression]) -> Index:
    """`flat` is known to lie in the tensor."""
    index, outermost = [0] * len(shape), next((a for a, n in enumerate(shape) if n != 1), None)
    if outermost is not None:
        for axis in range(len(shape) - 1, outermost, -1):
            flat, index[axis] = divide(algebra, flat, shape[axis])
        index[outermost] = flat
    return tuple(index)


def reshape(
    algebra: Algebra, index: Index, shape: Sequence[Expression], other: Sequence[Expression]
) -> Index:
    """The same element of a tensor of the `other` shape."""
    if math.prod(shape) != math.prod(other):
        raise Unaligned
    result, first, start = list[Expression](), 0, 0
    while start < len(other):  # the shortest runs of axes that hold as many elements
        last, end = next(
            (last, end)
            for end in range(start + 1, len(other) + 1)
            for last in range(first, len(shape) + 1)
            if math.prod(shape[first:last]) == math.prod(other[start:end])
        )
        flat = flatten(index[first:last], shape[first:last])
        result += unflatten(algebra, flat, other[start:end])
        first, start = last, end
    return tuple(result)


def broadcast(index: Index, shape: Sequence[Expression], own: Sequence[Expression]) -> Index:
    """From a result to an operand of its `own` shape."""
    lead = len(shape) - len(own)
    if lead < 0 or any(
        size not in (1, whole) for size, whole in zip(own, shape[lead:], strict=True)
    ):
        raise Unaligned
    return tuple(0 if size == 1 else at for at, size in zip(index[lead:], own, strict=True))


def divide(algebra: Algebra, index: Expression, size: Expression) -> tuple[Expression, Expression]:
    """The quotient and the remainder, at every size."""
    if size == 1:
        return index, 0
    if is_number(index) and is_number(size):
        return divmod(index, size)
    if lies_in(index, 0, size - 1):
        return 0, index
    # `size` is `count` units, and what is a fixed number of units is divided as numbers are.
    count = math.gcd(*(int(c) for c in ([size] if is_number(size) else size.terms.values())))
    unit: Expression = exact_quotient(size, count)
    quotient, rest, units, places = 0, 0, list[Expression](), list[tuple[Atom, Expression]]()
    for monomial, factor in collect(index, lambda atom: atom.kind != SIZE).items():
        term = from_terms([(monomial, 1)])
        if not monomial:
            whole, left = long_division(factor, size)
            fixed, left = long_division(left, unit)
            fixed, left = (fixed, left) if is_number(fixed) else (0, left + fixed * unit)
            quotient, rest, units = quotient + whole, rest + left, [*units, fixed]
        elif (whole := exact_quotient(factor, size)) is not None:
            quotient += whole * term
        elif _is_fixed(fixed := exact_quotient(factor, unit)) and tables.is_table(monomial[0]):
            units.append(fixed * term)
        else:
            rest += factor * term
            places.append((monomial[0], factor))

    for parts in (units, [sum(units)]):  # apart, unless one carries into another
        arrays: list[Any] = list(map(tables.numbers, parts))
        pairs = [np.divmod(array, count) for array in arrays]
        whole, left = (sum(algebra.table(pair[side]) for pair in pairs) for side in (0, 1))
        for carry in (0, -1, 1):
            remainder = rest + left * unit - carry * size
            if lies_in(remainder, 0, size - 1):
                return quotient + whole + carry, remainder
    for place, factor in places:
        inner = exact_quotient(size, factor) if place.kind == PLACE else None
        if inner and least(inner) >= 0 and exact_quotient(place.high + 1, inner) not in (None, 1):
            raise Finer(place, inner)
    raise Unaligned


def _is_fixed(size: Expression | None) -> bool:
    return size is not None and is_number(size)
