"""Computes chosen elements of a gather's indices in double precision."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import indexing
from dcnops._convert.analysis.normal import GATHERS, MAPS, Kind, NormalForm, Step
from dcnops._errors import Refusal

Given = Mapping[ir.Value, Callable[[np.ndarray], np.ndarray]]
"""The elements of the values to start from. They may come for several trials, as [trials, n]."""


def evaluate(form: NormalForm, value: ir.Value, index: np.ndarray, given: Given) -> np.ndarray:
    if value in given:
        return np.asarray(given[value](index), np.float64)
    if form.is_constant(value):
        return form.array(value).ravel()[index].astype(np.float64)

    def read(source: ir.Value, at: np.ndarray) -> np.ndarray:
        if form.size(source) >= form.size(value):
            return evaluate(form, source, at, given)
        distinct, inverse = np.unique(at, return_inverse=True)
        return evaluate(form, source, distinct, given)[..., inverse]

    step = form.step(value)
    if step.kind is Kind.MOVE:
        parts = [
            (r.columns, read(r.value, r.at[0])) for r in indexing.moved(form, value, index[None])
        ]
        trials = np.broadcast_shapes(*(numbers.shape[:-1] for _, numbers in parts))
        result = np.zeros((*trials, len(index)))
        for columns, numbers in parts:
            result[..., columns] = numbers
        return result
    if step.kind is Kind.MAP:
        inputs = [v and read(v, indexing.broadcast(form, value, v, index)) for v in step.inputs]
        return _map(form, step, value, inputs)
    if step.op_type in GATHERS:
        at = indexing.gathered(form, value, index, functools.partial(read, step.inputs[1]))
        if (at != indexing.LOST).all():
            return read(step.inputs[0], at)
    raise Refusal(f"it also depends on '{value.name}'")


def grid_reads(
    form: NormalForm, step: Step, index: np.ndarray
) -> tuple[np.ndarray, list[tuple[np.ndarray, float, float]]]:
    """For a GridSample or a Sample: the index of each plane's first pixel; and for y and x, the
    grid's index, with the scale and shift that give pixels."""
    image, grid = map(form.shape, step.inputs)
    if len(image) != 4:
        raise Refusal("it is not 2-D")
    places = grid[1] * grid[2]
    plane, place = np.divmod(index, places)
    pair = 2 * (plane // image[1] * places + place)
    inset = step.settings.get("align_corners", 0)
    axes = [(pair + 1 - a, (size - inset) / 2, (size - 1) / 2) for a, size in enumerate(image[2:])]
    return plane * image[2] * image[3], axes


def _map(form: NormalForm, step: Step, value: ir.Value, inputs: list[Any]) -> np.ndarray:
    function: Any = MAPS[step.op_type]
    dtype = form.shapes.dtype(value)
    with np.errstate(all="ignore"):
        if step.op_type == "Clip":
            result = function(*[*inputs, None][:2], [*inputs, None, None][2])
        elif step.op_type in ("Sum", "Min", "Max"):
            result = functools.reduce(function, inputs)
        elif step.op_type == "Cast" and dtype == ir.DataType.BOOL:
            result = inputs[0] != 0
        else:
            result = (np.fmod if step.settings.get("fmod") else function)(*inputs)
    whole = step.op_type == "Div" and dtype is not None and dtype.is_integer()
    return np.asarray(np.trunc(result) if whole else result, np.float64)
