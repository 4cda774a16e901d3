"""Axes of fixed length, and the tables of numbers that lie along them.

A formula stands for many elements at once. Axis `a` is the array axis -1 - a of every table, so
tables broadcast against each other. An index along an axis is a table too.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dcnops._errors import Refusal
from dcnops._graph.polynomial import Atom, Atoms, Expression, collect, substitute, terms_of

TABLE = "table"
_LARGEST = 2**27


class Cases(Exception):
    """The elements along an axis are not computed alike. Whoever made the axis splits it."""

    def __init__(self, choice: np.ndarray) -> None:
        choice = shrunk(choice)
        self.axis = choice.ndim - 1
        rows = choice.reshape(len(choice), -1)
        self._labels = np.unique(rows, axis=0, return_inverse=True)[1].ravel()

    def split(self, members: np.ndarray) -> list[np.ndarray]:
        return [members[self._labels == label] for label in range(self._labels.max() + 1)]


def is_table(atom: Atom) -> bool:
    return atom.kind == TABLE


def along(axis: int, members: np.ndarray) -> np.ndarray:
    return members.reshape(-1, *[1] * axis)


def shrunk(array: Any) -> np.ndarray:
    """Without the axes along which it does not change."""
    array = np.asarray(array)
    for axis in (axis for axis, size in enumerate(array.shape) if size > 1):
        first = array[(slice(None),) * axis + (slice(1),)]
        array = first if (array == first).all() else array
    lead = next((axis for axis, size in enumerate(array.shape) if size > 1), array.ndim)
    return array.reshape(array.shape[lead:])


def table(atoms: Atoms, array: Any) -> Expression:
    array = shrunk(array)
    is_whole = array.dtype.kind in "biu"
    array = array.astype(np.int64) if is_whole else array
    if not array.ndim:
        return array.item()
    low, high = array.min().item(), array.max().item()
    key = (array.shape, array.dtype, array.tobytes())
    return atoms(TABLE, array, key=key, low=low, high=high, is_whole=is_whole)


def separated(atoms: Atoms, array: Any, slack: float = 0) -> Expression:
    """As a number and a table for each axis, if they add up to `array` but for `slack`."""
    array = shrunk(array)
    origin, lines, rest = _main_effects(array)
    if np.abs(rest).max() > slack * np.abs(array).max():
        return table(atoms, array)
    return sum((table(atoms, line) for line in lines), origin)


def canonical(atoms: Atoms, index: Expression) -> Expression:
    """Equal indices are the same expression in this form, however their tables were cut."""
    total = 0
    for monomial, tables in collect(index, lambda atom: not is_table(atom)).items():
        for array in components(tables):
            origin, lines, rest = _main_effects(array)
            parts = sum((table(atoms, part) for part in (*lines, rest)), origin)
            total += parts * math.prod(map(atoms.alone, monomial))
    return total


def numbers(expression: Expression) -> np.ndarray | None:
    """Of an expression that holds only tables."""
    if not all(is_table(atom) for monomial, _ in terms_of(expression) for atom in monomial):
        return None
    return _sum(components(expression))


def components(tables: Expression) -> list[np.ndarray]:
    """Arrays that add up to an expression in tables, of which no two share an axis."""
    groups: list[tuple[set[int], list[np.ndarray]]] = []
    for monomial, coefficient in terms_of(tables):
        factors = [atom.arguments[0] for atom in monomial]
        _require_affordable(factors)
        wide = np.array(coefficient, None if isinstance(coefficient, int) else np.float64)
        array = functools.reduce(np.multiply, factors, wide)
        axes, arrays = {a for a, size in enumerate(array.shape[::-1]) if size > 1}, [array]
        for other in [group for group in groups if group[0] & axes]:
            groups = [group for group in groups if group is not other]
            axes, arrays = axes | other[0], arrays + other[1]
        groups.append((axes, arrays))
    return [_sum(arrays) for _, arrays in groups]


def extremes(tables: Expression) -> tuple[float, float]:
    parts = components(tables)
    return sum(part.min().item() for part in parts), sum(part.max().item() for part in parts)


def at_origin(expression: Expression, axes: int, others: Any) -> Any:
    """Its numbers where the first `axes` are at zero. `others` gives the atoms but the tables."""

    def value_of(atom: Atom) -> Any:
        if not is_table(atom):
            return others(atom)
        array = atom.arguments[0]
        return array[(..., *[0] * min(axes, array.ndim))]

    return substitute(expression, value_of)


def _main_effects(array: np.ndarray) -> tuple[Any, list[np.ndarray], np.ndarray]:
    """Its first number, what each axis adds to that, and the rest."""
    array = array.astype(np.int64 if array.dtype.kind in "biu" else np.float64)
    origin = array.flat[0].item()
    lines = [
        array[tuple(slice(None if other == axis else 1) for other in range(array.ndim))] - origin
        for axis, size in enumerate(array.shape)
        if size > 1
    ]
    return origin, lines, array - sum(lines, origin)


def _sum(arrays: list[np.ndarray]) -> np.ndarray:
    _require_affordable(arrays)
    return np.asarray(sum(arrays))


def _require_affordable(arrays: Iterable[np.ndarray]) -> None:
    if math.prod(np.broadcast_shapes(*(array.shape for array in arrays))) > _LARGEST:
        raise Refusal("its constants are too large to compare")
