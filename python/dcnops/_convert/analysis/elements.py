"""Probed elements of a graph's tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis.normal import NormalForm

FLOAT_ROUNDING = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Elements:
    """Each column stands for `scale * tensor[index] + shift`. The arrays are [probes, columns]."""

    tensors: tuple[ir.Value, ...]
    which: np.ndarray
    """Each column's tensor."""
    index: np.ndarray
    scale: np.ndarray
    shift: np.ndarray
    rounding: float = FLOAT_ROUNDING
    """The relative error of the constants that went into `scale` and `shift`."""

    @classmethod
    def of(cls, tensor: ir.Value, index: np.ndarray, scale: Any = 1, shift: Any = 0) -> "Elements":
        scale, shift = (np.broadcast_to(np.float64(n), index.shape) for n in (scale, shift))
        return cls((tensor,), np.zeros(index.shape[1], int), index, scale, shift)

    @classmethod
    def join(cls, parts: Sequence["Elements"]) -> "Elements":
        if len(parts) == 1:
            return parts[0]
        numbers: dict[ir.Value, int] = {}
        which = [
            np.array([numbers.setdefault(tensor, len(numbers)) for tensor in p.tensors])[p.which]
            for p in parts
        ]
        index, scale, shift = (
            np.hstack([getattr(p, name) for p in parts]) for name in ("index", "scale", "shift")
        )
        rounding = max(part.rounding for part in parts)
        return cls(tuple(numbers), np.hstack(which), index, scale, shift, rounding)

    def __len__(self) -> int:
        return len(self.which)

    def __getitem__(self, columns: Any) -> "Elements":
        arrays = (array[:, columns] for array in (self.index, self.scale, self.shift))
        return Elements(self.tensors, self.which[columns], *arrays, self.rounding)  # type: ignore

    def probes(self, rows: Any) -> "Elements":
        return replace(self, index=self.index[rows], scale=self.scale[rows], shift=self.shift[rows])

    def at(self, index: np.ndarray) -> "Elements":
        """The same columns at other probes, with the first probe's scale and shift."""
        scale, shift = (np.broadcast_to(a[0], index.shape) for a in (self.scale, self.shift))
        return replace(self, index=index, scale=scale, shift=shift)

    def with_map(self, scale: Any, shift: Any) -> "Elements":
        scale, shift = (np.broadcast_to(np.float64(n), self.index.shape) for n in (scale, shift))
        return replace(self, scale=scale, shift=shift)

    def by_tensor(self) -> Iterator[tuple[ir.Value, np.ndarray]]:
        """Each tensor with its columns, in the order of the columns."""
        for number in self.which[np.sort(firsts(self.which))]:
            yield self.tensors[number], np.flatnonzero(self.which == number)

    def identity(self) -> np.ndarray:
        """A number for each column, which is the same for the same element."""
        return ranks(self.which, self.index[0])

    def tidied(self, number: float) -> float:
        """The shortest decimal that `number` may be, given the rounding of the constants."""
        decimals = (float(f"{number:.{digits}g}") for digits in range(1, 18))
        return next(
            near for near in decimals if abs(near - number) <= 4 * self.rounding * abs(number)
        )

    def numbers(self, form: NormalForm) -> np.ndarray:
        """Of elements that are all constant."""
        result = np.empty(self.index.shape)
        for tensor, columns in self.by_tensor():
            result[:, columns] = form.array(tensor).ravel()[self.index[:, columns]]
        return result * self.scale + self.shift


def ranks(*keys: np.ndarray) -> np.ndarray:
    """Numbers the distinct combinations of the keys, in the order of their first appearance."""
    joint = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        distinct, inverse = np.unique(key, return_inverse=True)
        _, first, joint = np.unique(
            joint * len(distinct) + inverse, return_index=True, return_inverse=True
        )
    return np.argsort(np.argsort(first))[joint]


def firsts(rank: np.ndarray) -> np.ndarray:
    """The first column of each rank."""
    return np.unique(rank, return_index=True)[1]
