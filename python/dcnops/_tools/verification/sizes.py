"""The further sizes at which two dynamic models are compared.

A model that pads, crops or branches on its shape does nothing of the kind at a round, square size.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dcnops._errors import ModelError
from dcnops._graph.query import declared_shape
from dcnops._ort import cpu_session
from dcnops._tools import feeding, intermediates
from dcnops._tools.verification.comparison import Comparison, Side, compare
from dcnops._tools.verification.differences import Limit, numbers

Sizes = dict[ir.Value, tuple[int, ...]]
Named = dict[str, tuple[int, ...]]
_Sharing = Callable[[ir.Value, int, int], Hashable]

# Axes without a common name may still have to be equal. Each rule gives a key from the input, the
# axis, and its place among that input's dynamic axes. Equal keys get equal sizes.
_SHARINGS: tuple[_Sharing, ...] = (
    lambda value, axis, place: (value, axis),
    lambda value, axis, place: axis and (value, axis),  # one batch
    lambda value, axis, place: axis and (len(value.shape or ()), axis),  # queries and their boxes
    lambda value, axis, place: axis and (place,),  # an image and its mask
)
_STRIDE = 64


def is_dynamic(inputs: Sequence[ir.Value]) -> bool:
    return any(map(_dynamic_axes, inputs))


def compare_further(
    reference: onnx.ModelProto,
    model: onnx.ModelProto,
    inputs: Sequence[ir.Value],
    first: cpu_session.Arrays,
    image: feeding.Inputs,
    limit: Limit,
) -> Iterator[tuple[Named, Comparison]]:
    """At sizes other than those of `first` that `reference` runs, up to the first failure."""
    with (
        intermediates.opened(reference, optimize=True) as run_reference,
        intermediates.opened(model, optimize=True) as run_model,
    ):

        def attempt(sizes: Sizes) -> tuple[cpu_session.Arrays, dict[str, Any]] | None:
            try:
                feeds = feeding.made_up(sizes, image)
                if any(array.size > first[name].size for name, array in feeds.items()):
                    feeding.tensor_bytes(reference, feeds)  # refuses what would not fit in memory
                expected = run_reference(feeds)
            except ModelError:
                return None
            return None if any(map(_has_no_number, expected.values())) else (feeds, expected)

        for candidates in _trials(inputs, first):
            if not (found := next(filter(None, map(attempt, candidates)), None)):
                continue
            feeds, expected = found
            try:
                actual = run_model(feeds)
            except cpu_session.RunError as error:
                result = Comparison(False, limit, [], None, [f"only the reference runs: {error}"])
            else:
                result = compare(Side(reference, expected), Side(model, actual), feeds, limit)
            yield {name: array.shape for name, array in feeds.items()}, result
            if not result.passed:
                return


def untried(inputs: Sequence[ir.Value], tried: Sequence[Named]) -> list[str]:
    """A warning for the dynamic axes that had one size throughout."""
    stuck = [
        f"axis {axis} of '{value.name}'"
        for value in inputs
        for axis in _dynamic_axes(value)
        if len({shapes[str(value.name)][axis] for shapes in tried}) == 1
    ]
    return [f"the reference ran at only one size of {', '.join(stuck)}"] if stuck else []


def _has_no_number(output: Any) -> bool:
    array = numbers(output)
    return bool(array.size and not np.isfinite(array).any())


def _trials(inputs: Sequence[ir.Value], first: cpu_session.Arrays) -> Iterator[Iterator[Sizes]]:
    """For each further comparison, its candidates from the most telling to the most likely to run.

    Between them, each axis is longer and shorter than in `first`, and the batch is 1 and 2.
    """
    shapes = {value: first[str(value.name)].shape for value in inputs}
    free = [shapes[value][axis] for value in inputs for axis in _dynamic_axes(value) if axis]
    usual = max(free, default=1)
    seen = [shapes]

    def candidates(batches: Sequence[int], sides: Sequence[tuple[int, int]]) -> Iterator[Sizes]:
        for batch, pair, sharing in itertools.product(batches, sides, _SHARINGS):
            if (sizes := _assign(shapes, batch, pair, sharing)) not in seen:
                seen.append(sizes)
                yield sizes

    yield candidates([1], _sides(usual, 1.3, 0.6))
    yield candidates([2, 1], [(short, long) for long, short in _sides(usual, 1.15, 0.35)])


def _sides(usual: int, long: float, short: float) -> list[tuple[int, int]]:
    return [
        (int(long * usual) | 1, int(short * usual) | 1),
        (int(long * usual) | 1, usual + 3),  # for a TopK that needs as many tokens
        (usual + _STRIDE, max(usual - _STRIDE, 1)),
        (2 * usual, usual),  # for any stride or patch that divides the usual size
        (usual + _STRIDE, usual + _STRIDE),
        (usual, usual),
    ]


def _assign(shapes: Sizes, batch: int, sides: tuple[int, int], sharing: _Sharing) -> Sizes:
    """A leading axis counts as a batch. The others take the two sides in turn, and grow."""
    batches = itertools.count(batch)
    growth = itertools.count(0, 6 if sides[0] % 2 else _STRIDE)
    others = (side + more for more in growth for side in sides)
    by_key, by_name, sizes = dict[Hashable, int](), dict[str, int](), {}
    for value, usual in shapes.items():
        shape, axes = list(usual), _dynamic_axes(value)
        for place, axis in enumerate(axes, start=-(0 in axes)):
            key, name = sharing(value, axis, place), _name(value, axis)
            size = by_name.get(name) or by_key.get(key) or next(others if axis else batches)
            shape[axis] = size
            by_key.setdefault(key, size)
            by_name.update({name: size} if name else {})
        sizes[value] = tuple(shape)
    return sizes


def _name(value: ir.Value, axis: int) -> str:
    return str(getattr(list(value.shape or ())[axis], "value", None) or "")


def _dynamic_axes(value: ir.Value) -> list[int]:
    return [axis for axis, size in enumerate(declared_shape(value) or ()) if size is None]
