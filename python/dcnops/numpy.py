"""The operators on NumPy arrays. They need NumPy alone, and release the GIL.

Arrays are float16, float32 or float64, each of its own type and in any memory order. Sums are in
float32. A result is a new array of the input's type. `threads` counts the calling one, and 0 means
one for each hardware thread.
"""

import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dcnops._native import library, operators, rules
from dcnops._native.rules import IntOrPair
from dcnops._native.threads import MAX_THREADS, on_pool
from dcnops._native.views import Form
from dcnops._schema import BORDERS, PRECISIONS, Window

__all__ = [
    "dcn_v3",
    "dcn_v4",
    "deform_conv2d",
    "deformable_attention",
    "deformable_attention_from_offsets",
    "sample",
    "swish",
]

Floats = NDArray[np.floating[Any]]


def deform_conv2d(
    input: ArrayLike,
    offset: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntOrPair = (1, 1),
    padding: IntOrPair = (0, 0),
    dilation: IntOrPair = (1, 1),
    mask: ArrayLike | None = None,
    *,
    precision: str = "full",
    threads: int = 1,
) -> Floats:
    """DCNv2, or DCNv1 without a mask, with the arguments of torchvision.ops.deform_conv2d.

    input is [N,C,H,W], offset [N,OG*K*2,Ho,Wo] as (dy, dx), mask [N,OG*K,Ho,Wo] and weight
    [OC,C/G,kh,kw]. The numbers of groups and of offset groups follow from the shapes. `precision`
    may be bits16 or bits8, which permit narrower and faster products.
    """
    rules.one_of("precision", precision, PRECISIONS)
    dtype, x = _input("input", input)
    offset, weight = _readable("offset", offset), _readable("weight", weight)
    arrays = [x, offset, _optional("mask", mask), weight, _optional("bias", bias)]
    window, _, _ = rules.convolution(*map(_shape, arrays), stride, padding, dilation)
    output = np.empty((len(x), len(weight), *offset.shape[2:]), x.dtype)
    operators.deform_conv(_HOST, arrays, output, _threads(threads), window, precision)
    return output.astype(dtype, copy=False)


def dcn_v3(
    input: ArrayLike,
    offset: ArrayLike,
    mask: ArrayLike,
    *,
    kernel_size: IntOrPair,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    offset_scale: float = 1.0,
    remove_center: bool = False,
    softmax: bool = False,
    threads: int = 1,
) -> Floats:
    """InternImage's DCNv3 operator.

    input is [N,H,W,C], offset [N,Ho,Wo,G*P*2] as (dx, dy) and mask [N,Ho,Wo,G*P]. The P points run
    down the kernel's columns. `softmax` normalises each group's mask first.
    """
    window = rules.window(kernel_size, stride, padding, dilation)
    arrays = (input, _readable("offset", offset), _readable("mask", mask))
    return _aggregate(*arrays, window, groups, offset_scale, remove_center, softmax, threads)


def dcn_v4(
    input: ArrayLike,
    offset_mask: ArrayLike,
    *,
    kernel_size: IntOrPair,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    offset_scale: float = 1.0,
    remove_center: bool = False,
    softmax: bool = False,
    threads: int = 1,
) -> Floats:
    """The DCNv4 operator: `dcn_v3` with one packed array.

    offset_mask is [N,Ho,Wo,L]. Each group holds its 2P offsets and then its P weights. Whatever
    follows the last group is padding.
    """
    window = rules.window(kernel_size, stride, padding, dilation)
    arrays = (input, _readable("offset_mask", offset_mask), None)
    return _aggregate(*arrays, window, groups, offset_scale, remove_center, softmax, threads)


def _aggregate(
    input: ArrayLike,
    offset: Floats,
    mask: Floats | None,
    window: Window,
    groups: int,
    offset_scale: float,
    remove_center: bool,
    softmax: bool,
    threads: int,
) -> Floats:
    dtype, x = _input("input", input)
    groups = _integer("groups", groups)
    rules.aggregation(x.shape, offset.shape, _shape(mask), window, groups, remove_center)
    output = np.empty((*offset.shape[:3], x.shape[3]), x.dtype)
    operators.aggregate(
        _HOST,
        (x, offset, mask),
        output,
        _threads(threads),
        window,
        groups=groups,
        offset_scale=_real("offset_scale", offset_scale),
        remove_center=bool(remove_center),
        softmax=bool(softmax),
    )
    return output.astype(dtype, copy=False)


def deformable_attention(
    value: ArrayLike,
    spatial_shapes: ArrayLike,
    level_start_index: ArrayLike | None,
    sampling_locations: ArrayLike,
    attention_weights: ArrayLike,
    *,
    points: Sequence[int] | None = None,
    softmax: bool = False,
    threads: int = 1,
) -> Floats:
    """Multi-scale deformable attention: value [N,T,M,D] -> [N,Q,M*D].

    spatial_shapes holds each level's (H, W). Without level_start_index, the levels follow one
    another. Locations are (x, y), with 0 and 1 at a level's outer edges: [N,Q,M,L,P,2] with weights
    [N,Q,M,L,P], or [N,Q,M,S,2] with weights [N,Q,M,S], where `points` gives each level's share of
    S (by default, equal ones). `softmax` normalises each head's weights first.
    """
    arrays = (_readable("sampling_locations", sampling_locations), attention_weights, None)
    return _attend(value, spatial_shapes, level_start_index, *arrays, points, softmax, 0, threads)


def deformable_attention_from_offsets(
    value: ArrayLike,
    spatial_shapes: ArrayLike,
    level_start_index: ArrayLike | None,
    sampling_offsets: ArrayLike,
    attention_weights: ArrayLike,
    reference_points: ArrayLike,
    *,
    points: Sequence[int] | None = None,
    softmax: bool = False,
    box_scale: float = 0.5,
    threads: int = 1,
) -> Floats:
    """`deformable_attention`, which works out the locations itself.

    reference_points is [N or 1, Q, L or 1, 2 or 4]. From a point (x, y), a location is
    point + offset / (W, H) of its level. From a box (x, y, w, h), it is
    (x, y) + offset * (w, h) * box_scale / the level's points.
    """
    offsets = _readable("sampling_offsets", sampling_offsets)
    arrays = (offsets, attention_weights, _readable("reference_points", reference_points))
    scale = _real("box_scale", box_scale)
    return _attend(
        value, spatial_shapes, level_start_index, *arrays, points, softmax, scale, threads
    )


def _attend(
    value: ArrayLike,
    spatial_shapes: ArrayLike,
    level_start_index: ArrayLike | None,
    locations: Floats,
    attention_weights: ArrayLike,
    references: Floats | None,
    points: Sequence[int] | None,
    softmax: bool,
    box_scale: float,
    threads: int,
) -> Floats:
    dtype, value = _input("value", value)
    weights = _readable("attention_weights", attention_weights)
    shapes = _integers("spatial_shapes", spatial_shapes)
    starts = (
        None if level_start_index is None else _integers("level_start_index", level_start_index)
    )
    if points is not None:
        points = _integers("points", points).ravel().tolist()
    tables = (value.shape, shapes.shape, _shape(starts))
    points = rules.attention(*tables, locations.shape, weights.shape, _shape(references), points)
    output = np.empty((*locations.shape[:2], value.shape[2] * value.shape[3]), value.dtype)
    levels = (shapes.tolist(), None if starts is None else starts.tolist(), points)
    inputs = (value, locations, weights, references)
    operators.attend(_HOST, inputs, output, _threads(threads), levels, bool(softmax), box_scale)
    return output.astype(dtype, copy=False)


def sample(
    input: ArrayLike,
    grid: ArrayLike,
    *,
    border: str = "zero",
    align_corners: bool = False,
    normalized: bool = True,
    threads: int = 1,
) -> Floats:
    """Bilinear samples of input [N,C,H,W] at grid [N,Ho,Wo,2], as (x, y) -> [N,C,Ho,Wo].

    As in PyTorch's grid_sample, -1 and 1 are the map's outer edges, or with `align_corners` the
    centres of its outer pixels. If not `normalized`, pixel centres lie at whole numbers. `border`
    is zero, clamp or clamp_inside.
    """
    rules.one_of("border", border, BORDERS)
    (dtype, x), grid = _input("input", input), _readable("grid", grid)
    batch, channels, _, _ = rules.ranked("input", x.shape, 4)
    _, rows, columns, _ = rules.ranked("grid", grid.shape, 4)
    rules.expect_shape("grid", grid.shape, batch, rows, columns, 2)
    coordinates = library.NORMALIZED_ALIGN_CORNERS if align_corners else library.NORMALIZED
    output = np.empty((batch, channels, rows, columns), x.dtype)
    settings = (border, coordinates if normalized else library.PIXEL)
    operators.sample(_HOST, (x, grid), output, _threads(threads), *settings)
    return output.astype(dtype, copy=False)


def swish(input: ArrayLike, alpha: float = 1.0, *, threads: int = 1) -> Floats:
    """input * sigmoid(alpha * input)."""
    dtype, x = _input("input", input)
    output = np.empty_like(x)
    if x.strides != output.strides:
        output[...] = x
        x = output
    operators.swish(_HOST, x, output, _threads(threads), _real("alpha", alpha))
    return output.astype(dtype, copy=False)


def _array(name: str, value: ArrayLike, kinds: str, wanted: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None
    if array.dtype.kind not in kinds:
        raise TypeError(f"{name} must hold {wanted}, not {array.dtype}")
    return array


def _integers(name: str, value: ArrayLike) -> NDArray[np.integer[Any]]:
    return _array(name, value, "iu", "integers")


def _input(name: str, value: ArrayLike) -> tuple[type, Floats]:
    """The result's type, and the array as the library can read it."""
    array = _array(name, value, "f", "floating-point numbers")
    dtype = np.float16 if array.itemsize == 2 else np.float32
    if array.dtype == dtype and array.flags.aligned and min(array.strides, default=0) >= 0:
        return dtype, array
    return array.dtype.type, array.astype(dtype)


def _readable(name: str, value: ArrayLike) -> Floats:
    return _input(name, value)[1]


def _optional(name: str, value: ArrayLike | None) -> Floats | None:
    return None if value is None else _readable(name, value)


def _shape(array: NDArray[Any] | None) -> Any:
    return None if array is None else array.shape


def _integer(name: str, value: int) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def _real(name: str, value: float) -> float:
    if not isinstance(np.asarray(value)[()], numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def _threads(count: int) -> Any:
    if not 0 <= (count := _integer("threads", count)) <= MAX_THREADS:
        raise ValueError(f"threads must be from 0 to {MAX_THREADS}, not {count}")
    return None if count == 1 else on_pool(count)


class _Host:
    dense = staticmethod(np.ascontiguousarray)

    def address(self, array: Floats) -> int:
        return array.ctypes.data

    def form(self, array: Floats) -> Form:
        size = array.itemsize
        return array.shape, tuple([stride // size for stride in array.strides]), size

    def widened(self, array: Floats) -> Floats:
        return array.astype(np.float32, copy=False)

    def owner(self, array: Floats) -> object:
        return array.base if isinstance(array.base, np.ndarray) else array


_HOST = _Host()
