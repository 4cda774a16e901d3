"""A graph at one input size, with each node read in a normal form. The graph is not changed."""

import enum
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.analysis import quantised
from dcnops._convert.analysis.budget import Budget
from dcnops._errors import Refusal
from dcnops._graph import nodes, shape_rules
from dcnops._graph.query import FLOATS, MICROSOFT, attributes, made_by, operand, operands
from dcnops._graph.shapes import Shapes
from dcnops._graph.trace import Trace, upstream

MAPS = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Sum": np.add},
    **{"Min": np.minimum, "Max": np.maximum, "Neg": np.negative, "Abs": np.abs, "Mod": np.mod},
    **{"Floor": np.floor, "Ceil": np.ceil, "Round": np.round, "Cast": np.trunc},
    **{"Less": np.less, "LessOrEqual": np.less_equal, "Equal": np.equal, "Where": np.where},
    **{"Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Clip": np.clip},
    **{"And": np.logical_and, "Or": np.logical_or, "Not": np.logical_not},
    "Relu": lambda x: np.maximum(x, 0),
}
GATHERS = ("Gather", "GatherElements", "GatherND")
SCATTERS = ("ScatterND", "ScatterElements")
_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_JOINS_AND_PARTS = ("Concat", "Split", "SplitToSequence", "SequenceAt")
_REARRANGEMENTS = ("Transpose", "Slice", "Expand", "Tile", "DepthToSpace", "SpaceToDepth", *GATHERS)
MOVES = (*_RESHAPES, *_REARRANGEMENTS, *SCATTERS, *_JOINS_AND_PARTS, "Identity", "Pad")
_SUMS = ("ReduceSum", "ReduceMean", "MatMul", "Einsum", "Gemm", "Conv")


class Kind(enum.Enum):
    MOVE = "Each element of the result is one element of an input."
    MAP = "Each is a function of the inputs' elements at the same place."
    SUM = "Each is a sum of products."
    SAMPLE = "Each is read from a place that depends on the data."
    OTHER = "Nothing is known."


@dataclass(frozen=True)
class Step:
    """How a value is made. A Slice or a Pad has the `starts` and `steps` of every axis."""

    kind: Kind
    op_type: str
    inputs: tuple[Any, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    domain: str = ""

    @property
    def data(self) -> list[ir.Value]:
        """The inputs whose elements it reads, as against shapes, axes and fixed indices."""
        if self.op_type in SCATTERS:
            return [self.inputs[0], self.inputs[2]]
        only_first = self.kind is Kind.MOVE or self.op_type.startswith("Reduce")
        inputs = self.inputs[:1] if only_first and self.op_type != "Concat" else self.inputs
        return [value for value in inputs if value is not None]


def constant_value(array: Any, name: str = "constant") -> ir.Value:
    """A constant that belongs to no graph."""
    tensor = ir.tensor(np.asarray(array))
    return ir.Value(name=name, type=ir.TensorType(tensor.dtype), const_value=tensor)


class NormalForm:
    """Every real tensor counts as float here, whether it is stored wider, narrower or quantised.

    It remembers the nodes that it has read, so it does not outlast an edit of them.
    """

    def __init__(self, shapes: Shapes, trace: Trace, budget: Budget | None = None) -> None:
        self.shapes, self.trace, self.budget = shapes, trace, budget or Budget()
        self.is_wary = False
        """Whether a node is to read its tensors as late as it can, and not as cheaply."""
        self._steps: dict[ir.Value, Step] = {}
        self._data: dict[ir.Value, bool] = {}
        self._arrays: dict[ir.Value, np.ndarray] = {}
        self.writers: dict[ir.Value, np.ndarray] = {}
        """For the result of a scatter, which update ends up at each place."""

    def shape(self, value: ir.Value) -> tuple[Any, ...]:
        shape = self.trace.shape(value)
        if shape is None:
            raise Refusal(f"the shape of '{value.name}' is unknown")
        if 0 in shape:
            raise Refusal("it holds an empty tensor")
        return shape

    def size(self, value: ir.Value) -> int:
        return math.prod(self.shape(value))

    def is_constant(self, value: ir.Value) -> bool:
        """At this input size."""
        return self.trace.is_constant(value) and not self._is_data(value)

    def is_fixed(self, value: ir.Value) -> bool:
        """At every input size."""
        return self.shapes.exact.is_fixed(value) and not self._is_data(value)

    def _is_data(self, constant: ir.Value) -> bool:
        def sources(node: ir.Node) -> list[ir.Value]:
            return [] if node.op_type in ("Shape", "Size") else operands(node)

        for value in upstream(constant, self._data, sources) if self.shapes.as_data else ():
            node = value.producer()
            is_made = node is not None and any(map(self._data.get, sources(node)))
            self._data[value] = is_made or value in self.shapes.as_data
        return self._data.get(constant, False)

    def array(self, value: ir.Value) -> np.ndarray:
        if value not in self._arrays:
            self._arrays[value] = self.trace.array(value)
        return self._arrays[value]

    def is_zero(self, value: ir.Value | None) -> bool:
        return value is None or (self.is_constant(value) and not self.array(value).any())

    def rounding(self, constant: ir.Value) -> float:
        """The relative error of its numbers, by the coarsest type that they have been through."""
        if quantised.is_dequantised(constant) and np.ptp(self.array(constant)):
            return 2**-8
        types, stack = dict[ir.Value, Any](), [constant]
        while stack:
            if (value := stack.pop()) not in types:
                types[value], node = self.shapes.dtype(value), value.producer()
                stack += operands(node) if node and node.op_type != "Shape" else []
        numbers = self.array(constant).flat[:4096].astype(np.float64)
        with np.errstate(all="ignore"):
            is_exact = self.size(constant) <= 4096 and not (numbers * 16 % 1).any()
        is_half = ir.DataType.FLOAT16 in types.values() and not is_exact
        return float(np.finfo(np.float16 if is_half else np.float32).eps)

    def step(self, value: ir.Value) -> Step:
        self.budget.spend()
        if value not in self._steps:
            node = value.producer()
            step = node and (self._dequantised(node, value) or self._plain(node, value))
            self._steps[value] = step or Step(Kind.OTHER, "")
        return self._steps[value]

    def _plain(self, node: ir.Node, value: ir.Value) -> Step:
        op_type, inputs, settings = node.op_type, tuple(node.inputs), attributes(node)
        if nodes.is_ours(node, schema.SAMPLE) and settings.get("layout") != "nhwc":
            return Step(Kind.SAMPLE, op_type, inputs, settings, node.domain)
        if (node.domain, op_type) == (MICROSOFT, "FusedMatMul"):
            return _product(op_type, inputs, settings, node.domain)
        if node.domain:
            return Step(Kind.OTHER, op_type, inputs, settings, node.domain)
        if op_type == "Squeeze" and self.shapes.exact.shape(value) is None:
            return Step(Kind.OTHER, op_type)  # its rank may change with the input
        if op_type in ("Identity", *_RESHAPES):
            return Step(Kind.MOVE, "Reshape", inputs[:1])
        if op_type in ("Cast", "CastLike"):
            return self._cast(inputs[0], settings.get("to") or self.shapes.dtype(value))
        if op_type == "If":
            return self._taken_branch(node, value)
        if op_type in ("Split", "SequenceAt"):
            return self._part(node, value)
        if op_type in _SUMS:
            return _product(op_type, inputs, settings)
        if op_type == "Clip" and settings:  # as before opset 11
            return Step(Kind.OTHER, op_type)
        if (kind := self._kind(node)) is Kind.MOVE and op_type in ("Slice", "Pad"):
            return self._shifted(node) if self.trace.shape(value) else Step(Kind.OTHER, op_type)
        return Step(kind, op_type, inputs, settings)

    def _shifted(self, node: ir.Node) -> Step:
        call = self.trace.call(node)
        try:
            rank = len(call.shape())
            if node.op_type == "Slice":
                lines = {a: (start, by) for a, (start, _, by) in shape_rules.spans(call).items()}
            else:
                pairs = zip(call.given(3) or range(rank), call.given(1, "pads"), strict=False)
                lines = {axis % rank: (-before, 1) for axis, before in pairs}
        except shape_rules.Unknown:
            return Step(Kind.OTHER, node.op_type)
        return _lines(node.op_type, operands(node)[0], rank, lines)

    def _kind(self, node: ir.Node) -> Kind:
        op_type, settings = node.op_type, attributes(node)
        if op_type in MAPS:
            return Kind.MAP
        if op_type == "GridSample":
            return Kind.SAMPLE
        if op_type == "Concat":
            return Kind.MOVE
        if op_type in SCATTERS:
            replaces = settings.get("reduction", "none") == "none"
            return Kind.MOVE if replaces and self.is_constant(operands(node)[1]) else Kind.OTHER
        if op_type not in ("Pad", *_REARRANGEMENTS):
            return Kind.OTHER
        if not all(map(self.is_constant, operands(node)[1:])):
            return Kind.SAMPLE if op_type in GATHERS else Kind.OTHER
        fills = settings.get("mode", "constant") == "constant" and not settings.get("value")
        is_fixed = all(map(self.is_fixed, operands(node)[1:]))
        if op_type == "Pad" and not (is_fixed and fills and self.is_zero(operand(node, 2))):
            return Kind.OTHER
        return Kind.MOVE

    def _cast(self, source: Any, to: Any) -> Step:
        if to is not None and ir.DataType(to).is_floating_point():
            if to not in (*FLOATS, ir.DataType.DOUBLE):
                return Step(Kind.OTHER, "Cast")  # So few bits are a quantiser, not a rounding.
            return Step(Kind.MOVE, "Cast", (source,), {"to": int(ir.DataType.FLOAT)})
        return Step(Kind.MAP if to else Kind.OTHER, "Cast", (source,), {"to": int(to or 0)})

    def _taken_branch(self, node: ir.Node, value: ir.Value) -> Step:
        """PyTorch squeezes an axis of unknown size inside an If."""
        if self.is_fixed(operands(node)[0]):
            inner = self.trace.taken_outputs(node)[value.index() or 0]
            while inner.graph is not node.graph and self.step(inner).op_type == "Reshape":
                inner = self.step(inner).inputs[0]
            if inner.graph is node.graph:
                return Step(Kind.MOVE, "Reshape", (inner,))
        return Step(Kind.OTHER, "If")

    def _part(self, node: ir.Node, value: ir.Value) -> Step:
        """One result of a Split, or one member of a split sequence, as a Slice."""
        if node.op_type == "Split":
            whole, axis = operands(node)[0], attributes(node).get("axis", 0)
            before = map(self.trace.shape, node.outputs[: value.index()])
            lengths: list[Any] = [shape and shape[axis] for shape in before]
            start = None if None in lengths else sum(lengths)
        elif found := self.trace.sequence_part(node):
            whole, axis, start, _ = found
        else:
            return Step(Kind.OTHER, node.op_type)
        rank = len(self.trace.shape(whole) or ())
        return (
            _lines("Slice", whole, rank, {axis % rank: (start, 1)})
            if rank
            else Step(Kind.OTHER, "")
        )

    def _dequantised(self, node: ir.Node, value: ir.Value) -> Step | None:
        if not (found := quantised.as_real(self.shapes, node, value)):
            return None
        op_type, given, settings = found
        inputs = tuple(
            constant_value(v, quantised.DEQUANTISED) if isinstance(v, np.ndarray) else v
            for v in given
        )
        if op_type == "Identity":
            # The quantiser drops a Relu, and leaves the range to do its work.
            cuts = quantised.is_one_sided(self.shapes, value) and not self._is_positive(inputs[0])
            return Step(Kind.MAP, "Relu", inputs) if cuts else self._cast(inputs[0], 1)
        if op_type in _SUMS:
            return _product(op_type, inputs, settings)
        if quantised.is_one_sided(self.shapes, value) and not all(map(self._is_positive, inputs)):
            return None
        return Step(Kind.MOVE if op_type == "Concat" else Kind.MAP, op_type, inputs, settings)

    def _is_positive(self, value: ir.Value) -> bool:
        """Whether it is certain that no element is negative."""
        if self.is_fixed(value):
            return bool((self.array(value) >= 0).all())
        if quantised.parameters(value):
            return quantised.is_one_sided(self.shapes, value)
        if made_by(value, "Relu", "Sigmoid", "Softmax"):
            return True
        step = self.step(value)
        if step.kind is Kind.SAMPLE:
            return self._is_positive(step.inputs[0])
        keeps_sign = step.kind in (Kind.MOVE, Kind.SUM) or step.op_type in ("Add", "Sum", "Mul")
        return keeps_sign and all(map(self._is_positive, step.data))


def border_of(step: Step) -> str:
    """Of a GridSample or a Sample."""
    modes = [step.settings.get("mode", "linear"), step.settings.get("padding_mode", "zeros")]
    if not (modes[0].endswith("linear") and modes[1] in ("zeros", "border")):
        raise Refusal(f"its GridSample is {' with '.join(modes)} padding, as no kernel of ours is")
    if step.op_type == schema.SAMPLE:
        return step.settings.get("border", "zero")
    return "zero" if modes[1] == "zeros" else "clamp"


def between(
    form: NormalForm,
    output: ir.Value,
    inputs: Collection[ir.Value],
    kinds: Collection[Kind] = (Kind.MOVE, Kind.MAP, Kind.SUM, Kind.SAMPLE),
) -> list[ir.Value]:
    """What is computed on the way from `inputs` to `output`, each value before its sources.

    The walk ends at a node of the graph that is of another kind.
    """
    done: dict[ir.Value, None] = {}
    stack = [(output, False)]
    while stack:
        value, is_ready = stack.pop()
        if is_ready:
            done[value] = None
        elif not (value in done or value in inputs or form.is_constant(value)):
            step, node = form.step(value), value.producer()
            is_known = step.kind in kinds or (node is not None and node.graph is None)
            stack.append((value, True))
            stack.extend((source, False) for source in step.inputs if source and is_known)
    return list(reversed(done))


def _lines(op_type: str, source: ir.Value, rank: int, lines: Mapping[int, Any]) -> Step:
    """`lines` has the first index and the step of some axes."""
    starts, steps = zip(*(lines.get(axis, (0, 1)) for axis in range(rank)), strict=True)
    kind = Kind.OTHER if None in starts else Kind.MOVE
    return Step(kind, op_type, (source,), {"starts": starts, "steps": steps})


def _product(op_type: str, inputs: Any, settings: Mapping[str, Any], domain: str = "") -> Step:
    """A padded Conv uses each sample more than once, as no deformable layer does."""
    padded = any(settings.get("pads", ())) or str(settings.get("auto_pad")).startswith("SAME")
    scaled = any(settings.get(name, 1) != 1 for name in ("alpha", "beta"))
    rotated = settings.get("transBatchA") or settings.get("transBatchB")
    kind = Kind.OTHER if padded or scaled or rotated else Kind.SUM
    return Step(kind, op_type, tuple(inputs), settings, domain)
