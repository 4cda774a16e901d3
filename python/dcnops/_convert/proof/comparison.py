"""Whether two formulas are equal, but for the rounding of their constants."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dcnops._convert.proof import sampling, tables
from dcnops._convert.proof.algebra import (
    INVERSE,
    LOAD,
    OVER,
    PLACE,
    Algebra,
    Differs,
    bounds,
    is_piecewise,
    split,
)
from dcnops._convert.proof.sampling import OtherSample
from dcnops._graph.polynomial import (
    Atom,
    Expression,
    atoms_of,
    collect,
    from_terms,
    is_number,
    substitute,
    terms_of,
)
from dcnops._graph.sizes import SIZE, at_most

LEAST_ROUNDING = 8 * float(np.finfo(np.float32).eps)  # an exporter makes a grid in a few steps
_COARSEST = 0.25  # pixels, past which the nearest half pixel is not the one that was meant
_PRIME = 2**31 - 1


@dataclass(frozen=True)
class Rounding:
    """The relative errors that the graph's types allow."""

    coordinates: float
    factors: float


@dataclass
class _Samples:
    """Terms that are alike: a sample of a plane, times a factor, summed over some axes."""

    tensor: Any
    plane: Expression
    """The index of its first pixel."""
    function: Expression
    """Of its coordinates, on a plane that starts at zero."""
    factor: Expression
    shape: tuple[int, ...]
    """Of the axes of the sum, as a table has them."""


class Comparison:
    def __init__(self, algebra: Algebra, axes: int, rounding: Rounding) -> None:
        """`axes` are those of the result. Both formulas share them, and each has its own sums."""
        self._algebra, self._axes, self._rounding = algebra, axes, rounding

    def require_equal(self, old: Expression, new: Expression) -> None:
        (old, *old_rest), (new, *new_rest) = split(old), split(new)
        tolerance = self._rounding.factors if old else self._rounding.coordinates
        if not _is_close(sum(old_rest), sum(new_rest), tolerance):
            raise Differs("what it adds to its samples differs")
        groups = [self._merged(list(self._samples(formula))) for formula in (old, new)]
        (which, rows), (partner, others) = map(self._in_order, groups)
        if len(rows) != len(others):
            raise Differs("it takes another number of samples")
        pairs = which * len(groups[1]) + partner
        for pair in np.unique(pairs).tolist():
            first, second = divmod(pair, len(groups[1]))
            chosen = pairs == pair
            self._require_alike(groups[0][first], rows[chosen], groups[1][second], others[chosen])

    def _samples(self, formula: Expression) -> Iterator[_Samples]:
        """Gathers the corners of each sample."""
        found: dict[Any, list[tuple[Expression, Expression, Expression]]] = {}
        for monomial, factor in collect(
            formula, lambda a: is_piecewise(a) or a.kind == OVER
        ).items():
            loads = [atom for atom in monomial if atom.kind == LOAD]
            if len(loads) != 1:
                raise OtherSample
            (tensor, index), sums = loads[0].arguments, [a for a in monomial if a.kind == OVER]
            steps, plane, start = split(index)
            share = from_terms([(tuple(a for a in monomial if a.kind not in (LOAD, OVER)), 1)])
            key = (tensor, plane, tuple(sums), frozenset(self._coordinates(share, index)))
            found.setdefault(key, []).append((steps + start, share, factor))
        for (tensor, plane, sums, _), corners in _joined(found):
            first = _lowest([bounds(address)[0] for address in {each[0] for each in corners}])
            factor, terms = corners[0][2], list[Any]()
            for address, share, own in corners:
                pixel = self._algebra.atoms(LOAD, None, address - first, is_whole=False)
                terms += terms_of(pixel * share * _multiple(own, factor))
            lengths = dict(atom.arguments for atom in sums)
            axes = range(max(lengths, default=0), self._axes - 1, -1) if lengths else ()
            shape = tuple(lengths.get(axis, 1) for axis in axes)
            yield _Samples(tensor, plane + first, from_terms(terms), factor, shape)

    def _merged(self, groups: list[_Samples]) -> list[_Samples]:
        """Along an axis whose indices are constants, a sample's two sides are two terms. They are
        one wherever they read the same pixels, or one of them has no weight."""
        merged: dict[Any, _Samples] = {}
        for group in groups:
            key = (group.tensor, group.function, group.shape)
            joint = key in merged and self._joint(merged[key], group)
            merged[key if joint or key not in merged else len(merged)] = joint or group
        return list(merged.values())

    def _joint(self, first: _Samples, second: _Samples) -> _Samples | None:
        monomials = [set(m) for group in (first, second) for m, _ in terms_of(group.factor)]
        common = set.intersection(*monomials)
        parts = [collect(group.factor, common.__contains__) for group in (first, second)]
        shared, *others = parts[0].keys() | parts[1].keys()
        if others:
            return None
        a, b, gap = map(
            tables.numbers, (*(part[shared] for part in parts), second.plane - first.plane)
        )
        if a is None or b is None or gap is None or ((a != 0) & (b != 0) & (gap != 0)).any():
            return None
        plane = first.plane + self._algebra.table(gap * ((a == 0) & (b != 0)))
        return replace(
            first, plane=plane, factor=from_terms([(shared, 1)]) * self._algebra.table(a + b)
        )

    def _coordinates(self, *expressions: Expression) -> Iterator[Atom]:
        return itertools.chain(*map(sampling.coordinates_of, expressions))

    def _in_order(self, groups: Sequence[_Samples]) -> tuple[np.ndarray, np.ndarray]:
        """Each term's group and row, in an order that does not depend on how a sum is spelled.
        It only pairs the terms, so the first element of the result will do."""

        def arbitrary(atom: Atom) -> int:
            return 101 + 2 * atom.serial % 97 if atom.kind == SIZE else 0

        def address(tensor: Any, index: Expression) -> Any:
            return tables.at_origin(index, self._axes, arbitrary) + hash(tensor) % _PRIME

        def reads(expression: Expression) -> Any:
            loads = (atom.arguments for atom in atoms_of(expression) if atom.kind == LOAD)
            return sum((address(*load) % _PRIME) ** 2 % _PRIME for load in loads)

        keys = [np.zeros((5, 0))]
        for number, group in enumerate(groups):
            reals = [atom.arguments[0] for atom in sampling.coordinates_of(group.function)]
            starts = (
                tables.at_origin(r, self._axes, arbitrary) * (1 + reads(r) % 997) for r in reals
            )
            rows = np.arange(math.prod(group.shape)).reshape(group.shape)
            data = sum(map(reads, (*reals, group.factor)))
            columns = (number, rows, sum(starts), data, address(group.tensor, group.plane))
            keys.append(np.array([np.broadcast_to(c, group.shape).ravel() for c in columns], float))
        table = np.hstack(keys)
        return tuple(table[:2, np.lexsort(table[2:])].astype(np.int64))

    def _require_alike(self, old: _Samples, rows: Any, new: _Samples, others: Any) -> None:
        of_old, of_new = self._picking(old.shape, rows), self._picking(new.shape, others)
        planes = tables.canonical(self._algebra.atoms, of_old(old.plane) - of_new(new.plane))
        if old.tensor is not new.tensor or planes:
            raise Differs("it reads other planes")
        slack = min(self._rounding.coordinates * sampling.reach(new.function), _COARSEST)
        firsts, seconds = (sampling.coordinates_of(each.function) for each in (old, new))
        reason: Differs = Differs("its points are elsewhere")
        for order in itertools.permutations(seconds) if len(firsts) == len(seconds) else ():
            shifts = {
                a: (b, self._shift(of_old(a.arguments[0]), of_new(b.arguments[0]), slack))
                for a, b in zip(firsts, order, strict=True)
            }
            if any(shift is None for _, shift in shifts.values()):
                continue
            try:
                ratio = sampling.ratio(old.function, new.function, shifts, slack)
            except OtherSample as other:
                reason = other
                continue
            if _is_close(of_old(old.factor) * ratio, of_new(new.factor), self._rounding.factors):
                return
            reason = Differs("its samples are weighted otherwise")
        raise reason

    def _picking(self, shape: tuple[int, ...], rows: np.ndarray) -> Any:
        """A function that lays these rows of a sum along one axis."""
        algebra, places = self._algebra, np.unravel_index(rows, shape) if shape else ()

        @functools.cache
        def picked(atom: Atom) -> Expression | None:
            if atom.kind == LOAD:
                return algebra.load(atom.arguments[0], substitute(atom.arguments[1], picked))
            if atom.kind == INVERSE:
                return algebra.divide(1, substitute(atom.arguments[0], picked))
            if not tables.is_table(atom) or (sums := atom.arguments[0].ndim - self._axes) <= 0:
                return None
            array = atom.arguments[0]
            pairs = zip(places[-sums:], array.shape[:sums], strict=True)
            return algebra.table(array[tuple(at * (size > 1) for at, size in pairs)])

        return functools.partial(substitute, value_of=picked)

    def _shift(self, old: Expression, new: Expression, slack: float) -> Expression | None:
        """The whole or half pixels by which `old` is past `new`, wherever the offsets point."""
        shift = 0
        for monomial, gap, scale in _gaps(old, new):
            has_data = any(atom.kind in (LOAD, INVERSE) for atom in monomial)
            grows = any(atom.kind in (SIZE, PLACE) for atom in monomial)  # past any bound
            rounding = LEAST_ROUNDING if grows else self._rounding.coordinates
            allowed = rounding * (scale if has_data else max(scale, 1))
            step = round(sum(gap)) / 2 if all(atom.kind == SIZE for atom in monomial) else 0
            if not max(abs(end - step) for end in gap) <= (allowed if monomial else slack):
                return None
            shift += from_terms([(monomial, step)])
        return shift


def _gaps(old: Expression, new: Expression) -> Iterator[tuple[Any, tuple[float, float], float]]:
    """For each product of unknowns: the extremes of the difference, and the size of its factor."""
    firsts, seconds = (collect(e, lambda atom: not tables.is_table(atom)) for e in (old, new))
    for monomial in firsts.keys() | seconds.keys():
        first, second = firsts.get(monomial, 0), seconds.get(monomial, 0)
        scale = max(map(abs, tables.extremes(second or first)))
        yield monomial, tables.extremes(first - second), scale


def _is_close(old: Expression, new: Expression, rounding: float) -> bool:
    return all(max(map(abs, gap)) <= rounding * scale for _, gap, scale in _gaps(old, new))


def _joined(found: dict[Any, list[Any]]) -> Iterator[tuple[Any, list[Any]]]:
    """A term of a sample on a map of one row need not hold both of its coordinates."""
    for key in sorted(found, key=lambda key: len(key[-1])):
        wider = (other for other in found if other[:-1] == key[:-1] and other[-1] > key[-1])
        if len(key[-1]) < 2 and (other := next(wider, None)):
            found[other] += found[key]
        else:
            yield key, found[key]


def _lowest(sizes: Sequence[Any]) -> Expression:
    for size in sizes if None not in sizes else ():
        if all(at_most(size, other) for other in sizes):
            return size
    raise OtherSample


def _multiple(expression: Expression, unit: Expression) -> float:
    """The number that times `unit` gives `expression`."""
    own, (monomial, first) = dict(terms_of(expression)), next(iter(terms_of(unit)))
    number = own.get(monomial, 0) / first
    rest = (c for _, c in terms_of(expression - unit * number))
    if is_number(unit) != is_number(expression) or any(
        abs(c) > 1e-9 * abs(number * first) for c in rest
    ):
        raise OtherSample
    return number
