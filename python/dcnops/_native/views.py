"""Describes a host's arrays to the library, in place wherever their strides allow."""

import functools
from typing import Any, Protocol

from .library import FLOAT16, FLOAT32, NCHW, NHWC, Tensor

# NumPy's array or PyTorch's tensor, of float32 or float16, or None for one that is left out.
Array = Any
# The shape, the strides in elements (none of them negative) and the bytes of an element.
Form = tuple[tuple[int, ...], tuple[int, ...], int]
# Where an array keeps the library's axes n, c, h and w.
Axes = tuple[int, int, int, int]
CHANNELS_FIRST: Axes = (0, 1, 2, 3)
CHANNELS_LAST: Axes = (0, 3, 1, 2)
TYPES = {4: FLOAT32, 2: FLOAT16}  # by the bytes of an element


class Host(Protocol):
    def address(self, array: Array) -> int: ...

    def form(self, array: Array) -> Form: ...

    def dense(self, array: Array) -> Array:
        """The array in row-major order."""

    def widened(self, array: Array) -> Array:
        """The array as float32."""

    def owner(self, array: Array) -> object:
        """An object that lives as long as the array's memory, and takes weak references."""


@functools.lru_cache(1024)
def span(form: Form) -> int:
    """The bytes from the first element to the end of the last."""
    shape, strides, element_bytes = form
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    return 0 if 0 in shape else (last + 1) * element_bytes


def describe(form: Form, axes: Axes, layouts: tuple[int, ...], batch: int) -> Any:
    """All of a dcnops_tensor but its address. None if its strides fit none of the layouts.

    A single image serves the whole batch.
    """
    shape, strides, element_bytes = form
    n, c, h, w = (shape[axis] for axis in axes)
    # The strides of an empty array mean nothing, and the library will refuse its shape.
    step_n, *steps = (1 if shape[axis] == 1 or 0 in shape else strides[axis] for axis in axes)
    innermost = {NCHW: (w, steps[2]), NHWC: (c, steps[0])}
    fitting = [layout for layout in layouts if innermost[layout][1] == 1]
    if not fitting or 0 in steps:
        return None
    # With one channel or one column both may fit. The one with longer rows is faster.
    layout = max(fitting, key=innermost.__getitem__)
    geometry = (batch, c, h, w), (0 if n < batch else step_n, *steps)
    return Tensor(None, span(form), TYPES[element_bytes], layout, 1, *geometry)
