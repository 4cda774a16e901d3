"""From probed elements to the fewest nodes that lay them out as one of our nodes takes them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import quantised
from dcnops._convert.analysis.elements import Elements
from dcnops._convert.analysis.indexing import restride, strides_of
from dcnops._convert.analysis.lineage import Cut
from dcnops._convert.analysis.normal import NormalForm
from dcnops._convert.analysis.sizer import Size, Sizer, shape_of
from dcnops._errors import Refusal
from dcnops._graph import nodes

FLOAT = ir.DataType.FLOAT


@dataclass(frozen=True)
class Frame:
    """The shape of a node's input: some axes along which it was probed, and among them a block of
    fixed size that holds the columns."""

    axes: Sequence[Size]
    places: np.ndarray
    """[probes, axes]. The first is the origin, and one lies a single step along each axis."""
    block_at: int
    """The number of axes before the block."""
    blocks: Sequence[Sequence[int]] = ()
    """The shapes that the block may have, if it is not one axis."""
    traces: int = 0
    """Their number, if there is no axis to tell it."""

    def shape(self, block: Sequence[int]) -> list[Size]:
        traces = self.traces or len(self.axes[0])
        sizes = [(size,) * traces for size in block]
        return [*self.axes[: self.block_at], *sizes, *self.axes[self.block_at :]]


@dataclass(frozen=True)
class _Piece:
    """One tensor, taken apart into the frame's axes and what lies between them."""

    tensor: ir.Value
    digits: list[Size]
    order: list[int]
    """Of the digits in the frame."""
    axes: list[Size]
    """The frame's, with a 1 for each along which the tensor is broadcast."""
    width: int
    """The elements at one place."""

    @property
    def transposes(self) -> bool:
        return self.order != sorted(self.order)


@dataclass(frozen=True)
class View:
    frame: Frame
    pieces: list[_Piece]
    picks: np.ndarray
    """Each column's place in the joined pieces."""
    scale: np.ndarray
    shift: np.ndarray
    shape: list[Size]
    cost: tuple[float, int, bool]
    """Passes over the data, less those saved; passes; and whether it reshapes."""

    @property
    def sources(self) -> list[ir.Value]:
        return [piece.tensor for piece in self.pieces]

    @property
    def gathers(self) -> bool:
        width = sum(piece.width for piece in self.pieces)
        return not np.array_equal(self.picks, np.arange(width))

    def build(self, sizer: Sizer) -> ir.Value:
        patch, frame, axis = sizer.patch, self.frame, self.frame.block_at
        maps = [("Mul", self.scale, 1), ("Add", self.shift, 0)]
        maps = [(op_type, by, same) for op_type, by, same in maps if (by != same).any()]
        parts = [self._lay_out(sizer, piece) for piece in self.pieces]
        if maps or len(set(map(patch.editor.shapes.dtype, parts))) > 1:
            parts = [patch.cast(part, FLOAT) for part in parts]
        if maps or self.gathers or parts[1:]:
            widths = (frame.shape([piece.width]) for piece in self.pieces)
            parts = list(map(sizer.reshape, parts, widths))
        value = patch.op("Concat", *parts, axis=axis) if parts[1:] else parts[0]
        value = patch.op("Gather", value, self.picks, axis=axis) if self.gathers else value
        for op_type, by, _ in maps:
            table = by.astype(np.float32).reshape(-1, *[1] * (len(frame.axes) - axis))
            value = patch.op(op_type, value, table if np.ptp(by) else float(by[0]))
        return sizer.reshape(value, self.shape)

    def restore(self, sizer: Sizer, value: ir.Value) -> ir.Value:
        """The inverse of `build`, for a view of the whole of one tensor. It does not quantise."""
        (piece,), patch = self.pieces, sizer.patch
        if self.gathers:
            value = patch.op("Gather", value, np.argsort(self.picks), axis=self.frame.block_at)
        if piece.transposes:
            value = sizer.reshape(value, [piece.digits[digit] for digit in piece.order])
            value = patch.op("Transpose", value, perm=np.argsort(piece.order).tolist())
        value = sizer.reshape(value, shape_of(patch.editor, piece.tensor) or [])
        is_real = not quantised.parameters(piece.tensor)
        return patch.cast(value, patch.editor.shapes.dtype(piece.tensor) if is_real else FLOAT)

    def _lay_out(self, sizer: Sizer, piece: _Piece) -> ir.Value:
        patch, value, frame = sizer.patch, piece.tensor, self.frame
        if value.graph is None and value.const_value is not None:
            value = patch.constant(value.const_value.numpy())
        if parameters := quantised.parameters(value):
            value = patch.op("DequantizeLinear", value, *parameters)
        if piece.transposes:
            value = patch.op("Transpose", sizer.reshape(value, piece.digits), perm=piece.order)
        if piece.axes != list(frame.axes):
            narrow = replace(frame, axes=piece.axes).shape([piece.width])
            wide = sizer.shape(frame.shape([piece.width]))
            value = patch.op("Expand", sizer.reshape(value, narrow), wide)
        return value


def fit(form: NormalForm, cut: Cut, frame: Frame) -> View | None:
    """None unless the elements lie at even strides, and have one scale and shift at all places."""
    elements, pieces = cut.elements, list[_Piece]()
    picks, offset = np.zeros(len(elements), np.int64), 0
    if any(np.ptp(array, axis=0).any() for array in (elements.scale, elements.shift)):
        return None
    for tensor, columns in elements.by_tensor():
        if not (found := _take_apart(form, tensor, elements.index[:, columns], frame)):
            return None
        pieces.append(found[0])
        picks[columns] = offset + found[1]
        offset += found[0].width
    scale, shift = elements.scale[0], elements.shift[0]
    passes = sum(
        (
            any(piece.transposes for piece in pieces),
            any(piece.axes != list(frame.axes) for piece in pieces),
            len(pieces) > 1,
            not np.array_equal(picks, np.arange(offset)),
            bool((scale != 1).any()),
            bool(shift.any()),
        )
    )
    shapes = [frame.shape(block) for block in frame.blocks or [[len(elements)]]]
    own = list(zip(*(trace.shape(tensor) or () for trace in form.shapes.traces), strict=False))
    is_constant = all(form.is_fixed(piece.tensor) for piece in pieces)
    cost = (0 if is_constant else passes - cut.saves, passes, own not in shapes)
    return View(frame, pieces, picks, scale, shift, own if own in shapes else shapes[0], cost)


def cheapest(
    form: NormalForm,
    cuts: Iterable[Cut],
    frame: Frame,
    what: str,
    restate: Callable[[Elements], Elements | None] = lambda elements: elements,
) -> View:
    """Among equals, the one furthest upstream. `restate` may change or reject a cut's elements."""
    restated = ((restate(cut.elements), cut.saves) for cut in cuts)
    views = [fit(form, Cut(found, saves), frame) for found, saves in restated if found]
    if not any(views):
        raise Refusal(f"its {what} cannot be laid out as this layer takes it")
    return min(filter(None, reversed(views)), key=lambda view: view.cost)


def _take_apart(
    form: NormalForm, tensor: ir.Value, index: np.ndarray, frame: Frame
) -> tuple[_Piece, np.ndarray] | None:
    """Also gives each column's place among the elements that lie between the axes."""
    totals = [nodes.product(trace.shape(tensor)) or 0 for trace in form.shapes.traces]
    one, strides = (1,) * len(totals), np.zeros(len(frame.axes), np.int64)
    for axis in range(len(frame.axes)):
        steps = np.flatnonzero((frame.places == np.eye(len(frame.axes))[axis]).all(1))
        strides[axis] = index[steps[0], 0] - index[0, 0] if steps.size else 0
    if (strides < 0).any() or (index != index[0] + (frame.places @ strides)[:, None]).any():
        return None

    # From the outside in: each axis, after the gap that is left before it.
    digits, gaps, of_axis, span = list[Size](), list[int](), dict[int, int](), totals[0]
    outside_in: list[Any] = [*(int(a) for a in np.argsort(-strides) if strides[a]), None]
    for axis in outside_in:
        inside = 1 if axis is None else int(strides[axis]) * frame.axes[axis][0]
        if span % inside:
            return None
        if span > inside:
            gaps.append(len(digits))
            digits.append((span // inside,) * len(totals))
        if axis is not None:
            of_axis[axis], span = len(digits), int(strides[axis])
            digits.append(frame.axes[axis])
    if [math.prod(sizes) for sizes in zip(one, *digits, strict=True)] != totals:
        return None
    sizes, between = [digit[0] for digit in digits], [digits[gap][0] for gap in gaps]
    if restride(index[0], sizes, [digit not in gaps for digit in range(len(digits))]).any():
        return None  # the tensor goes on beyond the frame
    weights = dict(zip(gaps, strides_of(between), strict=True))
    picks = restride(index[0], sizes, [weights.get(digit, 0) for digit in range(len(digits))])
    before, after = (
        [of_axis[axis] for axis in part if axis in of_axis]
        for part in (range(frame.block_at), range(frame.block_at, len(frame.axes)))
    )
    axes = [size if axis in of_axis else one for axis, size in enumerate(frame.axes)]
    return _Piece(tensor, digits, [*before, *gaps, *after], axes, math.prod(between)), picks
