"""What holds for a model at every input size, judged from two sample sizes."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops.errors import ModelError, Refusal
from dcnops.graph.nodes import Shape
from dcnops.graph.query import declared_shape, fed_inputs
from dcnops.graph.trace import Trace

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
_SQUARES = (256, 448, 640, 1024)


class Shapes:
    """One trace of a static model, or two of a dynamic one."""

    def __init__(self, graph: ir.Graph, opset: int) -> None:
        self.dynamic = any(None in (declared_shape(v) or ()) for v in fed_inputs(graph))
        self._options = (
            [Trace(opset, *bind_inputs(graph, *sample)) for sample in pair[: 1 + self.dynamic]]
            for pair in _SAMPLES
        )
        self.traces = next(self._options)

    def settle(self, values: Sequence[ir.Value]) -> None:
        """Moves to other sample sizes if the model does not get as far as `values` at these."""

        def unknown(traces: list[Trace]) -> int:
            return sum(trace.shape(value) is None for trace in traces for value in values)

        while self.dynamic and unknown(self.traces) and (traces := next(self._options, None)):
            self.traces = min(self.traces, traces, key=unknown)

    def shape(self, value: ir.Value) -> Shape | None:
        shapes = [trace.shape(value) for trace in self.traces]
        first, last = shapes[0], shapes[-1]
        if first is None or last is None or len(first) != len(last):
            return declared_shape(value)
        return tuple(a if a == b else None for a, b in zip(first, last, strict=True))

    def dtype(self, value: ir.Value) -> ir.DataType | None:
        return value.dtype or self.traces[0].dtype(value)

    def is_from_size(self, value: ir.Value) -> bool:
        """Whether a size that can change went into `value`."""
        return self.dynamic and self.traces[0].is_from_size(value)

    def constant(self, value: ir.Value | None) -> np.ndarray | None:
        """The content of `value`, if no input changes it."""
        if value is None or not all(trace.is_constant(value) for trace in self.traces):
            return None
        try:
            first, *others = (trace.array(value) for trace in self.traces)
        except Refusal:
            return None
        if first.dtype.kind == "f" and self.is_from_size(value):
            return None  # two samples are too few to prove that a factor never changes
        return first if all(np.array_equal(first, other) for other in others) else None


def working_size(graph: ir.Graph, opset: int) -> int:
    """A size for the dynamic axes but the batch: the least at which the model gets furthest."""
    values = [value for node in graph for value in node.outputs if value.uses()]
    unknown = {}
    for size in _SQUARES if Shapes(graph, opset).dynamic else _SQUARES[:1]:
        trace = Trace(opset, *bind_inputs(graph, 1, [size]))
        unknown[size] = sum(trace.shape(value) is None for value in values)
        if not unknown[size]:
            break
    return min(unknown, key=unknown.__getitem__)


def bind_inputs(
    graph: ir.Graph, batch: int, sizes: Sequence[int]
) -> tuple[dict[ir.Value, tuple[int, ...]], dict[str, int]]:
    """A concrete shape for each input of known rank, and the sizes given to named axes."""
    shapes, symbols = {}, dict[str, int]()
    for value in fed_inputs(graph):
        if value.shape is None:
            continue
        supply, shape = itertools.cycle(sizes), []
        for axis, size in enumerate(declared_shape(value) or ()):
            if size is None:
                size = next(supply) if axis else batch
                if symbol := getattr(value.shape[axis], "value", None):
                    size = symbols.setdefault(str(symbol), size)
            shape.append(size)
        shapes[value] = tuple(shape)
    return shapes, symbols


def fix_inputs(graph: ir.Graph, shapes: InputShapes) -> None:
    """Sets the inputs' sizes, and every axis that shares a name with one of theirs.

    The name "" stands for the only input, and a size of None leaves that axis as it is.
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
        if value.shape is not None:
            value.shape = ir.Shape([symbols.get(str(size), size) for size in value.shape])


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
