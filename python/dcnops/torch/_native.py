"""Our kernels as the operators of torch.ops.dcnops, which torch.compile and the profiler see."""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dcnops._native import operators
from dcnops._native.library import library
from dcnops._native.threads import MAX_THREADS, on_parallel_for, on_pool
from dcnops._native.views import Form
from dcnops._schema import PRECISIONS, Window

from ._private import is_exported, is_transformed

# The kernels read the first two. bfloat16, which autocast makes, is widened first.
_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def _load() -> str | None:
    """Why there are no kernels, as in a bare checkout, where the layers still work and export."""
    try:
        library()
    except FileNotFoundError as error:
        if os.environ.get("DCNOPS_LIBRARY"):
            raise
        return str(error)
    return None


_NO_LIBRARY = _load()


def unsuitable(tensors: Sequence[Tensor]) -> str | None:
    """Why the kernels cannot read these tensors, if they cannot."""
    for tensor in tensors:
        if not tensor.is_cpu:
            return f"a tensor is on {tensor.device}"
        if tensor.dtype not in _TYPES:
            return f"a tensor is of {tensor.dtype}"
        if type(tensor) not in (Tensor, nn.Parameter):
            return f"a tensor is a {type(tensor).__name__}"
    return _NO_LIBRARY


def obstacle(tensors: Sequence[Tensor]) -> str | None:
    """Why a call on these tensors must use PyTorch's own operations, if it must."""
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return "a gradient is needed; use torch.no_grad() or torch.inference_mode()"
    if is_exported():
        return "the model is being exported"
    if is_transformed():
        return "a transform such as vmap or jvp is active"
    return unsuitable(tensors)


class _Host:
    address = staticmethod(Tensor.data_ptr)
    dense = staticmethod(Tensor.contiguous)
    widened = staticmethod(Tensor.float)
    owner = staticmethod(Tensor.untyped_storage)

    def form(self, tensor: Tensor) -> Form:
        return tensor.shape, tensor.stride(), tensor.itemsize


_HOST = _Host()


@functools.cache
def _parallel_for() -> Any:
    """The parallel loop of PyTorch's stable C interface. None before version 2.10."""
    for name in ("libtorch_cpu.so", "libtorch_cpu.dylib", "torch_cpu.dll"):
        if (file := Path(torch.__file__).parent / "lib" / name).exists():
            return getattr(ctypes.CDLL(str(file)), "torch_parallel_for", None)
    return None


def _threads() -> Any:
    if (count := min(torch.get_num_threads(), MAX_THREADS)) == 1:
        return None
    return on_parallel_for(count, _parallel_for()) if _parallel_for() else on_pool(count)


def flat(window: Window) -> list[int]:
    return [*window.kernel, *window.strides, *window.dilations, *window.pads]


def _window(listed: Sequence[int]) -> Window:
    numbers = tuple(listed)
    return Window(numbers[:2], numbers[2:4], numbers[4:6], numbers[6:])


def readable(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


_LIBRARY = torch.library.Library("dcnops", "DEF")


def _operator(
    arguments: str, allocate: Callable[..., Tensor], *names: str
) -> Callable[[Callable[..., None]], None]:
    """Registers a function that fills an output, which it gets before the operator's arguments."""

    def register(fill: Callable[..., None]) -> None:
        def kernel(*values: Any) -> Tensor:
            output = allocate(*values)
            fill(output, *values)
            return output

        for name in names:
            _LIBRARY.define(f"{name}({arguments}) -> Tensor")
            _LIBRARY.impl(name, kernel, "CPU")
            torch.library.register_fake(f"dcnops::{name}", allocate, lib=_LIBRARY)

    return register


def _conv_output(input: Tensor, offset: Tensor, _mask: Any, weight: Tensor, *rest: Any) -> Tensor:
    return _map(input, weight, offset.shape[2:], rest[-1])


def _module_output(input: Tensor, _made: Any, _shift: Any, weight: Tensor, *rest: Any) -> Tensor:
    plane = [_window(rest[1]).positions(axis, input.shape[2 + axis]) for axis in range(2)]
    return _map(input, weight, plane, rest[-1])


def _map(input: Tensor, weight: Tensor, plane: Sequence[int], channels_last: bool) -> Tensor:
    shape = (input.shape[0], weight.shape[0], *plane)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=input.dtype, device=input.device, memory_format=layout)


@_operator(
    "Tensor input, Tensor offset, Tensor? mask, Tensor weight, Tensor? bias, int[] window, "
    "str precision, bool channels_last",
    _conv_output,
    "deform_conv2d",
)
def _deform_conv2d(output: Tensor, *values: Any) -> None:
    *tensors, window, precision, _ = values
    operators.deform_conv(_HOST, tensors, output, _threads(), _window(window), precision)


@_operator(
    "Tensor input, Tensor offset_weight, Tensor? offset_bias, Tensor weight, Tensor? bias, "
    "int[] window, int offset_groups, bool has_mask, str precision, bool channels_last",
    _module_output,
    "deform_module",
)
def _deform_module(output: Tensor, *values: Any) -> None:
    *tensors, window, groups, has_mask, precision, _ = values
    params = {"offset_groups": groups, "mask_is_logits": has_mask}
    params["precision"] = PRECISIONS.index(precision)
    operators.deform_module(_HOST, tensors, output, _threads(), _window(window), **params)


@_operator(
    "Tensor input, Tensor offset, Tensor? mask, int[] window, int groups, float offset_scale, "
    "bool remove_center, bool softmax",
    lambda input, offset, *_: input.new_empty(*offset.shape[:3], input.shape[3]),
    "dcn_v3",
    "dcn_v4",
)
def _aggregate(output: Tensor, *values: Any) -> None:
    names = ("groups", "offset_scale", "remove_center", "softmax")
    settings = dict(zip(names, values[4:], strict=True))
    operators.aggregate(_HOST, values[:3], output, _threads(), _window(values[3]), **settings)


@_operator(
    "Tensor value, Tensor locations, Tensor weights, Tensor? references, Tensor shapes, "
    "Tensor starts, int[] points, bool softmax, float box_scale",
    lambda value, where, *_: value.new_empty(*where.shape[:2], value.shape[2] * value.shape[3]),
    "deformable_attention",
)
def _attend(output: Tensor, *values: Any) -> None:
    *tensors, shapes, starts, points, softmax, box_scale = values
    levels = (shapes.tolist(), starts.tolist(), points)
    operators.attend(_HOST, tensors, output, _threads(), levels, softmax, box_scale)


def _swish_output(input: Tensor, _alpha: float) -> Tensor:
    is_channels_last = input.is_contiguous(memory_format=torch.channels_last)
    layout = torch.channels_last if is_channels_last else torch.contiguous_format
    return torch.empty_like(input, memory_format=layout)


@_operator("Tensor input, float alpha", _swish_output, "swish")
def _swish(output: Tensor, input: Tensor, alpha: float) -> None:
    source = input if input.stride() == output.stride() else output.copy_(input)
    operators.swish(_HOST, source, output, _threads(), alpha)
