"""Shapes and constants of a model at one size of its inputs, found without running it.

That size may be symbolic, and then the trace holds for every input. ONNX's whole-model inference
stops at custom nodes and at most of the shape arithmetic that exporters leave. A trace infers node
by node, on demand, and evaluates that arithmetic.
"""

import contextlib
import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._errors import Refusal
from dcnops._graph import constants, nodes, shape_rules
from dcnops._graph.polynomial import Expression, is_number
from dcnops._graph.query import (
    MICROSOFT,
    attributes,
    declared_shape,
    is_op,
    made_by,
    operand,
    operands,
)
from dcnops._graph.sizes import Sizes

_MAX_EVALUATED_ELEMENTS = 2**27
_SMALL = 64  # elements, as in a shape or a list of pads
_FLOAT_SHAPE_OPERANDS = ("Range", "Resize", "Upsample", "OneHot")
# At some opsets, onnx infers nothing for these four.
_STAND_INS = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}
_NORMALISATIONS = ("GroupNormalization", "MeanVarianceNormalization")


Host = Callable[[bytes], Mapping[str, tuple[str, Sequence[Any]]]]
"""Gives the element type and the shape of each output of a model."""


@dataclass(frozen=True)
class Subject:
    """What is traced."""

    graph: ir.Graph
    opset: int
    host: Host | None = None
    """ONNX Runtime's optimiser and quantiser write operators that only it knows."""


@dataclass(frozen=True)
class _Fact:
    dtype: ir.DataType | None
    shape: tuple[Expression, ...] | None
    constant: bool = False


class Trace:
    def __init__(
        self,
        subject: Subject,
        input_shapes: Mapping[ir.Value, tuple[Expression, ...]],
        symbols: Mapping[str, Expression],
        sizes: Sizes | None = None,
        exact: "Trace | None" = None,
    ) -> None:
        """`symbols` has the sizes of the axes that the file names. `sizes` makes the trace
        symbolic; and one that is not can take the shapes that never change from `exact`."""
        self._graph, self._opset, self._host = subject.graph, subject.opset, subject.host
        self._symbols, self._exact = symbols, exact
        self._is_symbolic, self.sizes = sizes is not None, sizes or Sizes()
        self._facts = {value: _Fact(value.dtype, shape) for value, shape in input_shapes.items()}
        self._small_arrays: dict[ir.Value, np.ndarray] = {}

    def shape(self, value: ir.Value) -> tuple[Expression, ...] | None:
        shape = self._fact(value).shape
        return shape and self.sizes.resolved(shape)

    def dtype(self, value: ir.Value) -> ir.DataType | None:
        return self._fact(value).dtype

    def is_constant(self, value: ir.Value) -> bool:
        """Whether `value` follows from the weights and the input's size alone. In a symbolic
        trace, only small values that a size goes into count."""
        return self._fact(value).constant

    def is_fixed(self, value: ir.Value) -> bool:
        """Whether it is a constant that holds only numbers."""
        return self.is_constant(value) and not self._holds_sizes(value)

    def array(self, value: ir.Value) -> np.ndarray:
        """The content of a constant value."""
        if not self.is_constant(value):
            raise Refusal(f"'{value.name}' is not constant")
        if self._holds_sizes(value):
            array = self._small_arrays[value]
            return np.array(self.sizes.resolved(tuple(array.flat)), object).reshape(array.shape)
        if value in self._small_arrays:
            return self._small_arrays[value]
        arrays, elements = ChainMap[ir.Value, np.ndarray]({}, self._small_arrays), 0
        for pending in upstream(value, arrays, self._data_sources):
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

    def call(self, node: ir.Node) -> shape_rules.Call:
        def content(value: ir.Value) -> np.ndarray | None:
            return self.array(value) if self.is_constant(value) else None

        return shape_rules.Call(node, self.sizes, self.shape, content, node.graph is self._graph)

    def taken_outputs(self, node: ir.Node) -> Sequence[ir.Value]:
        branch = "then_branch" if self.array(operands(node)[0]).item() else "else_branch"
        return attributes(node)[branch].outputs

    def sequence_part(self, node: ir.Node) -> tuple[Any, ...] | None:
        """If `node` takes one member of a split tensor: that tensor, its axis, and the member's
        start and end."""
        split = made_by(operand(node, 0), "SplitToSequence") if is_op(node, "SequenceAt") else None
        if split is None or not all(
            map(self.is_constant, (*operands(split)[1:], *operands(node)[1:]))
        ):
            return None
        (whole, *given), settings = operands(split), attributes(split)
        axis, shape = settings.get("axis", 0), self.shape(whole)
        if shape is None or not (given or settings.get("keepdims", 1)):
            return None
        lengths, at = self.array(given[0]).tolist() if given else 1, self.array(operands(node)[1])
        if isinstance(lengths, list):
            bounds = [0, *itertools.accumulate(lengths)]
        elif is_number(lengths) and is_number(shape[axis]):
            bounds = [*range(0, shape[axis], lengths), shape[axis]]
        else:
            return None
        return (
            (whole, axis, *[*itertools.pairwise(bounds)][at.item()]) if at.dtype != object else None
        )

    def _holds_sizes(self, value: ir.Value) -> bool:
        return value in self._small_arrays and self._small_arrays[value].dtype == object

    def _fact(self, value: ir.Value) -> _Fact:
        if value in self._facts:
            return self._facts[value]
        for pending in upstream(value, self._facts, _shape_sources):
            node = pending.producer()
            if node is not None:
                facts = itertools.chain(self._infer(node), itertools.repeat(_Fact(None, None)))
                for output, fact in zip(node.outputs, facts, strict=False):
                    self._facts[output] = self._completed(output, fact)
                if self._is_symbolic and self._facts[pending].constant:
                    self._follow_sizes(node)
            elif pending.const_value is not None and not pending.is_graph_input():
                tensor = pending.const_value
                self._facts[pending] = _Fact(tensor.dtype, tuple(tensor.shape.numpy()), True)
            else:
                self._facts[pending] = self._completed(pending, self._declared(pending))
        return self._facts[value]

    def _completed(self, value: ir.Value, fact: _Fact) -> _Fact:
        """Each size that inference has left open gets a symbol of its own. What a file declares
        for a standard node is often stale, or holds only for the data that it was traced with."""
        node, dtype, shape = value.producer(), fact.dtype or value.dtype, fact.shape
        if shape is None or None in shape:
            is_foreign = node is not None and node.domain not in ("", MICROSOFT, schema.DOMAIN)
            is_unasked = not self._is_symbolic and (node is None or node.domain == MICROSOFT)
            if self._exact or is_foreign or is_unasked:
                shape = self._declared(value).shape
            if self._is_symbolic and shape is not None:
                shape = tuple(
                    self.sizes.unknown(value, axis) if size is None else size
                    for axis, size in enumerate(shape)
                )
            return _Fact(dtype, None if None in (shape or ()) else shape)
        return _Fact(dtype, shape, fact.constant and all(map(is_number, shape)))

    def _declared(self, value: ir.Value) -> _Fact:
        sizes = declared_shape(value)
        if sizes is None or value.shape is None:
            return _Fact(value.dtype, None)
        named = zip(sizes, map(self._symbols.get, map(str, value.shape)), strict=True)
        return _Fact(value.dtype, tuple(bound if size is None else size for size, bound in named))

    def _follow_sizes(self, node: ir.Node) -> None:
        """Evaluates at once what a size goes into, since only that tells whether it is fixed."""
        sources, (dtype, shape) = self._data_sources(node), self._result(node)
        if not (is_op(node, "Shape", "Size") or any(map(self._holds_sizes, sources))):
            return
        results = None
        with contextlib.suppress(Refusal):
            if is_op(node, "Shape", "Size", "If"):
                results = self._compute(node, {value: self.array(value) for value in sources})
            elif all(math.prod(self.shape(v) or ()) <= _SMALL for v in (*sources, *node.outputs)):
                given = list(map(self.array, sources))
                results = constants.evaluate_sizes(
                    self.sizes, node, given, (dtype, shape), self._opset
                )
        for at, value in enumerate(node.outputs):
            if results and results[at] is not None:
                self._small_arrays[value] = results[at]
            else:
                self._facts[value] = replace(self._facts[value], constant=False)

    def _infer(self, node: ir.Node) -> list[_Fact]:
        sources = operands(node)
        try:
            if nodes.is_ours(node) and sources:
                shape = nodes.output_shape(node, self.shape, self.sizes.floor)
                return [_Fact(self.dtype(sources[0]), shape)]
            if is_op(node, "If") and sources:
                return self._infer_if(node)
            if is_op(node, "Constant") and "value" in node.attributes:
                tensor = attributes(node)["value"]
                return [_Fact(tensor.dtype, tuple(tensor.shape.numpy()), True)]
            if is_op(node, *_NORMALISATIONS):
                return [_Fact(self.dtype(sources[0]), self.shape(sources[0]))]
            if part := self.sequence_part(node):
                whole, axis, start, end = part
                sizes = list(self.shape(whole) or ())
                sizes[axis] = end - start
                return [_Fact(self.dtype(whole), tuple(sizes))]
            if node.domain not in ("", MICROSOFT) or not all(map(self.dtype, sources)):
                return []
            is_standard = not node.domain and onnx.defs.has(node.op_type, self._opset)
            if known := self._unchanging(node):
                return known
            facts = self._ask_onnx(node) if is_standard else self._ask_host(node)
            return facts if self._exact else self._by_rules(node, facts)
        except Exception:  # The node is invalid, at least at this size. onnx raises many types.
            return []

    def _unchanging(self, node: ir.Node) -> list[_Fact]:
        if self._exact is None or self._exact.dtype(node.outputs[0]) is None:
            return []
        shapes, constant = list(map(self._exact.shape, node.outputs)), self._is_evaluated(node)
        if any(shape is None or not all(map(is_number, shape)) for shape in shapes):
            return []
        types = map(self._exact.dtype, node.outputs)
        return [_Fact(*pair, constant) for pair in zip(types, shapes, strict=True)]

    def _is_evaluated(self, node: ir.Node) -> bool:
        if is_op(node, "Shape", "Size"):
            return self.shape(operands(node)[0]) is not None
        return is_op(node, *constants.OPERATORS) and all(map(self.is_constant, operands(node)))

    def _by_rules(self, node: ir.Node, facts: list[_Fact]) -> list[_Fact]:
        shapes = [self.shape(value) or () for value in operands(node)]
        has_symbols = not all(map(is_number, itertools.chain(*shapes)))
        if has_symbols or any(map(self._holds_sizes, operands(node))):
            with contextlib.suppress(shape_rules.Unknown):
                found = zip(facts, shape_rules.infer(self.call(node)), strict=True)
                return [replace(f, shape=None if s is None else tuple(s)) for f, s in found]
        elif shape_rules.is_disputed(self.call(node), facts[0].shape):
            return [replace(fact, shape=fact.shape and (None,) * len(fact.shape)) for fact in facts]
        return facts

    def _named(self, node: ir.Node) -> tuple[dict[str, onnx.TypeProto], dict[str, Expression]]:
        """The type of each input, with a name for each expression; and those by their names."""
        names: dict[Expression, str] = {}
        types = {}
        for value in operands(node):
            shape: Any = self.shape(value)
            dims = shape and [
                size if is_number(size) else names.setdefault(size, f"s{len(names)}")
                for size in shape
            ]
            dtype: Any = self.dtype(value)
            types[str(value.name)] = onnx.helper.make_tensor_type_proto(dtype, dims)
        return types, {name: size for size, name in names.items()}

    def _ask_host(self, node: ir.Node) -> list[_Fact]:
        if self._host is None or None in map(self.shape, operands(node)):
            return []
        types, sizes = self._named(node)
        graph = onnx.GraphProto(name="node", node=[ir.serde.serialize_node(node)])
        graph.input.extend(itertools.starmap(onnx.helper.make_value_info, types.items()))
        graph.output.extend(onnx.ValueInfoProto(name=v.name) for v in node.outputs if v.name)
        opsets = [onnx.helper.make_opsetid(*pair) for pair in (("", self._opset), (MICROSOFT, 1))]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=7)
        found = {}
        for name, (dtype, dims) in self._host(model.SerializeToString()).items():
            shape = tuple(size if isinstance(size, int) else sizes.get(str(size)) for size in dims)
            found[name] = _Fact(ir.DataType[dtype.upper()], shape or None)
        return [found.get(str(value.name), _Fact(None, None)) for value in node.outputs]

    def _infer_if(self, node: ir.Node) -> list[_Fact]:
        if self.is_fixed(operands(node)[0]):
            return [self._fact(value) for value in self.taken_outputs(node)]
        facts = []
        branches = (attributes(node)[name].outputs for name in ("then_branch", "else_branch"))
        for pair in zip(*branches, strict=False):
            first, second = map(self.shape, pair)
            shape = None
            if first is not None and second is not None and len(first) == len(second):
                shape = tuple(a if a == b else None for a, b in zip(first, second, strict=True))
            facts.append(_Fact(self.dtype(pair[0]), shape))
        return facts

    def _ask_onnx(self, node: ir.Node) -> list[_Fact]:
        (types, sizes), data = self._named(node), {}
        for value in filter(self.is_fixed, operands(node)):
            fact: Any = self._fact(value)
            small = len(fact.shape) <= 1 and math.prod(fact.shape) <= _SMALL
            if small and (fact.dtype.is_integer() or node.op_type in _FLOAT_SHAPE_OPERANDS):
                data[str(value.name)] = onnx.numpy_helper.from_array(self.array(value))
        outputs = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(_STAND_INS.get(node.op_type, node.op_type), self._opset),
            ir.serde.serialize_node(node),
            types,
            data,
            opset_imports=[onnx.helper.make_opsetid("", self._opset)],
        )
        constant = self._is_evaluated(node)
        facts = [_from_type(outputs.get(str(v.name)), sizes, constant) for v in node.outputs]
        if node.op_type == "Reshape" and not self._is_symbolic:  # onnx does not compare the counts
            before = nodes.product(self.shape(operands(node)[0]))
            if before != nodes.product(facts[0].shape):
                return [_Fact(facts[0].dtype, None)]
        return facts

    def _data_sources(self, node: ir.Node) -> list[ir.Value]:
        if is_op(node, "If"):
            return list(filter(self.is_constant, self.taken_outputs(node)))
        return [] if is_op(node, "Shape", "Size") else operands(node)

    def _result(self, node: ir.Node) -> Any:
        return self.dtype(node.outputs[0]), self.shape(node.outputs[0])

    def _compute(self, node: ir.Node, arrays: Mapping[ir.Value, np.ndarray]) -> list[Any]:
        settings = attributes(node)
        if is_op(node, "If"):
            return [arrays.get(value) for value in self.taken_outputs(node)]
        if is_op(node, "Shape", "Size"):
            shape = self.shape(operands(node)[0]) or ()
            self.sizes.measured.update(shape)
            part = shape[settings.get("start") : settings.get("end")]
            elements = part if node.op_type == "Shape" else [math.prod(shape)]
            return [constants.as_array(elements, *self._result(node))]
        if is_op(node, "Constant") and "value" in settings:
            return [settings["value"].numpy()]
        given = [arrays[value] for value in operands(node)]
        return constants.evaluate(node, given, self._result(node), self._opset)


def _from_type(proto: Any, sizes: Mapping[str, Expression], constant: bool) -> _Fact:
    if proto is None or not proto.tensor_type.elem_type:
        return _Fact(None, None)
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") else sizes.get(dim.dim_param)
        for dim in proto.tensor_type.shape.dim
    )
    is_valid = proto.tensor_type.HasField("shape") and not any(
        dim.dim_value < 0 for dim in proto.tensor_type.shape.dim
    )
    return _Fact(ir.DataType(proto.tensor_type.elem_type), shape if is_valid else None, constant)


def _shape_sources(node: ir.Node) -> list[ir.Value]:
    graphs = [a.value for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH]
    return operands(node) + [value for graph in graphs for value in graph.outputs]


def upstream(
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
