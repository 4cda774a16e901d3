"""The rules for each operator's shapes and settings, as Python's callers spell them.

Each function raises a ValueError that names the argument. Extents may be PyTorch's symbolic ones.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

from dcnops._schema import Window

IntOrPair = int | Sequence[int]
Pair = tuple[int, int]
Shape = Sequence[int]


def output_size(window: Window, height: int, width: int) -> Pair:
    rows, columns = window.positions(0, height), window.positions(1, width)
    if rows < 1 or columns < 1:
        raise ValueError(f"the {height}x{width} input is smaller than the kernel of {window}")
    return rows, columns


def window(
    kernel_size: IntOrPair, stride: IntOrPair, padding: IntOrPair, dilation: IntOrPair
) -> Window:
    return Window(
        _pair("kernel_size", kernel_size, 1),
        _pair("stride", stride, 1),
        _pair("dilation", dilation, 1),
        _pair("padding", padding, 0) * 2,
    )


def _pair(name: str, value: IntOrPair, least: int) -> Pair:
    """(height, width) from one number or two."""
    is_many = hasattr(value, "__len__") and getattr(value, "ndim", None) != 0
    values: Any = value if is_many else (value,)
    try:
        if len(values) in (1, 2):
            height, width = operator.index(values[0]), operator.index(values[-1])
            if least <= height < 2**63 and least <= width < 2**63:
                return height, width
    except TypeError:
        pass
    raise ValueError(f"{name} must be one or two integers of at least {least}, not {value!r}")


def ranked(name: str, shape: Shape, *ranks: int) -> Shape:
    if len(shape) not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} must have {wanted} dimensions, but has shape {list(shape)}")
    return shape


def expect_shape(name: str, shape: Shape, *expected: int) -> None:
    if tuple(shape) != expected:
        raise ValueError(f"{name} must have shape {list(expected)}, but has {list(shape)}")


def quotient(what: str, total: int, by_what: str, divisor: int) -> int:
    if divisor < 1 or total < 1 or total % divisor:
        raise ValueError(f"{what} ({total}) must be a positive multiple of {by_what} ({divisor})")
    return int(total // divisor)


def one_of(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def convolution(
    input: Shape,
    offset: Shape,
    mask: Shape | None,
    weight: Shape,
    bias: Shape | None,
    *steps: IntOrPair,
) -> tuple[Window, int, int]:
    """The window, the groups and the offset groups. `steps` are stride, padding and dilation."""
    batch, channels, height, width = ranked("input", input, 4)
    outputs, group_channels, *kernel = ranked("weight", weight, 4)
    if min(kernel) < 1:
        raise ValueError(f"weight must have a kernel of at least 1x1, but has shape {list(weight)}")
    geometry = window(kernel, *steps)
    points = geometry.points
    groups = quotient("input's channels", channels, "weight's second extent", group_channels)
    offset_groups = quotient(
        "offset's channels", ranked("offset", offset, 4)[1], "twice the kernel's points", 2 * points
    )
    quotient("input's channels", channels, "offset's groups", offset_groups)
    quotient("weight's first extent", outputs, "the groups", groups)
    size = output_size(geometry, height, width)
    expect_shape("offset", offset, batch, offset_groups * points * 2, *size)
    if mask is not None:
        expect_shape("mask", mask, batch, offset_groups * points, *size)
    if bias is not None:
        expect_shape("bias", bias, outputs)
    return geometry, groups, offset_groups


def aggregation(
    input: Shape,
    offset: Shape,
    mask: Shape | None,
    geometry: Window,
    groups: int,
    remove_center: bool,
) -> int:
    """The points of each group. Without a mask, it is DCNv4, and `offset` holds both."""
    batch, height, width, channels = ranked("input", input, 4)
    quotient("input's channels", channels, "groups", groups)
    points = geometry.points - bool(remove_center)
    if points == 0:
        raise ValueError("remove_center leaves a 1x1 kernel with no points")
    pixels = (batch, *output_size(geometry, height, width))
    if mask is not None:
        expect_shape("offset", offset, *pixels, groups * points * 2)
        expect_shape("mask", mask, *pixels, groups * points)
        return points
    row, used = ranked("offset_mask", offset, 4)[3], groups * points * 3
    if row < used:
        raise ValueError(f"offset_mask must have at least {used} channels, but has {row}")
    expect_shape("offset_mask", offset, *pixels, row)
    return points


def attention(
    value: Shape,
    shapes: Shape,
    starts: Shape | None,
    locations: Shape,
    weights: Shape,
    references: Shape | None,
    points: Sequence[int] | None,
) -> list[int]:
    """The points of each level. With references, the locations are offsets."""
    name = "sampling_locations" if references is None else "sampling_offsets"
    batch, _, heads, _ = ranked("value", value, 4)
    levels = int(ranked("spatial_shapes", shapes, 2)[0])
    expect_shape("spatial_shapes", shapes, levels, 2)
    if starts is not None:
        expect_shape("level_start_index", starts, levels)
    _, queries, _, *samples, _ = ranked(name, locations, 5, 6)
    if len(samples) == 2:
        if points is not None:
            raise ValueError(f"points needs {name} of shape [N,Q,M,S,2]")
        samples = [levels, samples[1]]
    expect_shape(name, locations, batch, queries, heads, *samples, 2)
    expect_shape("attention_weights", weights, batch, queries, heads, *samples)
    if references is not None:
        _references(references, batch, queries, levels)

    total = math.prod(samples)
    if points is None:
        return [quotient(f"{name}' points per head", total, "the levels", levels)] * levels
    if len(points) != levels or sum(points) != total or min(points) < 1:
        raise ValueError(f"points must be {levels} positive counts that sum to {total}: {points}")
    return [int(count) for count in points]


def _references(shape: Shape, batch: int, queries: int, levels: int) -> None:
    images, rows, each, width = ranked("reference_points", shape, 4)
    if width not in (2, 4):
        raise ValueError(f"reference_points must end in 2 or 4 values, not shape {list(shape)}")
    if images not in (batch, 1) or rows != queries or each not in (levels, 1):
        raise ValueError(
            f"reference_points must have shape [{batch} or 1, {queries}, {levels} or 1, {width}], "
            f"but has {list(shape)}"
        )


def level(height: int, width: int, start: int, tokens: int) -> None:
    if min(height, width) < 1 or not 0 <= start <= tokens - height * width:
        raise ValueError(
            f"spatial_shapes: a level of {height}x{width} from token {start} does not fit value's "
            f"{tokens} tokens"
        )
