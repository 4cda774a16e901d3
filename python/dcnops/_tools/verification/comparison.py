"""The verdict on two sets of outputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from dcnops._ort import cpu_session
from dcnops._tools import feeding, intermediates
from dcnops._tools.verification import ties
from dcnops._tools.verification.differences import (
    Difference,
    Limit,
    Pairs,
    is_telling,
    measure,
    numbers,
    pair,
)


@dataclass
class Side:
    model: onnx.ModelProto | None
    """None for saved outputs."""
    outputs: dict[str, Any]


@dataclass
class Comparison:
    passed: bool
    limit: Limit
    outputs: list[Difference]
    first_difference: str | None = None
    warnings: list[str] = field(default_factory=list)

    def followed_by(self, other: "Comparison") -> "Comparison":
        """A failure of `other`, or else the larger error of each output."""
        if not other.passed:
            return other
        pairs = zip(self.outputs, other.outputs, strict=True)
        worst = [max(pair, key=lambda output: output.relative) for pair in pairs]
        warnings = [*dict.fromkeys(self.warnings + other.warnings)]
        return Comparison(self.passed, self.limit, worst, self.first_difference, warnings)


def compare(
    reference: Side, subject: Side, feeds: cpu_session.Arrays, limit: Limit, *, locate: bool = True
) -> Comparison:
    """With `locate`, a failure names the first layer that differs."""
    assert subject.model is not None
    pairs = pair(reference.outputs, subject.outputs, saved=reference.model is None)
    result = _judge(pairs, limit)
    if not result.passed:
        followed = reference.model and ties.follow(reference.model, subject.model, feeds, limit)
        for settled in [followed] if followed else ties.guesses(subject.model, feeds, pairs, limit):
            if (second := _judge(settled, limit)).passed or followed:
                pairs, result = settled, second
                break
        if result.passed:
            result.warnings.append(
                "rounding tips a tie, as in a TopK: the errors are with that undone"
            )
    result.warnings += _remarks(pairs)

    telling = any(is_telling(expected) for expected, _ in pairs.values())
    if result.passed and not telling:
        judged = "the layers before them decide" if reference.model else "they prove little"
        result.warnings.append(f"the outputs are empty or constant, so {judged}: try another input")
    compared = any(numbers(expected).size for expected, _ in pairs.values())
    if reference.model and locate and not (result.passed and telling):
        for name, expected, actual in _layers(reference.model, subject.model, feeds):
            compared |= numbers(expected).size > 0
            if not (limit.allows(measure(name, expected, actual)) or _is_mask(expected, actual)):
                result.passed, result.first_difference = False, name
                break
    result.passed &= compared
    return result


def _judge(pairs: Pairs, limit: Limit) -> Comparison:
    outputs = [measure(name, *sides) for name, sides in pairs.items()]
    return Comparison(all(map(limit.allows, outputs)), limit, outputs)


def _remarks(pairs: Pairs) -> Iterator[str]:
    for name, sides in pairs.items():
        expected, actual = map(numbers, sides)
        if expected.shape != actual.shape:
            shapes = f"{list(actual.shape)}, but the reference has {list(expected.shape)}"
            yield f"output '{name}' has shape {shapes}"
        if count := np.count_nonzero(~np.isfinite(actual)):
            some = f"in {count} of its {actual.size} values"
            rest = "only, so no number was compared" if count == actual.size else some
            yield f"output '{name}' holds NaN or infinity {rest}"


def _is_mask(expected: Any, actual: Any) -> bool:
    """A layer may well hold nothing but infinity."""
    return np.array_equal(numbers(expected), numbers(actual))


def _layers(
    reference: onnx.ModelProto, model: onnx.ModelProto, feeds: cpu_session.Arrays
) -> Iterator[tuple[str, Any, Any]]:
    """The results that have the same name in both, each under the name of its node."""
    known = {name for node in reference.graph.node for name in node.output}
    layers = {name: node for node in model.graph.node for name in node.output if name in known}
    sizes = feeding.tensor_bytes(model, feeds)
    for names in intermediates.batches(
        {name: size for name, size in sizes.items() if name and name in layers}
    ):
        expected, actual = (
            intermediates.evaluate(each, feeds, names) for each in (reference, model)
        )
        for name in names:
            yield (
                f"{layers[name].name or name} ({layers[name].op_type})",
                expected[name],
                actual[name],
            )
