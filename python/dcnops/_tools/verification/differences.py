"""How far a result is from its reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcnops._errors import ModelError

Pairs = dict[str, tuple[Any, Any]]
"""By output, the reference and the result."""

FILLER = 1e4  # from this size, a value that both sides share is taken for a mask's filler


@dataclass
class Difference:
    name: str
    absolute: float
    """The largest difference. It is infinite if the shapes differ, if NaN or infinity is in
    different places, or if there is nothing else."""
    relative: float
    """The same, over the range of the reference."""
    rms: float = math.inf
    """The RMS of the differences, over that of the reference."""


@dataclass(frozen=True)
class Limit:
    """A difference may keep to either of the two."""

    relative: float
    rms: float = 0.0

    def allows(self, difference: Difference) -> bool:
        return difference.relative <= self.relative or difference.rms <= self.rms


def pair(expected: Mapping[str, Any], actual: Mapping[str, Any], saved: bool) -> Pairs:
    if set(actual) <= set(expected) and (saved or len(actual) == len(expected)):
        return {name: (expected[name], result) for name, result in actual.items()}
    if len(actual) == len(expected) and set(actual).isdisjoint(expected):
        in_order = zip(expected.values(), actual.values(), strict=True)
        return dict(zip(actual, in_order, strict=True))
    if not expected:
        raise ModelError(f"the saved arrays hold only inputs: add {', '.join(actual)}")
    raise ModelError(f"the outputs differ: {', '.join(expected)} against {', '.join(actual)}")


def numbers(result: Any) -> np.ndarray:
    """A tensor, or the numbers of a sequence or map. Text counts by its bytes."""
    if isinstance(result, list | dict):
        items = result.values() if isinstance(result, dict) else result
        return np.concatenate([np.zeros(0), *(numbers(item).ravel() for item in items)])
    array = np.asarray(result)
    if array.dtype.kind in "OUS":
        array = np.frombuffer(repr(array.tolist()).encode(), np.uint8)
    return array.astype(np.float64)


def measure(name: str, reference: Any, result: Any, least_range: float = 0.05) -> Difference:
    """The range counts as at least `least_range` of the largest value, for rounding's sake."""
    expected, actual = numbers(reference), numbers(result)
    finite = np.isfinite(expected)
    if expected.shape != actual.shape or not (
        np.array_equal(expected[~finite], actual[~finite], equal_nan=True)
        and np.isfinite(actual[finite]).all()
        and (finite.any() or not finite.size)
    ):
        return Difference(name, math.inf, math.inf)
    counted = finite & ((expected != actual) | (np.abs(expected) < FILLER))
    if not counted.any():
        return Difference(name, 0.0, 0.0, 0.0)
    expected, errors = expected[counted], np.abs(actual[counted] - expected[counted])
    largest, size = float(errors.max()), float(np.abs(expected).max())
    span = max(float(np.ptp(expected)) or size, least_range * size) or 1
    rms = float(np.linalg.norm(errors) / (np.linalg.norm(expected) or math.sqrt(errors.size)))
    return Difference(name, largest, largest / span, rms)


def is_telling(result: Any) -> bool:
    """Whether a wrong model would be unlikely to give `result` too."""
    array = numbers(result)
    finite = array[np.isfinite(array)]
    if finite.size == 1:
        return not finite[0].is_integer()
    return bool(finite.size and np.ptp(finite))
