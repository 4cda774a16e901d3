"""Samples as functions of their coordinates, and whether two are the same function.

Between its steps and kinks, such a function is a polynomial in its coordinates and sizes. Those lie
at whole and half pixels, and the pattern repeats from pixel to pixel except near a few marks, such
as the map's edges. So finitely many cases decide: each half pixel near a mark and between marks,
for each order in which the marks can lie.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dcnops._convert.proof import tables
from dcnops._convert.proof.algebra import ABOVE, COORDINATE, FLOOR, LOAD, MAX, Algebra, Differs
from dcnops._graph.polynomial import (
    Atom,
    Expression,
    atoms_of,
    collect,
    constant_term,
    from_terms,
    is_number,
    substitute,
    terms_of,
)
from dcnops._graph.sizes import SIZE

_NEAR = np.arange(-3, 4)  # pixels around a mark, which is known to within a step or two
_FRACTIONS = np.array([0, 0.29289, 0.5, 0.85914])
_WIDEST_BORDER = 16
_PRIME = 1_000_003


class OtherSample(Differs):
    def __init__(self) -> None:
        super().__init__("its samples differ, between the pixels or at the border")


def bilinear(
    algebra: Algebra,
    pixel: Callable[[Expression, Expression], Expression],
    at: Sequence[Expression],
    extent: Sequence[Expression],
    border: str,
) -> Expression:
    """The sample at (y, x) of the map whose elements `pixel` gives."""
    sides = []
    for real, size in zip(at, extent, strict=True):
        fixed: Any = tables.numbers(real) if is_number(size) else None
        kept = 1
        is_resting = fixed is not None and not (fixed % 1).any()
        real = algebra.table(fixed.astype(int)) if is_resting else algebra.framed(real)
        if border == "clamp_inside":
            kept = algebra.above(real, or_equal=True) * algebra.above(size - real)
        real = real if border == "zero" else algebra.clamp(real, 0, size - 1)
        low = algebra.floor(real)
        shares = {low: (1 - (real - low)) * kept, low + 1: (real - low) * kept}
        for near in shares if border == "zero" else ():
            shares[near] *= algebra.above(near, True) * algebra.above(size - 1 - near, True)
        sides.append([(algebra.held_in(near, size), s) for near, s in shares.items() if s])
    return sum(pixel(row, column) * (a * b) for (row, a), (column, b) in itertools.product(*sides))


def coordinates_of(expression: Expression) -> list[Atom]:
    return [atom for atom in _nested(expression) if atom.kind == COORDINATE]


def reach(function: Expression) -> float:
    """The pixels from its first mark to its last, as far as those are fixed."""
    marks = [constant_term(mark) for _, mark in _marks(function)]
    return max(marks, default=0) - min(marks, default=0) + 1


def ratio(
    old: Expression, new: Expression, shifts: Mapping[Atom, tuple[Atom, Expression]], slack: float
) -> float:
    """The number by which `old` is a multiple of `new`, for every coordinate and size.

    `shifts` gives each coordinate of `old` as one of `new` plus a size. `slack` is by how much
    rounding may have moved a bound.
    """
    marks: dict[Atom, set[Expression]] = {own: set() for own, _ in shifts.values()}
    for coordinate, mark in _marks(new):
        marks[coordinate].add(_snapped(mark, slack))
    for coordinate, mark in _marks(old):
        marks[shifts[coordinate][0]].add(_snapped(mark, slack) - shifts[coordinate][1])
    known = (old, new, *(shift for _, shift in shifts.values()))
    sizes = list({atom: None for e in known for atom in _nested(e) if atom.kind == SIZE})
    values: tuple[list[np.ndarray], ...] = ([], [])
    for world in _worlds(sizes, list(marks.values())):
        given = {
            coordinate: _cases([substitute(mark, world.get) for mark in own]).reshape(
                -1, *[1] * axis
            )
            for axis, (coordinate, own) in enumerate(marks.items())
        }
        moved = {c: given[own] + substitute(shift, world.get) for c, (own, shift) in shifts.items()}
        shape = np.broadcast_shapes(*map(np.shape, given.values()))
        for found, function, at in zip(values, (old, new), (moved, given), strict=True):
            found.append(np.broadcast_to(_evaluate(function, world | at, slack), shape).ravel())
    first, second = map(np.concatenate, values)
    factor = float(first @ second / (second @ second or math.nan))
    if not np.abs(first - factor * second).max() <= 1e-6 * abs(factor):
        raise OtherSample
    return factor


def _nested(expression: Expression) -> Iterator[Atom]:
    """Its atoms and theirs, as far as the coordinates."""
    seen, stack = set[Atom](), list(atoms_of(expression))
    while stack:
        if (atom := stack.pop()) not in seen:
            seen.add(atom)
            yield atom
            if atom.kind in (LOAD, FLOOR, MAX, ABOVE):
                stack.extend(atoms_of(*(each for each in atom.arguments if not is_number(each))))


def _marks(function: Expression) -> Iterator[tuple[Atom, Expression]]:
    """About where each clamp and test sets in."""

    @functools.cache
    def line(atom: Atom) -> Expression | None:
        """What it is where nothing clamps, but for rounding."""
        if atom.kind in (LOAD, ABOVE):
            raise OtherSample
        return substitute(atom.arguments[0], line) if atom.kind in (FLOOR, MAX) else None

    for atom in (atom for atom in _nested(function) if atom.kind in (FLOOR, MAX, ABOVE)):
        gap = atom.arguments[0] - (atom.arguments[1] if atom.kind == MAX else 0)
        parts = {m: c for m, c in collect(gap, lambda atom: atom.kind != SIZE).items() if m}
        is_plain = all(len(m) == 1 and c in (1, -1) for m, c in parts.items())
        if not is_plain or len(parts) > 2 or len(own := coordinates_of(gap)) != 1:
            raise OtherSample
        straight = collect(substitute(gap, line), lambda atom: atom.kind != SIZE)
        slope, lag = straight.get(tuple(own), 0), straight.get((), 0)
        if abs(slope) != 1:
            if slope or atom.kind == FLOOR or not is_number(lag) or abs(lag) > 2:
                raise OtherSample
        elif atom.kind != FLOOR or atom.arguments[1]:  # rounding towards zero changes there
            yield own[0], lag * -slope


def _snapped(expression: Expression, slack: float) -> Expression:
    """With its bounds at whole or half pixels."""
    if any(abs(c - round(2 * c) / 2) > slack for _, c in terms_of(expression)):
        raise OtherSample
    return from_terms((monomial, round(2 * c) / 2) for monomial, c in terms_of(expression))


def _worlds(sizes: Sequence[Atom], marks: Sequence[set[Expression]]) -> Iterator[dict[Atom, Any]]:
    """Large and unrelated sizes, and each that is so small that the marks change their order."""
    if any(len({mark - constant_term(mark) for mark in own} - {0}) > 1 for own in marks):
        raise OtherSample  # Marks that follow two sizes can lie in any order.
    yield {atom: 1009 + 97 * at + at**2 for at, atom in enumerate(sizes)}
    lags = ([constant_term(m) for m in own] for own in marks if not all(map(is_number, own)))
    width = max((math.ceil(np.ptp(own)) + 1 for own in lags), default=0)
    if width > _WIDEST_BORDER:
        raise OtherSample
    for step in range(width):
        yield {atom: max(atom.low or 0, 0) + step for atom in sizes}


def _cases(marks: Sequence[float]) -> np.ndarray:
    whole = np.unique(np.floor([*marks] or [0]))
    between = whole[:-1] + np.floor(np.diff(whole) * 0.618)
    pixels = np.hstack([(whole[:, None] + _NEAR).ravel(), between, whole[0] - 977, whole[-1] + 883])
    return (np.unique(pixels)[:, None] + _FRACTIONS).ravel()


def _evaluate(function: Expression, given: Mapping[Atom, Any], slack: float) -> Any:
    """On a map of arbitrary pixels."""

    @functools.cache
    def value_of(atom: Atom) -> Any:
        if atom in given:
            return given[atom]
        if atom.kind == LOAD:
            address = np.asarray(substitute(atom.arguments[1], value_of)).astype(np.int64) % _PRIME
            return 1 + (address * 7919 + 104_729) % _PRIME * (address + 31) % _PRIME % 1021 / 256
        real = substitute(_snapped(atom.arguments[0], slack), value_of)
        if atom.kind == MAX:
            return np.maximum(real, substitute(_snapped(atom.arguments[1], slack), value_of))
        if atom.kind == ABOVE:
            return 1.0 * (real >= 0 if atom.arguments[1] else real > 0)
        return np.trunc(real) if atom.arguments[1] else np.floor(real)

    # Its pixels are its only atoms that change along both axes, so they are multiplied last.
    by_pixel = collect(function, lambda atom: atom.kind == LOAD).items()
    return sum(substitute(shares, value_of) * value_of(pixel) for (pixel,), shares in by_pixel)
