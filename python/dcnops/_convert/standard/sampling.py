"""Bilinear sampling in float32: a GridSample or, before its opset, a Gather for each corner."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import onnx_ir as ir

from dcnops._graph import nodes
from dcnops._graph.editor import Patch

FLOAT, INT64 = ir.DataType.FLOAT, ir.DataType.INT64
GRID_SAMPLE_OPSET = 16
_END = 2**31 - 1


class Axis(NamedTuple):
    """Positions along one axis of a map, in pixels. Their sum would be too coarse in float16."""

    offset: ir.Value
    base: ir.Value | int = 0
    """Whole numbers, which broadcast to the offsets."""


def lower(
    patch: Patch, roles: dict[str, ir.Value], settings: dict[str, Any], dtype: ir.DataType
) -> ir.Value:
    """The Sample node. Its input is NCHW."""
    image, grid = (patch.cast(roles[role], FLOAT) for role in ("x", "grid"))
    border, aligned = settings.get("border", "zero"), settings.get("align_corners", 0)
    return patch.cast(at_grid(patch, image, grid, border, aligned), dtype)


def at_grid(
    patch: Patch, image: ir.Value, grid: ir.Value, border: str, aligned: int = 0
) -> ir.Value:
    """image [N, C, H, W] at grid [N, A, B, (x, y)], from -1 to 1, gives [N, C, A, B]."""
    last = patch.op("Sub", patch.sizes(image, 3, 2), 1)
    span = patch.cast(last if aligned else patch.sizes(image, 3, 2), FLOAT)
    twice = patch.op("Add", patch.op("Mul", grid, span), patch.cast(last, FLOAT))
    pixels = patch.op("Mul", twice, 0.5)
    axes = [Axis(patch.op("Slice", pixels, [at], [at + 1], [3])) for at in (1, 0)]
    return _sample(patch, image, axes, border, None, lambda value: value, grid, aligned)


def at_pixels(
    patch: Patch, image: ir.Value, axes: Sequence[Axis], border: str, mask: ir.Value | None
) -> ir.Value:
    """image [N, C, H, W] at (y, x) and times mask, each [N, P, A, B], gives [N, C, P, A * B]."""
    area = patch.op("Mul", *(patch.sizes(axes[0].offset, axis) for axis in (2, 3)))
    shape = patch.join(patch.sizes(axes[0].offset, 0, 1), area, [1])

    def column(value: ir.Value) -> ir.Value:
        return patch.reshape(value, shape)

    halves = []
    for at in (1, 0):
        # onnxslim takes a float that follows from sizes for an integer, so those all stay whole.
        (offset, base), size = axes[at], patch.sizes(image, 2 + at)
        centred = patch.op("Sub", patch.op("Add", patch.op("Mul", base, 2), 1), size)
        twice = patch.op("Add", patch.op("Mul", offset, 2.0), patch.cast(centred, FLOAT))
        halves.append(column(patch.op("Div", twice, patch.cast(size, FLOAT))))
    return _sample(patch, image, axes, border, mask, column, patch.op("Concat", *halves, axis=3), 0)


def sum_over(patch: Patch, value: ir.Value, axis: int) -> ir.Value:
    if patch.editor.opset < 13:
        return patch.op("ReduceSum", value, axes=[axis], keepdims=0)
    return patch.op("ReduceSum", value, [axis], keepdims=0)


def neighbours(
    patch: Patch, axis: Axis, size: ir.Value, frame: int
) -> tuple[ir.Value, tuple[ir.Value, ir.Value]]:
    """The index before each position, and the shares of that pixel and the next.

    The map has gained `frame` pixels at its start, and one more than that at its end.
    """
    base = patch.op("Add", axis.base, frame)
    low = patch.cast(patch.op("Sub", 0, base), FLOAT)
    high = patch.cast(patch.op("Sub", patch.op("Add", size, 2 * frame - 1), base), FLOAT)
    # NaN goes far away. It cannot go straight to `low`, as MNN's Where broadcasts only scalars.
    away = -float(_END)
    number = patch.op("Where", patch.op("Greater", axis.offset, away), axis.offset, away)
    offset = patch.op("Min", patch.op("Max", number, low), high)
    floor = patch.op("Floor", offset)
    far = patch.op("Sub", offset, floor)
    # In int8 a whole number is only nearly so, and a Cast rounds towards zero.
    whole = patch.cast(patch.op("Add", floor, patch.op("Clip", floor, -0.25, 0.25)), INT64)
    return patch.op("Add", whole, base), (patch.op("Sub", 1.0, far), far)


def _sample(
    patch: Patch,
    image: ir.Value,
    axes: Sequence[Axis],
    border: str,
    mask: ir.Value | None,
    column: Callable[[ir.Value], ir.Value],
    grid: ir.Value,
    aligned: int,
) -> ir.Value:
    """`axes` and `grid` are the same positions, and the patch drops what is not read.

    `column` takes a tensor of the offsets' shape to the grid's, with a last axis of 1.
    """
    if border == "clamp_inside":
        inside = _inside(patch, image, axes)
        mask = patch.op("Mul", mask, inside) if mask else inside
    if patch.editor.opset < GRID_SAMPLE_OPSET:
        return _gathered(patch, image, axes, int(border == "zero"), mask, column)
    mode = "zeros" if border == "zero" else "border"
    samples = patch.op("GridSample", image, grid, align_corners=aligned, padding_mode=mode)
    if mask is None:
        return samples
    return patch.op("Mul", samples, patch.op("Transpose", column(mask), perm=nodes.TO_NCHW))


def _gathered(
    patch: Patch,
    image: ir.Value,
    axes: Sequence[Axis],
    frame: int,
    mask: ir.Value | None,
    column: Callable[[ir.Value], ir.Value],
) -> ir.Value:
    margins = [0, 0, frame, frame, 0, 0, frame + 1, frame + 1]
    framed = patch.op("Pad", image, margins)
    table = patch.op("Flatten", patch.op("Transpose", framed, perm=nodes.TO_NHWC), axis=3)
    batch, height, width = (patch.op("Gather", patch.op("Shape", framed), a) for a in (0, 2, 3))
    (y, down), (x, across) = (
        neighbours(patch, axis, patch.sizes(image, 2 + at), frame) for at, axis in enumerate(axes)
    )
    tops = patch.op("Range", 0, patch.op("Mul", batch, height), height)
    rows = patch.op("Add", y, patch.with_axes("Unsqueeze", tops, 1, 2, 3))
    index = patch.op("Add", patch.op("Mul", rows, width), x)
    index, terms = patch.with_axes("Squeeze", column(index), 3), []
    heights = [patch.op("Mul", share, mask) if mask else share for share in down]
    for row, right in itertools.product((0, 1), repeat=2):
        # Each corner has a table of its own, as RKNN takes all Gathers from one for the same.
        shift = patch.op("Add", patch.op("Mul", width, [row]), right)
        shifted = patch.op("Slice", table, shift, [_END], [0]) if row or right else table
        share = column(patch.op("Mul", heights[row], across[right]))
        terms.append(patch.op("Mul", patch.op("Gather", shifted, index), share))
    total = functools.reduce(functools.partial(patch.op, "Add"), terms)
    return patch.op("Transpose", total, perm=nodes.TO_NCHW)


def _inside(patch: Patch, image: ir.Value, axes: Sequence[Axis]) -> ir.Value:
    """1 where a position is from 0 up to the map's size, and 0 elsewhere."""
    factors = []
    for at, (offset, base) in enumerate(axes):
        edges = (patch.op("Sub", edge, base) for edge in (patch.sizes(image, 2 + at), 0))
        before = (patch.op("Less", offset, patch.cast(edge, FLOAT)) for edge in edges)
        factors.append(patch.op("Sub", *(patch.cast(each, FLOAT) for each in before)))
    return patch.op("Mul", *factors)
