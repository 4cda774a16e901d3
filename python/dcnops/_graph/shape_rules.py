"""The shapes that onnx infers only from numbers, for sizes that are expressions.

A rule may take it that its node runs. It gives None for an axis that it cannot tell.
"""

import contextlib
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._graph.polynomial import Expression, exact_quotient, is_number
from dcnops._graph.query import attributes, operand, operands
from dcnops._graph.sizes import Sizes, at_most, least
from dcnops._schema import Window

Dimensions = list[Any]
_POOLS = ("MaxPool", "AveragePool", "LpPool")
_ENDLESS = 2**31 - 1  # as the end of a Slice


class Unknown(Exception):
    """A rule lacks a shape or an operand."""


@dataclass
class Call:
    """A node, and what is known of its inputs."""

    node: ir.Node
    sizes: Sizes
    shape_of: Callable[[ir.Value], Any]
    content_of: Callable[[ir.Value], Any]
    """An array, or None."""
    is_certain: bool = False
    """Whether the node runs whenever the model does, so that what it needs holds everywhere."""

    def shape(self, at: int = 0) -> Dimensions:
        value = operand(self.node, at)
        if value is None or (shape := self.shape_of(value)) is None:
            raise Unknown
        return list(shape)

    def given(self, at: int, attribute: str = "") -> Any:
        """An operand as a flat list, or the attribute that it was in an earlier opset."""
        if (value := operand(self.node, at)) is None:
            return self.setting(attribute)
        if (array := self.content_of(value)) is None:
            raise Unknown
        return array.ravel().tolist()

    def setting(self, name: str, default: Any = None) -> Any:
        return attributes(self.node).get(name, default)

    def equate(self, first: Expression, second: Expression) -> None:
        if self.is_certain and first != second:
            self.sizes.equate(first, second)


def spans(call: Call) -> dict[int, tuple[Any, Any, int]]:
    """The first index, the length and the step of each axis of a Slice. The first two may be
    None."""
    shape, starts, ends = call.shape(), call.given(1, "starts"), call.given(2, "ends")
    axes, steps = call.given(3, "axes") or range(len(starts)), call.given(4) or [1] * len(starts)
    if not all(map(is_number, (*axes, *steps))):
        raise Unknown
    bounds = zip(axes, starts, ends, steps, strict=True)
    return {axis % len(shape): _span(call.sizes, shape[axis], *rest) for axis, *rest in bounds}


def _span(sizes: Sizes, size: Any, start: Any, end: Any, step: int) -> tuple[Any, Any, int]:
    if all(map(is_number, (size, start, end))):
        line = range(size)[max(start, -size) : end : step]
        return line.start, len(line), step
    if step < 0:
        is_flip = (start, step) == (-1, -1) and at_most(end, -_ENDLESS)
        return (size - 1, size, step) if is_flip else (None, None, step)

    def placed(bound: Expression) -> Expression | None:
        if least(bound) >= 0:
            return size if at_most(_ENDLESS, bound) else sizes.minimum(bound, size)
        return sizes.maximum(size + bound, 0) if at_most(bound, -1) else None

    first, last = placed(start), placed(end)
    if first is None or last is None:
        return first, None, step
    return first, sizes.floor(sizes.maximum(last - first, 0) + step - 1, step), step


def _slice(call: Call) -> Dimensions:
    lengths = {axis: length for axis, (_, length, _) in spans(call).items()}
    return [lengths.get(axis, size) for axis, size in enumerate(call.shape())]


def _reshape(call: Call) -> Dimensions:
    target = call.given(1)
    if any(least(size) < 0 and size != -1 for size in target):
        raise Unknown
    for axis, size in enumerate(target):
        # A 0 copies the input's size. One that is the size of a tensor leaves nothing to compute.
        if size != -1 and not (call.setting("allowzero") or call.sizes.is_filled(size)):
            own = call.shape()[axis : axis + 1]
            target[axis] = (
                call.sizes.unknown("size or", size, *own) if size and own else (size or own[0])
            )
    if -1 not in target:
        if (shape := call.shape_of(operands(call.node)[0])) is not None:
            call.equate(math.prod(shape), math.prod(target))
        return target
    total, known = math.prod(call.shape()), -math.prod(target)
    rest = exact_quotient(total, known)
    if rest is None:
        rest = call.sizes.unknown("rest", total, known, low=int(least(total) > 0))
    return [rest if size == -1 else size for size in target]


def _flatten(call: Call) -> Dimensions:
    shape, axis = call.shape(), call.setting("axis", 1)
    return [math.prod(shape[:axis]), math.prod(shape[axis:])]


def _squeeze(call: Call) -> Dimensions | None:
    shape, axes = call.shape(), call.given(1, "axes")
    if axes:
        return [size for at, size in enumerate(shape) if {at, at - len(shape)}.isdisjoint(axes)]
    is_decided = all(is_number(size) or least(size) > 1 for size in shape)
    return [size for size in shape if size != 1] if is_decided else None


def _broadcast(call: Call, *shapes: Dimensions) -> Dimensions:
    shapes = shapes or tuple(map(call.shape, range(len(call.node.inputs))))
    columns = list(itertools.zip_longest(*map(reversed, shapes), fillvalue=1))
    for column in columns:
        if larger := tuple(size for size in column if least(size) > 1):
            _common(call, larger)
    return [call.sizes.broadcast(column) for column in columns][::-1]


def _grid_sample(call: Call) -> Dimensions:
    image, grid = call.shape(), call.shape(1)
    return [_common(call, (image[0], grid[0])), image[1], *grid[1:-1]]


def _top_k(call: Call) -> Dimensions:
    shape = call.shape()
    shape[call.setting("axis", -1)] = call.setting("k") or call.given(1)[0]
    return shape


def _range(call: Call) -> Dimensions:
    (start,), (limit,), (step,) = map(call.given, range(3))
    if not (is_number(step) and step > 0 and step % 1 == 0):
        raise Unknown
    span = call.sizes.apply("Ceil", [limit - start], is_real=False)
    return [call.sizes.maximum(call.sizes.floor(span + int(step) - 1, int(step)), 0)]


def _concat(call: Call) -> Dimensions:
    shapes, axis = list(map(call.shape, range(len(call.node.inputs)))), call.setting("axis")
    return [
        sum(column) if at == axis % len(shapes[0]) else _common(call, column)
        for at, column in enumerate(zip(*shapes, strict=True))
    ]


def _common(call: Call, sizes: tuple[Expression, ...]) -> Expression:
    for size in sizes[1:]:
        call.equate(size, sizes[0])
    return sizes[0]


def _split(call: Call) -> list[Dimensions]:
    shape, count = call.shape(), len(call.node.outputs)
    axis = call.setting("axis", 0) % len(shape)
    if lengths := call.given(1, "split"):
        call.equate(shape[axis], sum(lengths))
    else:
        each = call.sizes.floor(shape[axis] + count - 1, count)
        lengths = [*[each] * (count - 1), shape[axis] - each * (count - 1)]
    return [[*shape[:axis], length, *shape[axis + 1 :]] for length in lengths]


def _pad(call: Call) -> Dimensions:
    shape, pads = call.shape(), call.given(1, "pads")
    for at, axis in enumerate(call.given(3) or range(len(shape))):
        shape[axis] += pads[at] + pads[at + len(pads) // 2]
    return shape


def _weight(call: Call) -> Dimensions | None:
    op_type = call.node.op_type
    return None if op_type in _POOLS else call.shape(3 if op_type == "QLinearConv" else 1)


def _window_of(call: Call) -> Window:
    rank, mode, weight = len(call.shape()) - 2, call.setting("auto_pad", "NOTSET"), _weight(call)
    strides, dilations = (call.setting(name) or [1] * rank for name in ("strides", "dilations"))
    kernel = weight[2:] if weight else call.setting("kernel_shape")
    pads = (mode != "VALID" and call.setting("pads")) or [0] * 2 * rank
    return Window(kernel, strides, dilations, pads, mode if mode.startswith("SAME") else None)


def _window(call: Call) -> Dimensions:
    """A convolution or a pooling."""
    (batch, channels, *extent), weight, window = call.shape(), _weight(call), _window_of(call)
    is_unsure = call.setting("ceil_mode") or (window.auto_pad and max(window.dilations) > 1)
    result = [batch, weight[0] if weight else channels]
    for axis, size in enumerate(extent):
        count = window.positions(axis, size, call.sizes.floor)
        # Hosts differ on a pooling's last window, and on one that does not fit at all.
        if not weight and (is_unsure or least(count) < 1):
            count = call.sizes.unknown("pool", size, axis, str(window), call.setting("ceil_mode"))
        elif call.is_certain:
            call.sizes.require_positive(count)
        result.append(count)
    return result


def _resize(call: Call) -> Dimensions:
    shape, is_early = call.shape(), len(call.node.inputs) < 3
    if call.setting("axes") or call.setting("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unknown
    if wanted := call.given(3):
        return wanted
    if call.setting("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unknown
    scaled = zip(shape, call.given(1 if is_early else 2, "scales"), strict=True)
    return [call.sizes.floor(call.sizes.apply("Mul", list(pair), is_real=True)) for pair in scaled]


def _blocks(call: Call) -> Dimensions:
    (batch, channels, *extent), block = call.shape(), call.setting("blocksize")
    if call.node.op_type == "DepthToSpace":
        return [batch, call.sizes.floor(channels, block**2), *(size * block for size in extent)]
    return [batch, channels * block**2, *(call.sizes.floor(size, block) for size in extent)]


_WINDOWS = ("Conv", "ConvInteger", "QLinearConv", "FusedConv", *_POOLS)
_RULES: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(_WINDOWS, _window),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _blocks),
    **{"Slice": _slice, "Reshape": _reshape, "Flatten": _flatten, "Squeeze": _squeeze},
    **{"TopK": _top_k, "GridSample": _grid_sample, "Range": _range, "Concat": _concat, "Pad": _pad},
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Sum", "Min", "Max", "Where"), _broadcast),
    "Expand": lambda call: _broadcast(call, call.shape(), call.given(1)),
    "ConstantOfShape": lambda call: call.given(0),
    "Tile": lambda call: list(map(math.prod, zip(call.shape(), call.given(1), strict=True))),
}


def is_disputed(call: Call, inferred: Any) -> bool:
    """Of a node whose sizes are numbers: whether ONNX Runtime gives it another shape than onnx."""
    op_type = call.node.op_type
    with contextlib.suppress(Unknown):
        if op_type in ("Resize", "Upsample") and inferred and not call.given(3):
            shape, scales = (
                call.shape(),
                call.given(1 if len(call.node.inputs) < 3 else 2, "scales"),
            )
            pairs = zip(call.setting("axes") or range(len(shape)), scales, strict=False)
            return any(int(np.float32(shape[a]) * np.float32(by)) != inferred[a] for a, by in pairs)
        if op_type in _POOLS and inferred:
            window, extent = _window_of(call), call.shape()[2:]
            lasts = ((size - 1) * by for size, by in zip(inferred[2:], window.strides, strict=True))
            is_late = any(map(operator.ge, lasts, map(operator.add, extent, window.pads)))
            return is_late or bool(window.auto_pad and max(window.dilations) > 1)
    return False


def infer(call: Call) -> list[Dimensions | None]:
    """Of each output. None is a rank that changes with the input."""
    if call.node.op_type == "Split":
        return [*_split(call)]
    if call.node.op_type not in _RULES:
        raise Unknown
    return [_RULES[call.node.op_type](call)] * len(call.node.outputs)
