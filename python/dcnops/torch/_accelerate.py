"""Puts our kernel behind torchvision::deform_conv2d, for the whole process."""

from typing import Any

import torch
from torch import Tensor

from dcnops._native import rules
from dcnops._native.library import library

from . import _native
from ._checks import check_precision, on_shapes
from ._compute import TORCHVISION_KERNEL
from ._node import report_fallback
from ._private import unregister

# The last stop before a device's kernel: below autograd and autocast, and above torchvision's own
# CPU kernel, which thus stays in place for whatever ours does not take.
_KEY = torch.DispatchKey.BackendSelect


class Acceleration:
    """What `accelerate` returns. As a context manager, it ends the acceleration on leaving."""

    def __init__(self) -> None:
        self._registration: Any = None
        self._precision = "full"

    def undo(self) -> None:
        """Restores torchvision's kernel, however often `accelerate` was called."""
        if self._registration is not None:
            unregister(self._registration)
            self._registration = None

    def __enter__(self) -> "Acceleration":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _start(self, precision: str) -> None:
        self._precision = precision
        if self._registration is None:
            self._registration = torch.library.Library("torchvision", "IMPL")
            self._registration.impl("deform_conv2d", self._kernel, _KEY.name, with_keyset=True)

    def _kernel(self, keys: Any, *arguments: Any) -> Tensor:
        reason = None
        if keys.has(torch.DispatchKey.CPU):
            try:
                return _convolve(self._precision, *arguments)
            except ValueError as error:  # If the call is wrong, torchvision raises its own error.
                reason = str(error)
        report_fallback("torchvision's deform_conv2d", reason or "its tensors are not on the CPU")
        return TORCHVISION_KERNEL.default.redispatch(keys.remove(_KEY), *arguments)


_acceleration = Acceleration()


def accelerate(*, precision: str | None = None) -> Acceleration:
    """Makes every CPU call of torchvision.ops.deform_conv2d in this process run our kernel.

    Gradients still come from torchvision's backward kernel. `precision` is full by default, and a
    second call changes only that.
    """
    precision = "full" if precision is None else check_precision(precision)
    library()  # Raises if this copy of dcnops has none.
    _acceleration._start(precision)
    return _acceleration


def _convolve(
    precision: str,
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    *settings: int,
) -> Tensor:
    *steps, groups, offset_groups, use_mask = settings
    if reason := _native.unsuitable((input, weight, offset, mask, bias)):
        raise ValueError(reason)
    tensors = (input, offset, mask if use_mask else None, weight, bias)
    window, *counts = on_shapes(rules.convolution, tensors, steps[:2], steps[2:4], steps[4:])
    if counts != [groups, offset_groups]:
        raise ValueError("its groups contradict its shapes")
    readable = [None if tensor is None else _native.readable(tensor) for tensor in tensors]
    # Contiguous, as torch.compile is told by torchvision.
    output = torch.ops.dcnops.deform_conv2d(*readable, _native.flat(window), precision, False)
    return output.to(input.dtype)
