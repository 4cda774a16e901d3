"""One node in the C library, through the functions of adapters/c/node.cpp."""

import ctypes
import functools
import weakref
from array import array
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_size_t, c_uint32, c_void_p
from typing import Any

import openvino as ov

from dcnops.native.library import Threads, checked, library

_ELEMENTS = {"f32": 1, "f16": 2, "i32": 3, "i64": 4}  # as in node::Element
_OTHER_ELEMENT = 5


@functools.cache
def _library() -> Any:
    c = library()
    c.dcnops_node_create.argtypes = c_char_p, c_char_p, c_uint32, POINTER(c_void_p), c_char_p
    c.dcnops_node_destroy.argtypes, c.dcnops_node_destroy.restype = (c_void_p,), None
    c.dcnops_node_infer.argtypes = c_void_p, c_void_p, c_size_t, c_void_p, c_char_p
    c.dcnops_node_run.argtypes = c_void_p, c_void_p, c_size_t, POINTER(Threads), c_char_p
    return c


class Runner:
    """It serves concurrent calls. What the node rules refuse is a RuntimeError, as in OpenVINO."""

    def __init__(
        self, inputs: Sequence[ov.Output], *, layer: str, kind: str, attributes: str
    ) -> None:
        self._label = f"dcnops: {kind} '{layer}'"
        self._elements = [
            _ELEMENTS.get(value.get_element_type().get_type_name(), _OTHER_ELEMENT)
            for value in (*inputs, *inputs[:1])  # the output has the first input's type
        ]
        constants = sum(
            1 << index
            for index, value in enumerate(inputs)
            if value.get_node().get_type_name() == "Constant"
        )
        self._handle, c = c_void_p(), _library()
        self._call(
            c.dcnops_node_create, kind.encode(), attributes.encode(), constants, self._handle
        )
        # Not at exit, when a request may still be running.
        weakref.finalize(self, c.dcnops_node_destroy, self._handle).atexit = False

    def output_shape(self, inputs: Sequence[ov.Output]) -> ov.PartialShape:
        """It checks the inputs if their shapes are static."""
        numbers = array("q")
        for value, element in zip(inputs, self._elements, strict=False):
            extents = _extents(value.get_partial_shape())
            numbers.extend((0, 0, element, len(extents), *extents))
        shape = array("q", [0] * (5 + len(numbers)))
        arguments = numbers.buffer_info()[0], len(inputs), shape.buffer_info()[0]
        self._call(_library().dcnops_node_infer, self._handle, *arguments)
        return ov.PartialShape(shape[1 : 1 + shape[0]].tolist())

    def run(self, tensors: Sequence[ov.Tensor], threads: Any) -> None:
        """The last tensor is the output."""
        numbers = array("q")
        for tensor, element in zip(tensors, self._elements, strict=True):
            data = tensor.data
            numbers.extend((data.ctypes.data, data.nbytes, element, data.ndim, *data.shape))
        arguments = numbers.buffer_info()[0], len(tensors), threads
        self._call(_library().dcnops_node_run, self._handle, *arguments)

    def _call(self, function: Any, *arguments: Any) -> None:
        try:
            checked(function, *arguments)
        except (ValueError, MemoryError) as error:
            raise RuntimeError(f"{self._label}: {error}") from None


class Pool:
    """Threads for one stream. Python cannot borrow OpenVINO's."""

    def __init__(self, count: int) -> None:
        c, pool = library(), c_void_p()
        checked(c.dcnops_create_pool, count, pool)
        weakref.finalize(self, c.dcnops_destroy_pool, pool).atexit = False
        self.threads = Threads(count, ctypes.cast(c.dcnops_pool_fork_join, c_void_p), pool)


def listed(sequence: Any) -> list[Any]:
    """Iterating over one of OpenVINO's ends in a C++ exception, which takes 20 microseconds."""
    return [sequence[index] for index in range(len(sequence))]


def _extents(shape: ov.PartialShape) -> list[int]:
    """-1 is unknown, and a shape of unknown rank stands as one such extent."""
    if shape.is_static:
        return listed(shape.to_shape())
    if shape.rank.is_dynamic:
        return [-1]
    return [size.get_length() if size.is_static else -1 for size in listed(shape)]
