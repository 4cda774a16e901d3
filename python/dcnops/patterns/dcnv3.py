"""DCNv3 as InternImage's PyTorch core exports it.

One GridSample reads a padded map at a grid that is linear in the offsets, and its samples are
weighted by the mask and summed.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops.errors import Refusal
from dcnops.graph.query import is_op, made_by, operand, operands, other_operand
from dcnops.graph.shapes import Shapes
from dcnops.graph.trace import Trace
from dcnops.patterns import attention, walk
from dcnops.patterns.candidate import (
    Candidate,
    Sizes,
    as_it_is,
    known_shape,
    require_affordable,
    whole,
)

NAME = "DCNv3 as GridSample"
_MAX_GRID_STEPS = 6  # scale, normalise, add the base, double, subtract one, and one to spare


def is_anchor(node: ir.Node) -> bool:
    return walk.weighted_samples(node) is not None and not attention.is_anchor(node)


def candidates(total: ir.Node, shapes: Shapes) -> Iterator[Candidate]:
    trace = shapes.traces[0]
    samples = walk.weighted_samples(total)
    assert samples is not None
    image, grid = operands(samples.samplers[0])
    for each in shapes.traces:
        known_shape(each, total.outputs[0])
    if len(known_shape(trace, image)) != 4:
        raise Refusal("it is not 2-D")
    planes, depth, *padded = known_shape(trace, image)
    points = known_shape(trace, grid)[2]
    pad = walk.origin(image, "Pad")
    maps = [operands(pad)[0]] if pad and operand(pad, 1) else walk.sources(image)
    maps = [value for value in maps if _is_channels_last(trace, value, planes * depth)]
    for x, (offset, steps) in itertools.product(maps, _grid_sources(trace, grid)):
        batch, *extent, channels = known_shape(trace, x)
        offsets, groups = known_shape(trace, offset), channels // depth
        if len(offsets) != 4 or (offsets[0], offsets[3]) != (batch, groups * points * 2):
            continue
        if math.prod(offsets) != math.prod(known_shape(trace, grid)):
            continue
        settings = _settings(trace, offset, steps, extent, padded)
        if settings is None:
            continue
        settings |= {"group": groups, "group_channels": depth}
        half = trace.dtype(offset) == ir.DataType.FLOAT16
        rounding = max(padded) * float(np.finfo(np.float16 if half else np.float32).eps)
        mask_sizes = _like(offset, groups * points)
        pixels = (*offsets[:3], groups)
        masks = walk.views(
            trace, walk.sources(samples.weights), mask_sizes(trace), (*pixels, points)
        )
        results = walk.results(total.outputs[0])
        outputs = walk.views(trace, results, (*offsets[:3], channels), (*pixels, depth))
        for mask, output in itertools.product(masks, outputs):
            inputs = {"x": as_it_is(x), "offset": as_it_is(offset), "mask": (mask, mask_sizes)}
            yield Candidate("DCNv3", inputs, settings, output, samples.samplers, rounding=rounding)


def _is_channels_last(trace: Trace, value: ir.Value, planes: int) -> bool:
    shape = known_shape(trace, value)
    return len(shape) == 4 and shape[0] * shape[3] == planes


def _like(offset: ir.Value, depth: int) -> Sizes:
    return lambda trace: (*known_shape(trace, offset)[:3], depth)


def _grid_sources(trace: Trace, grid: ir.Value) -> Iterator[tuple[ir.Value, list[ir.Node]]]:
    """Each value that the grid is a linear function of, and the nodes that lead from it."""
    steps: list[ir.Node] = []
    for _ in range(_MAX_GRID_STEPS):
        chain = walk.sources(grid)
        steps = [node for value in reversed(chain) if (node := value.producer())] + steps
        source = walk.variable_operand(trace, chain[-1].producer())
        if source is None:
            return
        if not _is_times_one(trace, source):
            yield source, steps
        grid = source


def _is_times_one(trace: Trace, value: ir.Value) -> bool:
    """As an `offset_scale` of 1 leaves behind."""
    product = made_by(value, "Mul")
    source = walk.variable_operand(trace, product)
    return bool(product and source and (trace.array(other_operand(product, source)) == 1).all())


def _coordinates(
    trace: Trace, offset: ir.Value, steps: list[ir.Node], fill: float, padded: list[int]
) -> np.ndarray:
    """The first group's (x, y) in pixels of the padded map, as [Ho, Wo, point, 2]."""
    shape = known_shape(trace, offset)
    require_affordable(offset, (*shape, 2))  # in double precision
    array, current = np.full(shape, fill, np.float64), offset
    for node in steps:
        if not is_op(node, "Cast"):
            arrays = [array if v is current else trace.array(v) for v in operands(node)]
            arrays = [a.astype(np.float64) if a.dtype.kind == "f" else a for a in arrays]
            (array,) = trace.evaluate(node, arrays)
        current = node.outputs[0]
    return ((array[0].reshape(*shape[1:3], -1, 2) + 1) * padded[::-1] - 1) / 2


def _settings(
    trace: Trace, offset: ir.Value, steps: list[ir.Node], extent: list[int], padded: list[int]
) -> dict[str, Any] | None:
    """None unless a unit of `offset` moves a sample by a whole fraction of the kernel's step."""
    base = _coordinates(trace, offset, steps, 0, padded)
    moved = _coordinates(trace, offset, steps, 1, padded)
    scale = float(np.mean(moved - base))
    if not (np.isfinite(base).all() and 0 < scale < math.inf):
        return None
    taps = (base[0, 0] - base[0, 0, 0]) / scale  # column by column, in units of the dilation
    points = len(taps)
    kernel_h = int(np.sum(np.abs(taps[:, 0]) < 0.5))
    kernel_w = -(-points // kernel_h)
    settings: dict[str, Any] = {"offset_scale": float(f"{scale:.7g}")}
    if points < kernel_h * kernel_w:
        settings["remove_center"] = 1
    for axis, (name, kernel) in enumerate((("h", kernel_h), ("w", kernel_w))):
        pixels = base[:, 0, 0, 1] if name == "h" else base[0, :, 0, 0]
        dilation = taps[-1, 1 - axis] / (kernel - 1) if kernel > 1 else 1
        stride = (pixels[-1] - pixels[0]) / (len(pixels) - 1) if len(pixels) > 1 else padded[axis]
        pad = (padded[axis] - extent[axis]) // 2
        if not 0.5 < dilation < padded[axis] or abs(dilation - round(dilation)) > 0.2 or pad < 0:
            return None
        centre = round(dilation) * (kernel - 1) // 2
        if abs(pixels[0] - centre * (1 - scale)) > 0.25:
            return None
        settings |= {f"kernel_{name}": kernel, f"stride_{name}": whole(stride, "stride")}
        settings |= {f"pad_{name}": pad, f"dilation_{name}": round(dilation)}
    return settings
