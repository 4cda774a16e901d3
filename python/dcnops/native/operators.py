"""Runs each operator on a host's arrays, which have passed `rules`, into an output of the host's.

`threads` is a dcnops_threads, or None for the calling thread alone.
"""

import ctypes
import functools
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import library as c
from . import rules
from .library import checked, library
from .packing import packed
from .rules import Window
from .views import CHANNELS_FIRST, CHANNELS_LAST, TYPES, Array, Host, view


def deform_conv(
    host: Host,
    arrays: Sequence[Array],
    output: Array,
    threads: Any,
    window: Window,
    precision: str,
) -> None:
    """`arrays` are the input, offset, mask, weight and bias."""
    if 0 in output.shape:
        return
    *blobs, weight, bias = arrays
    input, offset, mask = (view(host, a, CHANNELS_FIRST) for a in blobs)
    settings = {
        "weights_shape": tuple(weight.shape),
        **_steps(window),
        "groups": input.shape[1] // weight.shape[1],
        "offset_groups": offset.shape[1] // (2 * window.points),
        "precision": c.PRECISIONS.index(precision),
    }
    operator = _operator("deform_conv", input.type, input.layout, **settings)
    weights = packed(host, operator, weight, bias)
    extras = {"packed": weights.address, "packed_bytes": weights.bytes}
    _run(operator, (input, offset, mask, None, view(host, output, CHANNELS_FIRST)), threads, extras)


def aggregate(
    host: Host,
    arrays: Sequence[Array],
    output: Array,
    threads: Any,
    window: Window,
    **settings: float,
) -> None:
    """`arrays` are DCNv3's input, offset and mask, or DCNv4's input, offset_mask and None."""
    if 0 in output.shape:
        return
    input, offset, mask = (view(host, a, CHANNELS_LAST) for a in arrays)
    kind = "dcn_v4" if mask is None else "dcn_v3"
    operator = _operator(
        kind, input.type, input.layout, kernel=window.kernel, **_steps(window), **settings
    )
    _run(operator, (input, offset, mask, None, view(host, output, CHANNELS_LAST)), threads)


def attend(
    host: Host,
    arrays: Sequence[Array],
    output: Array,
    threads: Any,
    levels: tuple[Sequence[Sequence[int]], Sequence[int] | None, Sequence[int]],
    softmax: bool,
    box_scale: float,
) -> None:
    """`arrays` are the value, locations, weights and references.

    `levels` are the shapes, the first tokens (None if the levels follow one another) and points.
    """
    value, *_, references = arrays
    shapes, starts, points = levels
    if starts is None:
        starts = [0, *itertools.accumulate(height * width for height, width in shapes[:-1])]
    table = [
        (*shape, start, count) for shape, start, count in zip(shapes, starts, points, strict=True)
    ]
    for height, width, start, _ in table:
        rules.level(height, width, start, value.shape[1])
    if 0 in output.shape:
        return

    def sequence(array: Array) -> Any:
        rows = array.reshape(array.shape[0], 1, array.shape[1], math.prod(array.shape[2:]))
        tensor = view(host, rows, CHANNELS_LAST, (c.NHWC,))
        if array.shape[0] == 1:  # One image's references serve the whole batch.
            tensor.shape[0], tensor.strides[0] = output.shape[0], 0
        return tensor

    tensors = [None if array is None else sequence(array) for array in (*arrays, output)]
    boxes = {} if references is None or references.shape[3] == 2 else {"box_scale": box_scale}
    settings = {"heads": value.shape[2], "softmax": softmax, **boxes}
    operator = _operator("deform_attention", TYPES[value.itemsize], c.NHWC, **settings)
    extras = {
        "levels": (c.Four * len(table))(*itertools.starmap(c.Four, table)),
        "level_count": len(table),
    }
    _run(operator, tensors, threads, extras)


def sample(
    host: Host,
    arrays: Sequence[Array],
    output: Array,
    threads: Any,
    border: str,
    coordinates: int,
) -> None:
    """`arrays` are the input [N,C,H,W] and the grid [N,Ho,Wo,2]."""
    if 0 in output.shape:
        return
    input, grid = view(host, arrays[0], CHANNELS_FIRST), view(host, arrays[1], CHANNELS_LAST)
    operator = _operator("sample", input.type, input.layout, border, coordinates=coordinates)
    _run(operator, (input, grid, None, None, view(host, output, CHANNELS_FIRST)), threads)


def swish(host: Host, input: Array, output: Array, threads: Any, alpha: float) -> None:
    """Both arrays have the same strides and no gaps. They may be one."""
    memory = (host.memory(input).address, host.memory(output).address, output.nbytes)
    checked(library().dcnops_swish, TYPES[input.itemsize], *memory, alpha, threads)


def _steps(window: Window) -> dict[str, tuple[int, ...]]:
    return {"stride": window.stride, "padding": window.padding * 2, "dilation": window.dilation}


class _Operator:
    """Owns a dcnops_operator. ctypes passes it as that pointer."""

    def __init__(self, kind: str, params: Any, options: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        checked(getattr(library(), f"dcnops_create_{kind}"), params, options, self._as_parameter_)
        # Not at exit, when a daemon thread may still be running it.
        weakref.finalize(self, library().dcnops_destroy, self._as_parameter_).atexit = False


_PARAMS = {
    "deform_conv": c.ConvParams,
    "dcn_v3": c.DcnV3Params,
    "dcn_v4": c.DcnV3Params,
    "deform_attention": c.AttentionParams,
    "sample": c.SampleParams,
}


@functools.lru_cache(4096)
def _operator(kind: str, type: int, layout: int, border: str = "zero", **params: Any) -> _Operator:
    if "box_scale" in params:
        params["box_scale"] = ctypes.pointer(ctypes.c_float(params["box_scale"]))
    options = c.Options(type, layout, c.BORDERS.index(border), c.WIDEST_ISA)
    return _Operator(kind, _PARAMS[kind](**params), options)


def _run(
    operator: _Operator, tensors: Sequence[Any], threads: Any, extras: dict[str, Any] | None = None
) -> None:
    """`tensors` are in dcnops_call's order."""
    grid, size = c.Pair(*tensors[-1].shape[2:]), ctypes.c_size_t()
    tasks = threads.tasks if threads else 1
    checked(library().dcnops_plan, operator, tensors[0].shape, grid, tasks, c.Four(), size)
    workspace = np.empty(size.value, np.uint8)
    call = c.Call(
        *(tensor and ctypes.pointer(tensor) for tensor in tensors),
        workspace=workspace.ctypes.data,
        workspace_bytes=size,
        threads=threads and ctypes.pointer(threads),
        **extras or {},
    )
    checked(library().dcnops_run, operator, call)
