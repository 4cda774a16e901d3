"""Which elements of its inputs a step reads, for some elements of its result.

An index is flat. Arrays of them are [probes, columns]: a column is one element's part in a layer,
such as the mask of one kernel point, and its probes are that element at a few places.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis.normal import GATHERS, SCATTERS, NormalForm, Step
from dcnops._errors import Refusal
from dcnops._graph.polynomial import is_number

LOST = -1
"""The index of an element that a Pad has added, or that lies outside a tensor."""
_ELEMENTS_IN_A_STEP = 2**14


class Irregular(Refusal):
    def __init__(self) -> None:
        super().__init__("its outputs are not all computed alike")


class Read(NamedTuple):
    value: ir.Value
    columns: Any
    """Those that come from `value`, as an array or a slice."""
    at: np.ndarray


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def restride(index: np.ndarray, sizes: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """Takes `index` apart into coordinates of these sizes, and joins them with other strides."""
    result = np.zeros_like(index)
    for size, own, stride in zip(sizes, strides_of(sizes), strides, strict=True):
        if size > 1 and stride:
            result += index // own % size * stride
    return result


def broadcast(form: NormalForm, value: ir.Value, source: ir.Value, index: np.ndarray) -> np.ndarray:
    """From `value` to an input that is broadcast to its shape."""
    shape, own = form.shape(value), form.shape(source)
    if math.prod(own) == math.prod(shape):
        return index
    strides = [stride * (size > 1) for size, stride in zip(own, strides_of(own), strict=True)]
    return restride(index, shape, [0] * (len(shape) - len(own)) + strides)


def moved(form: NormalForm, value: ir.Value, index: np.ndarray) -> list[Read]:
    """For a step that moves elements. Columns that it fills with zeros are left out."""
    step = form.step(value)
    form.budget.spend(index.size / _ELEMENTS_IN_A_STEP)
    if step.op_type == "Concat":
        which, at = _concat(form, step, form.shape(value), index)
    elif step.op_type in SCATTERS:
        which, at = scattered(form, value, index)
    else:
        at = _rearranged(form, step, value, index)
        if step.op_type != "Pad":
            return [Read(step.inputs[0], slice(None), at)]
        which = np.where(at == LOST, LOST, 0)
    if (which != which[0]).any():
        raise Irregular
    groups = ((source, np.flatnonzero(which[0] == part)) for part, source in enumerate(step.data))
    return [Read(source, columns, at[:, columns]) for source, columns in groups if columns.size]


def addresses(
    form: NormalForm, value: ir.Value, index: np.ndarray
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """For any of the gathers: the data's index if all indices were zero, and for each axis that
    they address, the index of those indices."""
    step = form.step(value)
    data, indices = map(form.shape, step.inputs)
    strides, axis = strides_of(data), step.settings.get("axis", 0) % len(data)
    if step.op_type == "GatherElements":
        base = restride(index, indices, [s * (a != axis) for a, s in enumerate(strides)])
        reads = {axis: index}
    elif step.op_type == "Gather":
        item, count = index // strides[axis], math.prod(indices)
        base = item // count * data[axis] * strides[axis] + index % strides[axis]
        reads = {axis: item % count}
    else:
        first, depth = step.settings.get("batch_dims", 0), indices[-1]
        inner = strides[first + depth - 1]
        batch = index // inner // math.prod(indices[first:-1])
        base = batch * math.prod(data[first:]) + index % inner
        reads = {first + k: index // inner * depth + k for k in range(depth)}
    return base, reads


def gathered(
    form: NormalForm, value: ir.Value, index: np.ndarray, look_up: Callable[[np.ndarray], Any]
) -> np.ndarray:
    """The data's index for any of the gathers. `look_up` gives elements of their indices."""
    base, reads = addresses(form, value, index)
    data = form.shape(form.step(value).inputs[0])
    strides = strides_of(data)
    inside: Any = True
    for axis, at in reads.items():
        found = np.asarray(look_up(at)).astype(np.int64)
        inside = inside & (found >= -data[axis]) & (found < data[axis])
        base = base + found % data[axis] * strides[axis]
    return np.where(inside, base, LOST)


def _rearranged(form: NormalForm, step: Step, value: ir.Value, index: np.ndarray) -> np.ndarray:
    if step.op_type in ("Reshape", "Cast"):
        return index
    if step.op_type == "Expand":
        return broadcast(form, value, step.inputs[0], index)
    if step.op_type in GATHERS:
        return gathered(form, value, index, form.array(step.inputs[1]).ravel().take)
    shape = form.shape(step.inputs[0])
    if step.op_type not in ("Slice", "Tile", "Pad"):
        sizes, order = transposition(step, shape)
        strides = strides_of(sizes)
        return restride(index, [sizes[axis] for axis in order], [strides[axis] for axis in order])
    result, lost, sizes = np.zeros_like(index), np.zeros(index.shape, bool), form.shape(value)
    starts, steps = (
        step.settings.get(k, [n] * len(shape)) for k, n in (("starts", 0), ("steps", 1))
    )
    for axis, (own, stride) in enumerate(zip(strides_of(sizes), strides_of(shape), strict=True)):
        at = starts[axis] + index // own % sizes[axis] * steps[axis]
        lost |= (at < 0) | (at >= shape[axis])
        result += at % shape[axis] * stride
    return np.where(lost, LOST, result) if step.op_type == "Pad" else result


def transposition(step: Step, shape: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
    """The axes into which a step splits its input, and the order that it gives them."""
    if step.op_type == "Transpose":
        return shape, step.settings.get("perm") or range(len(shape))[::-1]
    (batch, channels, height, width), block = shape, step.settings["blocksize"]
    if step.op_type == "SpaceToDepth":
        if not all(map(is_number, shape[2:])):
            raise Irregular
        return (batch, channels, height // block, block, width // block, block), (0, 3, 5, 1, 2, 4)
    if step.settings.get("mode") == "CRD":
        return (batch, channels // block**2, block, block, height, width), (0, 1, 4, 2, 5, 3)
    return (batch, block, block, channels // block**2, height, width), (0, 3, 4, 1, 5, 2)


def _concat(
    form: NormalForm, step: Step, shape: Sequence[int], index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which input each element is from, and its index there."""
    axis = step.settings["axis"]
    inner = strides_of(shape)[axis]
    lengths = inner * np.array([(form.trace.shape(part) or shape)[axis] for part in step.inputs])
    outer, at = np.divmod(index, shape[axis] * inner)
    which = np.searchsorted(lengths.cumsum(), at, side="right")
    return which, outer * lengths[which] + at - (lengths.cumsum() - lengths)[which]


def scattered(
    form: NormalForm, value: ir.Value, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each element is an update, and its index among those or in the data."""
    step, shape = form.step(value), form.shape(value)
    if value not in form.writers:
        places = form.array(step.inputs[1])
        if step.op_type == "ScatterND":
            where, shape = list(np.moveaxis(places, -1, 0)), shape[: places.shape[-1]]
        else:
            where = list(np.indices(places.shape, sparse=True))
            where[step.settings.get("axis", 0)] = places
        updates = np.broadcast(*where)
        form.writers[value] = np.full(shape, LOST, np.int32)
        form.writers[value][tuple(where)] = np.arange(updates.size).reshape(updates.shape)
    inner = form.size(value) // form.writers[value].size
    update = form.writers[value].ravel()[index // inner].astype(np.int64)
    written = update != LOST
    return written.astype(int), np.where(written, update * inner + index % inner, index)
