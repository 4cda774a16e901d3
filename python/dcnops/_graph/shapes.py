"""What holds for a model at every input size, and sample sizes at which to look at it."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._errors import ModelError, Refusal
from dcnops._graph.nodes import Shape
from dcnops._graph.polynomial import is_number
from dcnops._graph.query import declared_shape, fed_inputs, operands
from dcnops._graph.sizes import Sizes
from dcnops._graph.trace import Subject, Trace

InputShapes = Mapping[str, Sequence[int | None]]

# Pairs of samples, each a batch and then other dynamic axes in turn. The two differ in every size
# and in area. The first pair suits networks that halve an image up to six times. The others are
# for those that need many tokens, or patches of 14 pixels.
_SAMPLES = (
    ((2, (192, 256)), (3, (128, 192))),
    ((2, (384, 448)), (3, (320, 384))),
    ((2, (448, 672)), (3, (224, 448))),
    ((2, (1024, 1152)), (3, (896, 1024))),
)
_FURTHER = 128  # between the sizes of one input and those of the next
_SQUARES = (256, 448, 640, 1024)
_NO_NAMES = ("", "?", "*", "-1", "None")  # which exporters give to unrelated axes


class Shapes:
    """`exact` holds for every input. `traces` are at sample sizes, two of a dynamic model. They
    may propose a rewrite, and never accept one."""

    def __init__(self, subject: Subject, trusts_names: bool = True) -> None:
        """With `trusts_names`, axes that the file gives one name are equal. Batches always are."""
        self._trusts_names = trusts_names
        self._subject, graph = subject, subject.graph
        self.dynamic = any(None in (declared_shape(value) or ()) for value in graph.inputs)
        self.as_data: set[ir.Value] = set()
        """Constants that a pattern is to see as it sees data: coordinates that never move."""
        sizes = Sizes()
        bound = _bind(graph, lambda value, axis: sizes.unknown(value, axis, low=1), trusts_names)
        self.exact = Trace(subject, *bound, sizes if self.dynamic else None)
        self._options = self._samples() if self.dynamic else iter([[self.exact]])
        self.traces = next(self._options)

    def settle(self, nodes: Sequence[ir.Node]) -> None:
        """Moves to other sample sizes if the model does not get as far as `nodes` at these, or if
        different sizes of their tensors look alike."""
        values = [value for node in nodes for value in (*operands(node), *node.outputs)]

        @functools.cache
        def flaws(*traces: Trace) -> tuple[int, int]:
            unknown, sampled = 0, dict[Any, Any]()
            for value in values:
                shapes = [trace.shape(value) for trace in traces]
                unknown += None in shapes
                columns = zip(*(shape or () for shape in shapes), strict=False)
                sampled.update(zip(self.exact.shape(value) or (), columns, strict=False))
            changing = [pair for size, pair in sampled.items() if not is_number(size)]
            return unknown, len(changing) - len({pair for pair in changing if len(set(pair)) > 1})

        while self.dynamic and any(flaws(*self.traces)) and (traces := next(self._options, None)):
            self.traces = min(self.traces, traces, key=lambda each: flaws(*each))

    def shape(self, value: ir.Value) -> Shape | None:
        shape = self.exact.shape(value)
        if shape is not None:
            return tuple(size if is_number(size) else None for size in shape)
        declared = declared_shape(value)
        return declared and (None,) * len(declared)

    def dtype(self, value: ir.Value) -> ir.DataType | None:
        return value.dtype or self.exact.dtype(value)

    def constant(self, value: ir.Value | None) -> np.ndarray | None:
        """The content of `value`, if no input changes it."""
        try:
            return self.exact.array(value) if value and self.exact.is_fixed(value) else None
        except Refusal:
            return None

    def doubting_names(self) -> "Shapes | None":
        """Those in which only batches are equal by their names, if that makes a difference."""
        inputs = (value.shape for value in self._subject.graph.inputs if value.shape)
        names = [str(size) for shape in inputs for size in shape[1:] if not isinstance(size, int)]
        shared = {name for name in names if names.count(name) > 1} - {*_NO_NAMES}
        return Shapes(self._subject, trusts_names=False) if shared else None

    def working_size(self) -> int:
        """A size for the dynamic axes but the batch: the least at which the model gets furthest."""
        graph, unknown = self._subject.graph, {}
        values = [value for node in graph for value in node.outputs if value.uses()]
        for size in _SQUARES if self.dynamic else _SQUARES[:1]:
            trace = Trace(self._subject, *bind_inputs(graph, 1, [size]))
            unknown[size] = sum(trace.shape(value) is None for value in values)
            if not unknown[size]:
                break
        return min(unknown, key=unknown.__getitem__)

    def _samples(self) -> Iterator[list[Trace]]:
        """Independent axes get different sizes first. The model may need them to be equal."""
        for pair in _SAMPLES:
            apart, alike = (
                [
                    bind_inputs(self._subject.graph, *sample, step, self._trusts_names)
                    for sample in pair
                ]
                for step in (_FURTHER, 0)
            )
            for bindings in [apart] if apart == alike else [apart, alike]:
                yield [
                    Trace(self._subject, self._as_required(shapes), symbols, exact=self.exact)
                    for shapes, symbols in bindings
                ]

    def _as_required(self, shapes: Mapping[ir.Value, Shape]) -> dict[ir.Value, Shape]:
        """An export may declare an axis dynamic, and have one size of it built in."""
        pairs = {v: zip(self.shape(v) or s, s, strict=True) for v, s in shapes.items()}
        return {v: tuple(size or sample for size, sample in own) for v, own in pairs.items()}


def bind_inputs(
    graph: ir.Graph, batch: int, sizes: Sequence[int], step: int = 0, trusts_names: bool = True
) -> tuple[dict[ir.Value, tuple[int, ...]], dict[str, int]]:
    """A concrete shape for each input of known rank, and the sizes given to named axes.

    Each input takes `sizes` in turn, larger by `step` than the input before it.
    """
    supplies: dict[ir.Value, Iterator[int]] = {}

    def choose(value: ir.Value, axis: int) -> int:
        if axis and value not in supplies:
            supplies[value] = itertools.cycle([size + step * len(supplies) for size in sizes])
        return next(supplies[value]) if axis else batch

    return _bind(graph, choose, trusts_names)


def _bind(
    graph: ir.Graph, choose: Callable[[ir.Value, int], Any], trusts_names: bool
) -> tuple[dict[ir.Value, tuple[Any, ...]], dict[str, Any]]:
    """An initializer that is also an input is only a default, so it is bound like any other. But
    its axes' names say nothing, since the default stays as it is when other inputs grow."""
    shapes, symbols = {}, dict[str, Any]()
    for value in (value for value in graph.inputs if value.shape is not None):
        shape: list[Any] = list(declared_shape(value) or ())
        for axis in (axis for axis, size in enumerate(shape) if size is None):
            name = "" if value.is_initializer() else str(value.shape and value.shape[axis])
            shape[axis] = symbols[name] if name in symbols else choose(value, axis)
            if name not in _NO_NAMES and (trusts_names or not axis):
                symbols[name] = shape[axis]
        shapes[value] = tuple(shape)
    return shapes, symbols


def fix_inputs(graph: ir.Graph, shapes: InputShapes) -> None:
    """Sets the inputs' sizes, and every axis that shares a name with one of theirs.

    The name "" stands for the only input, and a size of None leaves that axis as it is. An
    input whose default would no longer fit it stays dynamic.
    """
    inputs = {str(value.name): value for value in fed_inputs(graph)}
    if not isinstance(shapes, Mapping) or any(np.array(s).ndim != 1 for s in shapes.values()):
        example = {next(iter(inputs), "image"): (1, 3, 640, 640)}
        raise ModelError(f"input_shapes must be like {example}, not {shapes!r}")
    symbols: dict[str, int] = {}
    for name, shape in shapes.items():
        value = next(iter(inputs.values())) if not name and len(inputs) == 1 else inputs.get(name)
        if value is None:
            problem = f"there is no input '{name}'" if name else "the input shape needs a name"
            raise ModelError(f"{problem}: the model's inputs are {', '.join(inputs)}")
        value.shape = _fixed_shape(value, shape, symbols)
    for value in (*graph.inputs, *(v for node in graph.all_nodes() for v in node.outputs)):
        if value.shape is None:
            continue
        sizes = [symbols.get(str(size), size) for size in value.shape]
        default = value.const_value.shape if value.const_value is not None else ()
        if not any(isinstance(n, int) and n != own for n, own in zip(sizes, default, strict=False)):
            value.shape = ir.Shape(sizes)


def _fixed_shape(value: ir.Value, shape: Sequence[int | None], symbols: dict[str, int]) -> ir.Shape:
    dims: list[Any] = [None] * len(shape) if value.shape is None else list(value.shape)
    misfit = ModelError(f"input '{value.name}' has shape {value.shape}: {list(shape)} does not fit")
    if len(dims) != len(shape):
        raise misfit
    for axis, (dim, size) in enumerate(zip(dims, shape, strict=True)):
        if size is None:
            continue
        if not (isinstance(size, int | np.integer) and 0 < size < 2**63):
            raise ModelError(f"the shape of '{value.name}' needs positive sizes, not {list(shape)}")
        if symbol := getattr(dim, "value", None):
            dim = symbols.setdefault(str(symbol), int(size))
        if isinstance(dim, int) and dim >= 0 and dim != size:
            raise misfit
        dims[axis] = int(size)
    return ir.Shape(dims)
