"""Turns arrays into a dcnops_call, and runs it.

Filling in the structs takes longer than a small layer's kernel. So each thread keeps those of the
shapes that it has met, and sets only their addresses.
"""

import ctypes
import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dcnops._schema import BORDERS

from . import library as c
from .library import checked, library
from .packing import packed
from .views import CHANNELS_FIRST, CHANNELS_LAST, Array, Axes, Host, describe


class Kind(NamedTuple):
    name: str  # as in dcnops_create_NAME
    params: Any
    axes: tuple[Axes, ...]  # of each of dcnops_call's tensors
    layouts: tuple[int, ...] = (c.NCHW, c.NHWC)


DEFORM_CONV = Kind("deform_conv", c.ConvParams, (CHANNELS_FIRST,) * 5)
DEFORM_MODULE = DEFORM_CONV._replace(name="deform_module")
DCN_V3 = Kind("dcn_v3", c.DcnV3Params, (CHANNELS_LAST,) * 5)
DCN_V4 = Kind("dcn_v4", c.DcnV3Params, (CHANNELS_LAST,) * 5)
ATTENTION = Kind("deform_attention", c.AttentionParams, (CHANNELS_LAST,) * 5, (c.NHWC,))
SAMPLE = Kind("sample", c.SampleParams, (CHANNELS_FIRST, CHANNELS_LAST, *(CHANNELS_FIRST,) * 3))


def run(
    host: Host,
    kind: Kind,
    arrays: Sequence[Array],
    threads: Any,
    filter: Sequence[Array] = (),
    **settings: Any,
) -> None:
    """`arrays` are in dcnops_call's order, and `filter` in dcnops_pack's or a module's.

    `settings` are the fields of the operator's params, and its `border` and `levels` if it has any.
    """
    if 0 in arrays[-1].shape:
        return
    forms = tuple([None if array is None else host.form(array) for array in arrays])
    tasks = threads.tasks if threads else 1
    prepared = _prepare(threading.get_ident(), kind, forms, tasks, **settings)
    if isinstance(prepared, set):
        copies = [host.dense(a) if index in prepared else a for index, a in enumerate(arrays)]
        return run(host, kind, copies, threads, filter, **settings)

    operator, call, tensors = prepared
    for index, tensor in tensors:
        tensor.data = host.address(arrays[index])
    if filter:
        weights = packed(host, operator, filter)
        call.packed, call.packed_bytes = weights.address, weights.bytes
    workspace = np.empty(call.workspace_bytes, np.uint8)
    call.workspace = workspace.ctypes.data
    call.threads = threads and ctypes.pointer(threads)
    checked(library().dcnops_run, operator, call)


@functools.lru_cache(1024)
def _prepare(
    _thread: int,
    kind: Kind,
    forms: tuple[Any, ...],
    tasks: int,
    levels: tuple[tuple[int, ...], ...] = (),
    **settings: Any,
) -> tuple["_Operator", Any, list[tuple[int, Any]]] | set[int]:
    """The operator, the call and its numbered tensors; or else which arrays must be made dense."""
    batch = forms[-1][0][0]
    tensors = {
        index: describe(form, kind.axes[index], kind.layouts, batch)
        for index, form in enumerate(forms)
        if form
    }
    if unreadable := {index for index, tensor in tensors.items() if tensor is None}:
        return unreadable

    input, output = tensors[0], tensors[len(forms) - 1]
    operator = _operator(kind, input.type, input.layout, **settings)
    grid, size = c.Pair(*output.shape[2:]), ctypes.c_size_t()
    checked(library().dcnops_plan, operator, input.shape, grid, tasks, c.Four(), size)
    pointers = (ctypes.pointer(tensors[i]) if i in tensors else None for i in range(len(forms)))
    call = c.Call(*pointers, level_count=len(levels), workspace_bytes=size)
    if levels:
        call.levels = (c.Four * len(levels))(*(c.Four(*level) for level in levels))
    return operator, call, [*tensors.items()]


class _Operator:
    """Owns a dcnops_operator. ctypes passes it as that pointer."""

    def __init__(self, name: str, params: Any, options: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        checked(getattr(library(), f"dcnops_create_{name}"), params, options, self._as_parameter_)
        # Not at exit, when a daemon thread may still be running it.
        weakref.finalize(self, library().dcnops_destroy, self._as_parameter_).atexit = False


@functools.lru_cache(4096)
def _operator(kind: Kind, type: int, layout: int, border: str = "zero", **params: Any) -> _Operator:
    """One for all shapes and threads, which thus share their packed weights."""
    if "box_scale" in params:
        params["box_scale"] = ctypes.pointer(ctypes.c_float(params["box_scale"]))
    options = c.Options(type, layout, BORDERS.index(border), c.WIDEST_ISA)
    return _Operator(kind.name, kind.params(**params), options)
