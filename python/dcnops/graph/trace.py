"""Shapes and constants of a model at one concrete input size, found without running it.

ONNX's whole-model inference stops at custom nodes and at most of the shape arithmetic that
exporters leave. A trace infers node by node, on demand, and evaluates that arithmetic.
"""

import itertools
import math
import warnings
from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dcnops import running
from dcnops.errors import Refusal, summary
from dcnops.graph import nodes
from dcnops.graph.query import (
    MICROSOFT,
    attributes,
    declared_shape,
    is_op,
    made_by,
    operand,
    operands,
)

_MAX_EVALUATED_ELEMENTS = 2**27
_SMALL = 64  # elements, as in a shape or a list of pads
_FLOAT_SHAPE_OPERANDS = ("Range", "Resize", "Upsample", "OneHot")
# Operators whose work is in proportion to their output, which is bounded before they run.
_EVALUATED = """Abs Add AffineGrid And Cast CastLike Ceil Clip Concat Constant ConstantOfShape
    CumSum DequantizeLinear Div Equal Expand Flatten Floor Gather GatherElements GatherND Greater
    GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Pad Pow QuantizeLinear Range
    Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round ScatterND Slice Split Sqrt
    Squeeze Sub Sum Tile Transpose Unsqueeze Where Xor"""
_EVALUATED_OPS = _EVALUATED.split()


@dataclass(frozen=True)
class _Fact:
    dtype: ir.DataType | None
    shape: tuple[int, ...] | None
    constant: bool = False
    from_size: bool = False


class Trace:
    def __init__(
        self,
        opset: int,
        input_shapes: Mapping[ir.Value, tuple[int, ...]],
        symbols: Mapping[str, int],
    ) -> None:
        self._opset = opset
        self._symbols = symbols
        self._facts = {value: _Fact(value.dtype, shape) for value, shape in input_shapes.items()}
        self._small_arrays: dict[ir.Value, np.ndarray] = {}

    def shape(self, value: ir.Value) -> tuple[int, ...] | None:
        return self._fact(value).shape

    def dtype(self, value: ir.Value) -> ir.DataType | None:
        return self._fact(value).dtype

    def is_constant(self, value: ir.Value) -> bool:
        """Whether `value` follows from the weights and the input's size alone."""
        return self._fact(value).constant

    def is_from_size(self, value: ir.Value) -> bool:
        """Whether some tensor's shape went into `value`."""
        return self._fact(value).from_size

    def array(self, value: ir.Value) -> np.ndarray:
        """The content of a constant value."""
        if not self.is_constant(value):
            raise Refusal(f"'{value.name}' is not constant")
        arrays, elements = ChainMap[ir.Value, np.ndarray]({}, self._small_arrays), 0
        for pending in _upstream(value, arrays, self._data_sources):
            node = pending.producer()
            if node is None:
                assert pending.const_value is not None
                arrays[pending] = pending.const_value.numpy()
                continue
            elements += sum(math.prod(self.shape(output) or ()) for output in node.outputs)
            if elements > _MAX_EVALUATED_ELEMENTS:
                raise Refusal(f"the constant '{value.name}' is too large to compute")
            arrays.update(zip(node.outputs, self._compute(node, arrays), strict=False))
        self._small_arrays.update(
            (key, array) for key, array in arrays.maps[0].items() if np.size(array) <= _SMALL
        )
        return arrays[value]

    def evaluate(self, node: ir.Node, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Runs a standard node on one array for each of its inputs that is present."""
        from onnx.reference import ReferenceEvaluator  # slow to import, and often not needed

        feeds = {str(v.name): array for v, array in zip(operands(node), arrays, strict=True)}
        proto = ir.serde.serialize_node(node)
        # A lone node would be run at the newest opset; a function carries its own.
        is_late = is_op(node, "QuantizeLinear", "DequantizeLinear")  # it lacks their early forms
        opset = max(self._opset, 19 * is_late)
        opsets = [onnx.helper.make_opsetid("", opset)]
        function = onnx.helper.make_function("", "f", list(feeds), proto.output, [proto], opsets)
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                results = ReferenceEvaluator(function).run(None, feeds, attributes={})
        except Exception as error:  # numpy's and the evaluator's, of any type
            raise Refusal(f"cannot evaluate {node.op_type}: {summary(error)}") from error
        return [np.asarray(result) for result in results]

    def _fact(self, value: ir.Value) -> _Fact:
        for pending in _upstream(value, self._facts, _shape_sources):
            node = pending.producer()
            if node is not None:
                inferred = dict(zip(node.outputs, self._infer(node), strict=False))
                from_size = is_op(node, "Shape", "Size") or any(
                    self._facts[source].from_size for source in _shape_sources(node)
                )
                for output in node.outputs:
                    fact = inferred.get(output, _Fact(None, None))
                    if fact.shape is None:
                        fact = _Fact(fact.dtype or output.dtype, self._declared(output).shape)
                    self._facts[output] = replace(fact, from_size=from_size)
            elif pending.const_value is not None:
                tensor = pending.const_value
                # An initializer that is also an input is only a default.
                fixed = not pending.is_graph_input()
                self._facts[pending] = _Fact(tensor.dtype, tuple(tensor.shape.numpy()), fixed)
            else:
                self._facts[pending] = self._declared(pending)
        return self._facts[value]

    def _declared(self, value: ir.Value) -> _Fact:
        sizes = declared_shape(value)
        if sizes is None or value.shape is None:
            return _Fact(value.dtype, None)
        bound: Any = tuple(
            self._symbols.get(str(symbol)) if size is None else size
            for size, symbol in zip(sizes, value.shape, strict=True)
        )
        return _Fact(value.dtype, None if None in bound else bound)

    def _infer(self, node: ir.Node) -> list[_Fact]:
        sources = operands(node)
        try:
            if nodes.is_ours(node) and sources:
                shape = nodes.output_shape(node, self.shape)
                return [_Fact(self.dtype(sources[0]), None if None in (shape or ()) else shape)]
            if is_op(node, "If") and sources:
                return self._infer_if(node)
            if is_op(node, "Constant") and "value" in node.attributes:
                tensor = attributes(node)["value"]
                return [_Fact(tensor.dtype, tuple(tensor.shape.numpy()), True)]
            if part := self.sequence_part(node):
                whole, axis, span = part
                sizes = list(self.shape(whole) or ())
                sizes[axis] = len(span)
                return [_Fact(self.dtype(whole), tuple(sizes))]
            if not all(map(self.dtype, sources)):
                return []
            if node.domain == MICROSOFT or not onnx.defs.has(node.op_type, self._opset):
                return self._ask_runtime(node)
            return [] if node.domain else self._infer_standard(node)
        except Exception:  # The node is invalid, at least at this size. onnx raises many types.
            return []

    def taken_outputs(self, node: ir.Node) -> Sequence[ir.Value]:
        branch = "then_branch" if self.array(operands(node)[0]).item() else "else_branch"
        return attributes(node)[branch].outputs

    def sequence_part(self, node: ir.Node) -> tuple[ir.Value, int, range] | None:
        """If `node` takes one member of a split tensor: that tensor, its axis, and the span."""
        split = made_by(operand(node, 0), "SplitToSequence") if is_op(node, "SequenceAt") else None
        if split is None or not all(
            map(self.is_constant, (*operands(split)[1:], *operands(node)[1:]))
        ):
            return None
        (whole, *given), settings = operands(split), attributes(split)
        axis, shape = settings.get("axis", 0), self.shape(whole)
        if shape is None or not (given or settings.get("keepdims", 1)):
            return None
        lengths = self.array(given[0]) if given else np.array(1)
        ends = lengths.cumsum().tolist() if lengths.ndim else [*range(0, shape[axis], lengths)][1:]
        spans = itertools.pairwise([0, *ends] if lengths.ndim else [0, *ends, shape[axis]])
        return whole, axis, range(*list(spans)[self.array(operands(node)[1]).item()])

    def _ask_runtime(self, node: ir.Node) -> list[_Fact]:
        """Its optimiser and its quantiser write operators that only it knows."""
        shapes = {value: self.shape(value) for value in operands(node)}
        if node.domain not in ("", MICROSOFT) or None in shapes.values():
            return []
        graph = onnx.GraphProto(name="node", node=[ir.serde.serialize_node(node)])
        for value, shape in shapes.items():
            dtype: Any = self.dtype(value)
            graph.input.append(onnx.helper.make_tensor_value_info(str(value.name), dtype, shape))
        graph.output.extend(onnx.ValueInfoProto(name=v.name) for v in node.outputs if v.name)
        opsets = [onnx.helper.make_opsetid(*pair) for pair in (("", self._opset), (MICROSOFT, 1))]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=7)
        options = running.session_options(plugin=False, optimize=False)
        options.intra_op_num_threads = 1
        found = {}
        for output in running.open_session(model.SerializeToString(), options).get_outputs():
            dtype = ir.DataType[output.type.removeprefix("tensor(").removesuffix(")").upper()]
            is_known = output.shape and all(isinstance(size, int) for size in output.shape)
            found[output.name] = _Fact(dtype, tuple(output.shape) if is_known else None)
        return [found.get(value.name, _Fact(None, None)) for value in node.outputs]

    def _infer_if(self, node: ir.Node) -> list[_Fact]:
        if self.is_constant(operands(node)[0]):
            return [self._fact(value) for value in self.taken_outputs(node)]
        then, otherwise = (
            [self._fact(value) for value in attributes(node)[branch].outputs]
            for branch in ("then_branch", "else_branch")
        )
        return [
            _Fact(a.dtype, a.shape if a.shape == b.shape else None)
            for a, b in zip(then, otherwise, strict=False)
        ]

    def _infer_standard(self, node: ir.Node) -> list[_Fact]:
        types, data = {}, {}
        for value in operands(node):
            fact: Any = self._fact(value)
            types[str(value.name)] = onnx.helper.make_tensor_type_proto(fact.dtype, fact.shape)
            small = fact.constant and len(fact.shape) <= 1 and math.prod(fact.shape) <= _SMALL
            relevant = fact.dtype.is_integer() or node.op_type in _FLOAT_SHAPE_OPERANDS
            if small and relevant:
                data[str(value.name)] = onnx.numpy_helper.from_array(self.array(value))
        outputs = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, self._opset),
            ir.serde.serialize_node(node),
            types,
            data,
            opset_imports=[onnx.helper.make_opsetid("", self._opset)],
        )
        if is_op(node, "Shape", "Size"):
            constant = self.shape(operands(node)[0]) is not None
        else:
            constant = is_op(node, *_EVALUATED_OPS) and all(map(self.is_constant, operands(node)))
        facts = [_from_type(outputs.get(str(value.name)), constant) for value in node.outputs]
        if node.op_type == "Reshape":  # onnx does not compare the element counts
            before = nodes.product(self.shape(operands(node)[0]))
            if before != nodes.product(facts[0].shape):
                return [_Fact(facts[0].dtype, None)]
        return facts

    def _data_sources(self, node: ir.Node) -> list[ir.Value]:
        if is_op(node, "If"):
            return list(filter(self.is_constant, self.taken_outputs(node)))
        return [] if is_op(node, "Shape", "Size") else operands(node)

    def _compute(self, node: ir.Node, arrays: Mapping[ir.Value, np.ndarray]) -> list[Any]:
        settings = attributes(node)
        if is_op(node, "If"):
            return [arrays.get(value) for value in self.taken_outputs(node)]
        if is_op(node, "Shape", "Size"):
            shape = np.array(self.shape(operands(node)[0]), np.int64)
            part = shape[settings.get("start") : settings.get("end")]
            return [part if node.op_type == "Shape" else np.array(shape.prod())]
        if is_op(node, "Constant") and "value" in settings:
            return [settings["value"].numpy()]
        return self.evaluate(node, [arrays[value] for value in operands(node)])


def _from_type(proto: onnx.TypeProto | None, constant: bool) -> _Fact:
    if proto is None or not proto.tensor_type.elem_type:
        return _Fact(None, None)
    dtype, dims = ir.DataType(proto.tensor_type.elem_type), proto.tensor_type.shape.dim
    sizes = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in dims)
    known = proto.tensor_type.HasField("shape") and min(sizes, default=0) >= 0
    return _Fact(dtype, sizes, constant) if known else _Fact(dtype, None)


def _shape_sources(node: ir.Node) -> list[ir.Value]:
    graphs = [a.value for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH]
    return operands(node) + [value for graph in graphs for value in graph.outputs]


def _upstream(
    value: ir.Value, done: Container[ir.Value], sources: Callable[[ir.Node], list[ir.Value]]
) -> Iterator[ir.Value]:
    """What `value` needs and then itself, for the caller to add to `done`. Graphs are deeper
    than Python's stack, so this does not recurse."""
    stack = [value]
    while stack:
        top = stack[-1]
        node = None if top in done else top.producer()
        missing = [source for source in sources(node) if source not in done] if node else []
        stack.extend(missing)
        if not missing and stack.pop() not in done:
            yield top
