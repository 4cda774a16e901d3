"""DCNv1 and DCNv2 as deform_conv2d_onnx_exporter writes them.

Four gathers from a padded map, at Floor(base + offset), are weighted, summed and masked. A Conv
whose stride is its kernel size then reduces the samples.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops.errors import Refusal
from dcnops.graph import nodes
from dcnops.graph.query import attributes, is_op, made_by, operand, operands, other_operand
from dcnops.graph.shapes import Shapes
from dcnops.graph.trace import Trace
from dcnops.patterns import walk
from dcnops.patterns.candidate import Candidate, as_it_is, known_shape, whole

NAME = "convolution as gathers"
# Above this many samples, the check runs on a few channels, as the whole can take gigabytes.
MAX_FULL_CHECK = 2**22


def is_anchor(node: ir.Node) -> bool:
    return is_op(node, "Conv") and bool(_gathers(_unmask(node)[0]))


def candidates(conv: ir.Node, shapes: Shapes) -> Iterator[Candidate]:
    trace = shapes.traces[0]
    blend, mask = _unmask(conv)
    gathers = _gathers(blend)
    pad = walk.origin(operands(gathers[0])[0], "Pad")
    position = _position(operands(gathers[0])[1])
    known_shape(trace, conv.outputs[0])
    offset = walk.variable_operand(trace, position)
    if pad is None or position is None or offset is None:
        raise Refusal("it does not sample a padded map at a fixed grid plus offsets")
    x, weight = operands(pad)[0], operands(conv)[1]
    settings = _settings(trace, conv, pad, other_operand(position, offset), offset)
    groups, taps = settings["offset_group"], math.prod(settings["kernel_shape"])

    def choices(value: ir.Value, depth: int) -> list[Any]:
        def sizes(trace: Trace) -> tuple[int, ...]:
            batch, _, *plane = known_shape(trace, conv.outputs[0])
            return (batch, groups * taps * depth, *plane)

        batch, _, *plane = sizes(trace)
        factors = (batch, groups, taps, depth, *plane)
        return [(v, sizes) for v in walk.views(trace, walk.sources(value), sizes(trace), factors)]

    bias = operand(conv, 2)
    for offsets, masks in itertools.product(choices(offset, 2), choices(mask, 1) if mask else [()]):
        inputs = {"x": as_it_is(x), "offset": offsets, "weight": as_it_is(weight)}
        inputs |= ({"mask": masks} if masks else {}) | ({"bias": as_it_is(bias)} if bias else {})
        op_type = nodes.convolution_type(inputs)
        candidate = Candidate(op_type, inputs, settings, conv.outputs[0], gathers)
        if math.prod(known_shape(trace, blend)) > MAX_FULL_CHECK and not shapes.dynamic:
            yield dataclasses.replace(candidate, trial_shapes=_few_channels(trace, candidate))
        else:
            yield candidate


def _unmask(conv: ir.Node) -> tuple[ir.Value, ir.Value | None]:
    """The blended samples and the mask, whose product is the input of `conv`."""
    columns = walk.sources(operands(conv)[0])[-1]
    if product := made_by(columns, "Mul"):
        for factor in operands(product):
            if _gathers(factor):
                return factor, other_operand(product, factor)
    return columns, None


def _gathers(blend: ir.Value) -> list[ir.Node]:
    """The four gathers that `blend` weights and sums, or none."""
    terms = [blend]
    for _ in range(3):  # one Sum, or three Adds
        sums = [walk.origin(term, "Sum", "Add") for term in terms]
        terms = [v for t, s in zip(terms, sums, strict=True) for v in (operands(s) if s else [t])]
        if len(terms) >= 4:
            break
    products = filter(None, (walk.origin(term, "Mul") for term in terms))
    factors = (walk.origin(v, "GatherND", "GatherElements") for p in products for v in operands(p))
    gathers = list(filter(None, factors))
    return gathers if len(gathers) == len(terms) == 4 else []


def _position(index: ir.Value) -> ir.Node | None:
    """The Add whose Floor `index` comes from."""
    node = index.producer()
    while node is not None and not is_op(node, "Floor"):
        computed = (v.producer() for v in operands(node) if not made_by(v, "Constant"))
        node = next(filter(None, computed), None)
    return walk.origin(operands(node)[0], "Add") if node else None


def _settings(
    trace: Trace, conv: ir.Node, pad: ir.Node, base: ir.Value, offset: ir.Value
) -> dict[str, Any]:
    """Reads stride, dilation and padding from the grid that the offsets are added to."""
    x, weight, y = (
        known_shape(trace, value)
        for value in (operands(pad)[0], operands(conv)[1], conv.outputs[0])
    )
    grid, offsets = trace.array(base).astype(np.float64), known_shape(trace, offset)
    padding = trace.array(operands(pad)[1]) if operand(pad, 1) else np.zeros(0)
    taps = math.prod(weight[2:])
    if (len(x), len(y), padding.size) != (4, 4, 8) or offsets[2:] != (taps, 2, *y[2:]):
        raise Refusal("its sampling grid does not have the shape of a 2-D convolution's")
    grid = np.broadcast_to(grid, np.broadcast_shapes(grid.shape, offsets))
    grid = grid[(0,) * (grid.ndim - 4)].reshape(*weight[2:], 2, *y[2:])
    strides, dilations, before, after = [], [], [], []
    for axis, line in enumerate((grid[:, 0, 0, :, 0], grid[0, :, 1, 0, :])):  # [tap, pixel]
        size, (kernel, pixels) = x[2 + axis], line.shape
        start = whole(padding[2 + axis] - line[0, 0] + 1, "padding") - 1
        dilation = whole(line[1, 0] - line[0, 0], "dilation") if kernel > 1 else 1
        stride = whole(line[0, 1] - line[0, 0], "stride") if pixels > 1 else size + 2 * start
        symmetric = (size + 2 * start - dilation * (kernel - 1) - 1) // stride + 1 == pixels
        reach = (pixels - 1) * stride + (kernel - 1) * dilation + 1
        strides.append(stride)
        dilations.append(dilation)
        before.append(start)
        after.append(start if symmetric else max(reach - size - start, 0))
    return {
        "pads": before + after,
        "strides": strides,
        "dilations": dilations,
        "kernel_shape": list(weight[2:]),
        "group": attributes(conv).get("group", 1),
        "offset_group": offsets[1],
    }


def _few_channels(trace: Trace, candidate: Candidate) -> dict[ir.Value, tuple[int, ...]]:
    """The shape of everything that holds the input's channels, with two left in each group."""
    values = {role: value for role, (value, _) in candidate.inputs.items()}
    groups, offset_groups = candidate.settings["group"], candidate.settings["offset_group"]
    channels = known_shape(trace, values["x"])[1]
    few = min(2 * math.lcm(groups, offset_groups), channels)
    depth = channels // offset_groups
    smaller = {values["weight"]: (groups, few // groups, *candidate.settings["kernel_shape"])}
    if "bias" in values:
        smaller[values["bias"]] = (groups,)
    stack = [values["x"]]
    for gather in candidate.samplers:
        stack += [gather.outputs[0], *walk.sources(operands(gather)[0])]
        stack += [index for index in operands(gather)[1:] if made_by(index, "Expand")]
    downstream = [gather.outputs[0] for gather in candidate.samplers]
    for value in downstream:
        later = (node.outputs[0] for node in value.consumers() if not is_op(node, "Shape"))
        downstream += [v for v in later if v is not candidate.output and v not in downstream]
    for value in {*stack, *downstream}:
        shape = list(known_shape(trace, value))
        if shape[1:2] == [channels]:
            shape[1] = few
        elif depth in shape[2:]:
            channels_last = made_by(value, "GatherND") or shape[2] != depth
            shape[-1 if channels_last else 2] = few // offset_groups
        smaller[value] = tuple(shape)
    return smaller
