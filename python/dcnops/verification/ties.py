"""Operators that choose, and so turn a difference in rounding into a large one."""

import numpy as np
import onnx

from dcnops import loading, outline, probing, running
from dcnops.errors import ModelError
from dcnops.verification.differences import FILLER, Limit, Pairs, measure, numbers, pair

_CHOOSING = {
    *("TopK", "ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression"),
    *("Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("QuantizeLinear", "DynamicQuantizeLinear", "Round", "Floor", "Ceil"),
}


def follow(
    reference: onnx.ModelProto, model: onnx.ModelProto, feeds: running.Arrays, limit: Limit
) -> Pairs | None:
    """The outputs of both, if `model` makes the choices of `reference` from inputs that agree.

    None if there are no such operators in both, or the inputs of one do not agree.
    """
    theirs = {key: node for node, key in _choices(reference)}
    shared = [(theirs[key], node) for node, key in _choices(model) if key in theirs]
    if not shared:
        return None
    wanted = [name for node, _ in shared for name in (*node.input, *node.output) if name]
    expected = probing.evaluate(reference, feeds, wanted)
    guided, given = loading.parse(model), dict(feeds)
    chosen = {name for _, node in shared for name in node.output if name}
    del guided.graph.node[:]
    guided.graph.node.extend(node for node in model.graph.node if chosen.isdisjoint(node.output))
    for name in sorted(chosen):
        given[source := f"{name}/as the reference chose"] = expected[name]
        kind = onnx.helper.np_dtype_to_tensor_dtype(expected[name].dtype)
        guided.graph.input.append(onnx.helper.make_tensor_value_info(source, kind, None))
        guided.graph.node.append(onnx.helper.make_node("Identity", [source], [name]))
    operands = [p for a, b in shared for p in zip(a.input, b.input, strict=True) if p[0]]
    try:
        actual = probing.evaluate(guided, given, (name for _, name in operands))
    except ModelError:  # the choices do not fit this model
        return None
    if not all(_agree(expected[a], actual[b], limit) for a, b in operands):
        return None
    # The reference's are taken from this run too, as an optimized one may have chosen otherwise.
    wanted_outputs = {output.name: expected[output.name] for output in reference.graph.output}
    return pair(wanted_outputs, {out.name: actual[out.name] for out in model.graph.output}, False)


def reorder(model: onnx.ModelProto, feeds: running.Arrays, pairs: Pairs, limit: Limit) -> Pairs:
    """`pairs`, with rows of the results exchanged where a TopK of `model` found them level."""
    sorters = [node for node in model.graph.node if (node.domain, node.op_type) == ("", "TopK")]
    values = probing.evaluate(model, feeds, (n.output[0] for n in sorters)) if sorters else {}
    for node in reversed(sorters):
        axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), -1)
        scores = np.moveaxis(numbers(values[node.output[0]]), axis, -1)
        if scores.size:
            pairs = _match_rows(pairs, scores.reshape(-1, scores.shape[-1]), limit.relative)
    return pairs


def _choices(model: onnx.ModelProto) -> list[tuple[onnx.NodeProto, tuple]]:
    """Each with a key that is equal for nodes that do the same, under the same names."""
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
            found.append((node, (node.op_type, present, *node.output, *settings)))
    return found


def _agree(expected: np.ndarray, actual: np.ndarray, limit: Limit) -> bool:
    if np.array_equal(expected, actual):
        return True
    return expected.dtype.kind == "f" and limit.allows(measure("", expected, actual, least_range=1))


def _match_rows(pairs: Pairs, scores: np.ndarray, tolerance: float) -> Pairs:
    """One order serves all the outputs that have a row for each of `scores`, [batch, k]."""
    rows = {}
    for name, (reference, result) in pairs.items():
        if isinstance(result, np.ndarray) and np.shape(reference) == result.shape and result.size:
            sizes = zip(result.shape, np.cumprod(result.shape), strict=True)
            if (scores.shape[1], scores.size) in sizes and result.dtype.kind in "biuf":
                rows[name] = [numbers(side).reshape(*scores.shape, -1) for side in pairs[name]]
    if not rows:
        return pairs
    spans = {name: _size(sides[0]) for name, sides in rows.items()}
    expected, actual = (
        np.concatenate([np.nan_to_num(rows[name][side] / spans[name]) for name in rows], axis=-1)
        for side in (0, 1)
    )
    level = tolerance * _size(scores)
    orders = [
        _order(*each, level, tolerance) for each in zip(expected, actual, scores, strict=True)
    ]
    index = np.array(orders)[..., None]
    return pairs | {
        name: (pairs[name][0], np.take_along_axis(result, index, 1).reshape(pairs[name][1].shape))
        for name, (_, result) in rows.items()
    }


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
