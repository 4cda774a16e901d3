"""A convolution over any set of points, as in LDConv and the dynamic snake convolution.

The node gets a window of one row, and as offsets the way from there to each point.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import views
from dcnops._convert.analysis.sizer import Size, Sizer
from dcnops._convert.patterns import convolution, window
from dcnops._convert.patterns.match import Match
from dcnops._convert.patterns.sums import SampleSum
from dcnops._errors import Refusal
from dcnops._schema import BORDERS, Window

NAME = convolution.NAME
FLOAT = ir.DataType.FLOAT
# Where both corners are clamped to one pixel, their shares need not add up to 1.
_GAINS = {"doubled": 2.0, "dropped": 0.0}


def applies(total: SampleSum) -> bool:
    return convolution.applies(total) and total.mixes and total.point[total.leaders].max() > 0


def matches(total: SampleSum) -> Iterator[Match]:
    table = convolution.by_group(total)
    frame, extent, count = window.frame(total, "nchw"), total.extent(0), table.shape[2]
    strides = [-(-size[0] // own[0]) for size, own in zip(extent, frame.axes[1:], strict=True)]
    row = Window((1, count), strides, (1, 1), (0, (count - 1) // 2, 0, count // 2))
    if row.output([size[0] for size in extent]) != [size[0] for size in frame.axes[1:]]:
        raise Refusal("its output has a size that no stride gives")
    match = convolution.match(total, table, "nchw", row)
    points, rests = table[:, 0].ravel(), {}
    for axis, letter in enumerate("yx"):
        lineage = total.coordinates(points, letter)
        if axis == total.map(0).resting:  # Its indices are clamped at the first place or the last.
            first, *_, last = lineage.start.shift
            travel = (frame.axes[1 + axis][0] - 1) * strides[axis]
            rests[axis] = np.where(first > 0, first, last - travel)
        else:
            view = views.cheapest(total.form, lineage.cuts(), frame, "coordinates")
            match.inputs[f"at_{letter}"] = [view]
    match.prepare = functools.partial(_prepare, row, extent, frame.axes[1:], len(table), rests)
    match.borders = [*BORDERS, *_GAINS] if total.region.has_gathers else []
    yield match


def _prepare(
    row: Window,
    extent: list[Size],
    plane: Sequence[Size],
    groups: int,
    rests: dict[int, np.ndarray],
    sizer: Sizer,
    roles: dict[str, Any],
    border: str,
) -> str:
    patch, cells = sizer.patch, np.tile(np.arange(row.points), groups)
    starts = (0.0, (cells - row.pads[1]).astype(np.float32).reshape(-1, 1, 1))
    offsets, factors = [], [patch.cast(roles["mask"], FLOAT)] if "mask" in roles else []
    for axis, role in enumerate(("at_y", "at_x")):
        count = patch.with_axes("Squeeze", sizer.real(plane[axis]), 0)
        line = patch.op("Mul", patch.op("Range", 0.0, count, 1.0), float(row.strides[axis]))
        line = patch.with_axes("Unsqueeze", line, 1 - axis)
        if axis in rests:
            at = patch.op("Add", line, rests[axis].astype(np.float32).reshape(-1, 1, 1))
        else:
            at = patch.cast(roles.pop(role), FLOAT)
        offsets.append(patch.op("Sub", at, patch.folded(patch.op("Add", line, starts[axis]))))
        if border in _GAINS:
            last = patch.folded(patch.op("Sub", sizer.real(extent[axis]), 1.0))
            inside = patch.op("Where", patch.op("Less", at, last), 1.0, _GAINS[border])
            factors.append(patch.op("Where", patch.op("Less", at, 0.0), _GAINS[border], inside))
    for axis in rests:
        whole = patch.op("Shape", offsets[1 - axis])
        offsets[axis] = patch.op("Expand", offsets[axis], whole)
    pairs = np.arange(2 * len(cells)).reshape(2, -1).T.ravel()
    roles["offset"] = patch.op("Gather", patch.op("Concat", *offsets, axis=1), pairs, axis=1)
    if factors:
        roles["mask"] = functools.reduce(functools.partial(patch.op, "Mul"), factors)
    return "clamp" if border in _GAINS else border
