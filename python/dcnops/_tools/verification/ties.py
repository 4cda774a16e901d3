"""Operators that choose, and so turn a difference in rounding into a large one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from dcnops._errors import ModelError
from dcnops._graph import loading, outline
from dcnops._ort import cpu_session
from dcnops._tools import intermediates
from dcnops._tools.verification.differences import FILLER, Limit, Pairs, measure, numbers, pair

_CHOOSING = {
    *("TopK", "ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression"),
    *("Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("QuantizeLinear", "DynamicQuantizeLinear", "Round", "Floor", "Ceil"),
}
_MOST_TURNS = 16  # each is a run of the model


def follow(
    reference: onnx.ModelProto, model: onnx.ModelProto, feeds: cpu_session.Arrays, limit: Limit
) -> Pairs | None:
    """The outputs of both, if `model` makes the choices of `reference` from inputs that agree.

    None if there are no such operators in both, or the inputs of one do not agree.
    """
    theirs = {key: node for node, keys in _choices(reference) for key in keys}
    found = ((theirs.keys() & keys, node) for node, keys in _choices(model))
    shared = [(theirs[min(keys)], node) for keys, node in found if keys]
    if not shared:
        return None
    wanted = [name for node, _ in shared for name in (*node.input, *node.output) if name]
    expected = intermediates.evaluate(reference, feeds, wanted)
    results = (p for a, b in shared for p in zip(a.output, b.output, strict=False) if all(p))
    chosen = {own: expected[name] for name, own in results}
    operands = [p for a, b in shared for p in zip(a.input, b.input, strict=True) if p[0]]
    try:
        actual = _run_with(model, feeds, chosen, [name for _, name in operands])
    except ModelError:  # the choices do not fit this model
        return None
    if not all(_agree(expected[a], actual[b], limit) for a, b in operands):
        return None
    # The reference's are taken from this run too, as an optimized one may have chosen otherwise.
    wanted_outputs = {output.name: expected[output.name] for output in reference.graph.output}
    return pair(wanted_outputs, {out.name: actual[out.name] for out in model.graph.output}, False)


def guesses(
    model: onnx.ModelProto, feeds: cpu_session.Arrays, pairs: Pairs, limit: Limit
) -> Iterator[Pairs]:
    """`pairs` as they would be had the TopKs of `model` settled their ties in other ways."""
    sorters = [node for node in model.graph.node if (node.domain, node.op_type) == ("", "TopK")]
    if not sorters:
        return
    values = intermediates.evaluate(
        model, feeds, (n for s in sorters for n in (s.input[0], *s.output))
    )
    sorters = [node for node in reversed(sorters) if values[node.output[0]].size]

    def reordered(results: Mapping[str, Any]) -> Pairs:
        found = {name: (expected, results[name]) for name, (expected, _) in pairs.items()}
        for node in sorters:
            found = _match_rows(
                found, numbers(_lines(node, values[node.output[0]])), limit.relative
            )
        return found

    yield reordered({name: actual for name, (_, actual) in pairs.items()})
    for node in sorters:
        yield from map(reordered, _other_cuts(model, feeds, node, values, pairs, limit))


def _other_cuts(
    model: onnx.ModelProto,
    feeds: cpu_session.Arrays,
    node: onnx.NodeProto,
    values: Mapping[str, Any],
    pairs: Pairs,
    limit: Limit,
) -> Iterator[Mapping[str, Any]]:
    """The results as all that tie at the cut of a TopK take turns inside it; and then with those
    whose rows came nearest to expected ones."""
    given, axis = values[node.input[0]], _axis(node)
    scores, chosen = numbers(_lines(node, given)), _lines(node, values[node.output[1]])
    kept = np.take_along_axis(scores, chosen, 1)
    rising = any(a.name == "largest" and not a.i for a in node.attribute)
    cut = (np.max if rising else np.min)(kept, axis=1, keepdims=True)
    tied = np.isclose(scores, cut, rtol=0, atol=limit.relative * _size(kept))
    slots, rivals = np.take_along_axis(tied, chosen, 1), list(map(np.flatnonzero, tied))
    counts, distances = slots.sum(1), np.full(scores.shape, np.inf)
    turns = int(np.ceil(tied.sum(1) / counts.clip(1)).max())

    def run(picks: Iterable[np.ndarray]) -> tuple[np.ndarray, Mapping[str, Any]]:
        index = chosen.copy()
        index[slots] = np.hstack([*picks])
        shaped = np.moveaxis(index.reshape(*np.moveaxis(given, axis, -1).shape[:-1], -1), -1, axis)
        outputs = (np.take_along_axis(given, shaped, axis), shaped)
        return index, _run_with(model, feeds, dict(zip(node.output, outputs, strict=True)))

    if turns < 2:
        return
    for turn in range(min(turns, _MOST_TURNS)):
        index, results = run(np.roll(r, -turn * n)[:n] for r, n in zip(rivals, counts, strict=True))
        yield results
        _, *sides = _rows({name: (pairs[name][0], results[name]) for name in pairs}, chosen.shape)
        for line, slot in np.argwhere(slots):
            gaps = np.abs(sides[0][line, slots[line]] - sides[1][line, slot])
            distances[line, index[line, slot]] = gaps.max(1, initial=0).min()
    yield run(r[d[r].argsort()[:n]] for r, d, n in zip(rivals, distances, counts, strict=True))[1]


def _run_with(
    model: onnx.ModelProto,
    feeds: cpu_session.Arrays,
    chosen: cpu_session.Arrays,
    extra: Iterable[str] = (),
) -> dict[str, Any]:
    """Runs `model` with these arrays in place of the results of their names."""
    guided, given = loading.parse(model), dict(feeds)
    del guided.graph.node[:]
    guided.graph.node.extend(n for n in model.graph.node if chosen.keys().isdisjoint(n.output))
    for name, array in chosen.items():
        given[source := f"{name}/as chosen"] = array
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        guided.graph.input.append(onnx.helper.make_tensor_value_info(source, kind, None))
        guided.graph.node.append(onnx.helper.make_node("Identity", [source], [name]))
    return intermediates.evaluate(guided, given, extra)


def _axis(sorter: onnx.NodeProto) -> int:
    return next((attribute.i for attribute in sorter.attribute if attribute.name == "axis"), -1)


def _lines(sorter: onnx.NodeProto, array: np.ndarray) -> np.ndarray:
    """An input or result of a TopK, as [batch, candidates]."""
    return np.moveaxis(array, _axis(sorter), -1).reshape(-1, array.shape[_axis(sorter)])


def _choices(model: onnx.ModelProto) -> list[tuple[onnx.NodeProto, list[tuple]]]:
    """Each with keys, of which one is equal for nodes that do the same under the same names. A
    float16 converter renames a node's results, and other tools rename the node."""
    opset, found = outline.opsets(model).get("", 1), []
    for node in model.graph.node:
        if node.domain in ("", "com.microsoft") and node.op_type in _CHOOSING:
            known = {} if node.domain else onnx.defs.get_schema(node.op_type, opset).attributes
            stated = {name: attribute.default_value for name, attribute in known.items()}
            settings = sorted(
                (a.name, repr(onnx.helper.get_attribute_value(a)))
                for a in node.attribute
                if a != stated.get(a.name)
            )
            present = tuple(map(bool, node.input))
            names = [tuple(node.output), *[(node.name,)] * bool(node.name)]
            found.append((node, [(name, node.op_type, present, *settings) for name in names]))
    return found


def _agree(expected: np.ndarray, actual: np.ndarray, limit: Limit) -> bool:
    if np.array_equal(expected, actual):
        return True
    return expected.dtype.kind == "f" and limit.allows(measure("", expected, actual, least_range=1))


def _rows(pairs: Pairs, shape: tuple[int, ...]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The outputs that have a row for each choice of [batch, k], and each side's rows, joined."""
    names, sides = [], [np.zeros((2, *shape, 0))]
    for name, (reference, result) in pairs.items():
        if isinstance(result, np.ndarray) and np.shape(reference) == result.shape and result.size:
            sizes = zip(result.shape, np.cumprod(result.shape), strict=True)
            if (shape[1], np.prod(shape)) in sizes and result.dtype.kind in "biuf":
                both = np.stack([numbers(side).reshape(*shape, -1) for side in pairs[name]])
                names.append(name)
                sides.append(np.nan_to_num(both / _size(both[0])))
    expected, actual = np.concatenate(sides, axis=-1)
    return names, expected, actual


def _match_rows(pairs: Pairs, scores: np.ndarray, tolerance: float) -> Pairs:
    """One order serves all the outputs that have a row for each of `scores`, [batch, k]."""
    names, expected, actual = _rows(pairs, scores.shape)
    if not names:
        return pairs
    level = tolerance * _size(scores)
    orders = [
        _order(*each, level, tolerance) for each in zip(expected, actual, scores, strict=True)
    ]
    index, moved = np.array(orders)[..., None], dict(pairs)
    for name in names:
        reference, result = pairs[name]
        rows = np.take_along_axis(result.reshape(*scores.shape, -1), index, 1)
        moved[name] = (reference, rows.reshape(result.shape))
    return moved


def _order(
    expected: np.ndarray, actual: np.ndarray, scores: np.ndarray, level: float, tolerance: float
) -> np.ndarray:
    """For each expected row, the nearest actual one whose score is within `level`."""
    order = np.arange(len(scores))
    with np.errstate(all="ignore"):
        misplaced = order[np.abs(expected - actual).max(axis=1) > tolerance]
        free = misplaced
        for row in misplaced:
            near = free[
                (np.abs(scores[free] - scores[row]) <= level) | (scores[free] == scores[row])
            ]
            if not near.size:
                return np.arange(len(scores))
            order[row] = near[np.abs(actual[near] - expected[row]).max(axis=1).argmin()]
            free = free[free != order[row]]
    return order


def _size(array: np.ndarray) -> float:
    usual = np.abs(array[np.abs(array) < FILLER])
    return float(usual.max(initial=0)) or 1.0
