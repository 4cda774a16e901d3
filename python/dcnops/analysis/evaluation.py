"""Computes chosen elements of a tensor in double precision, without the rest of it."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops.analysis import contraction, indexing
from dcnops.analysis.normal import GATHERS, MAPS, Kind, NormalForm, Step
from dcnops.errors import Refusal
from dcnops.graph import nodes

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
    if step.kind is Kind.SUM:
        product = contraction.read(form, value)
        reads = map(read, contraction.factors(step), product.reads(index, product.terms))
        terms = functools.reduce(np.multiply, reads) * product.scale
        total = terms.reshape(*terms.shape[:-1], len(index), -1).sum(-1)
        return total + sum(itertools.starmap(read, contraction.bias(form, value, index)))
    if step.op_type in GATHERS:
        at = indexing.gathered(form, value, index, functools.partial(read, step.inputs[1]))
        if (at == indexing.LOST).any():
            raise Refusal("it reads outside its input where an offset is large")
        return read(step.inputs[0], at)
    if step.kind is Kind.SAMPLE:
        return _bilinear(form, step, index, read)
    raise Refusal(f"it also depends on '{value.name}'")


def border_of(step: Step) -> str:
    """Of a GridSample or a Sample."""
    modes = [step.settings.get("mode", "linear"), step.settings.get("padding_mode", "zeros")]
    if not (modes[0].endswith("linear") and modes[1] in ("zeros", "border")):
        raise Refusal(f"its GridSample is {' with '.join(modes)} padding, as no kernel of ours is")
    if step.op_type == nodes.SAMPLE:
        return step.settings.get("border", "zero")
    return "zero" if modes[1] == "zeros" else "clamp"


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


def _bilinear(form: NormalForm, step: Step, index: np.ndarray, read: Callable) -> np.ndarray:
    (image, grid), border = step.inputs, border_of(step)
    plane, axes = grid_reads(form, step, index)
    extent, sides = form.shape(image)[2:], []
    for (at, scale, shift), size in zip(axes, extent, strict=True):
        pixel = read(grid, at) * scale + shift
        kept = (pixel >= 0) & (pixel < size) if border == "clamp_inside" else 1
        pixel = pixel if border == "zero" else pixel.clip(0, size - 1)
        near = (np.floor(pixel).clip(0, size - 1), np.floor(pixel).clip(0, size - 1) + 1)
        shares = (kept * (n < size) * (1 - abs(pixel - n)).clip(0) for n in near)
        sides.append([(n.astype(np.int64) % size, s) for n, s in zip(near, shares, strict=True)])
    corners = itertools.product(*sides)
    return np.sum([read(image, plane + i * extent[1] + j) * a * b for (i, a), (j, b) in corners], 0)
