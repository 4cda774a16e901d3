"""Runs each operator on a host's arrays, which have passed `rules`, into an output of the host's.

`threads` is a dcnops_threads, or None for the calling thread alone.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from dcnops._schema import PRECISIONS, Window

from . import calls, rules
from .library import checked, library
from .views import TYPES, Array, Host


def deform_conv(
    host: Host, arrays: Sequence[Array], output: Array, threads: Any, window: Window, precision: str
) -> None:
    input, offset, mask, weight, bias = arrays
    shape = tuple(weight.shape)
    calls.run(
        host,
        calls.DEFORM_CONV,
        (input, offset, mask, None, output),
        threads,
        (weight, bias),
        weights_shape=shape,
        **_steps(window),
        groups=input.shape[1] // shape[1],
        offset_groups=offset.shape[1] // (2 * window.points),
        precision=PRECISIONS.index(precision),
    )


def deform_module(
    host: Host, arrays: Sequence[Array], output: Array, threads: Any, window: Window, **params: Any
) -> None:
    """`arrays` are the input, the offset convolution's weight and bias, and then the layer's."""
    input, *filter = arrays
    shape, tensors = tuple(filter[2].shape), (input, None, None, None, output)
    params |= _steps(window) | {"weights_shape": shape, "groups": input.shape[1] // shape[1]}
    calls.run(host, calls.DEFORM_MODULE, tensors, threads, filter, **params)


def aggregate(
    host: Host, arrays: Sequence[Array], output: Array, threads: Any, window: Window, **params: Any
) -> None:
    """`arrays` are DCNv3's input, offset and mask, or DCNv4's input, offset_mask and None."""
    kind = calls.DCN_V4 if arrays[2] is None else calls.DCN_V3
    params |= _steps(window)
    calls.run(host, kind, (*arrays, None, output), threads, kernel=window.kernel, **params)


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
    table = tuple((*shape, *rest) for shape, *rest in zip(shapes, starts, points, strict=True))
    for height, width, start, _ in table:
        rules.level(height, width, start, value.shape[1])

    params: dict[str, Any] = {"heads": value.shape[2], "softmax": softmax}
    if references is not None and references.shape[3] == 4:
        params["box_scale"] = box_scale
    sequences = [None if array is None else _one_row(array) for array in (*arrays, output)]
    calls.run(host, calls.ATTENTION, sequences, threads, levels=table, **params)


def sample(
    host: Host, arrays: Sequence[Array], output: Array, threads: Any, border: str, coordinates: int
) -> None:
    """`arrays` are the input [N,C,H,W] and the grid [N,Ho,Wo,2]."""
    tensors = (*arrays, None, None, output)
    calls.run(host, calls.SAMPLE, tensors, threads, border=border, coordinates=coordinates)


def swish(host: Host, input: Array, output: Array, threads: Any, alpha: float) -> None:
    """Both arrays have the same strides and no gaps. They may be one."""
    memory = (host.address(input), host.address(output), output.nbytes)
    checked(library().dcnops_swish, TYPES[input.itemsize], *memory, alpha, threads)


def _steps(window: Window) -> dict[str, Any]:
    return {"stride": window.strides, "padding": window.pads, "dilation": window.dilations}


def _one_row(sequence: Array) -> Array:
    """[N,1,length,C], as the library takes a sequence."""
    batch, length, *channels = sequence.shape
    return sequence.reshape(batch, 1, length, math.prod(channels))
