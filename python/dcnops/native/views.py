"""Describes a host's arrays to the library, in place wherever their strides allow."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from .library import FLOAT16, FLOAT32, NCHW, NHWC, Tensor

# NumPy's array or PyTorch's tensor, of float32 or float16, or None for one that is left out.
Array = Any
# Where an array keeps the library's axes n, c, h and w.
Axes = tuple[int, int, int, int]
CHANNELS_FIRST: Axes = (0, 1, 2, 3)
CHANNELS_LAST: Axes = (0, 3, 1, 2)
TYPES = {4: FLOAT32, 2: FLOAT16}  # by the size of an element


class Memory(NamedTuple):
    address: int
    element_bytes: int
    strides: tuple[int, ...]  # in elements, and none of them negative


class Host(Protocol):
    def memory(self, array: Array) -> Memory: ...

    def dense(self, array: Array) -> Array:
        """The array in row-major order."""

    def widened(self, array: Array) -> Array:
        """The array as float32."""

    def owner(self, array: Array) -> object:
        """An object that lives as long as the array's memory, and takes weak references."""


def span(shape: Sequence[int], memory: Memory) -> int:
    """The bytes from the first element to the end of the last."""
    last = sum((extent - 1) * stride for extent, stride in zip(shape, memory.strides, strict=True))
    return (last + 1) * memory.element_bytes


def view(host: Host, array: Array, axes: Axes, layouts: tuple[int, ...] = (NCHW, NHWC)) -> Any:
    """A dcnops_tensor in one of the layouts, which keeps alive the array or the copy it needed."""
    if array is None:
        return None
    address, *form = host.memory(array)
    template = _template(array.shape, *form, axes, layouts)
    if template is None:
        array = host.dense(array)
        address, *form = host.memory(array)
        template = _template(array.shape, *form, axes, layouts)
    tensor = Tensor.from_buffer_copy(template)
    tensor.data, tensor.array = address, array
    return tensor


@functools.lru_cache(1024)
def _template(
    shape: tuple[int, ...],
    element_bytes: int,
    strides: tuple[int, ...],
    axes: Axes,
    layouts: tuple[int, ...],
) -> Any:
    """All of a dcnops_tensor but its address. None if the library cannot read those strides."""
    is_empty = 0 in shape  # Its strides mean nothing, and the library will refuse its shape.
    size = 0 if is_empty else span(shape, Memory(0, element_bytes, strides))
    steps = tuple(1 if is_empty or shape[axis] == 1 else strides[axis] for axis in axes)
    extents = tuple(shape[axis] for axis in axes)
    # With one channel or one column both may fit. The layout whose rows are longer is faster.
    fitting = [
        (extents[axis], layout) for layout, axis in ((NCHW, 3), (NHWC, 1)) if steps[axis] == 1
    ]
    fitting = [each for each in fitting if each[1] in layouts]
    if not fitting or 0 in steps[1:]:
        return None
    return Tensor(None, size, TYPES[element_bytes], max(fitting)[1], 1, extents, steps)
