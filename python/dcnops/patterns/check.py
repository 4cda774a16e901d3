"""Runs a candidate and the graph that it would replace on the same random input."""

import math
from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir

from dcnops import running
from dcnops.errors import ModelError, Refusal
from dcnops.graph import nodes
from dcnops.graph.editor import Editor
from dcnops.graph.query import is_op, operands
from dcnops.graph.trace import Trace
from dcnops.patterns import walk
from dcnops.patterns.candidate import Candidate, known_shape, require_affordable

_TOLERANCE = 1e-4
_MAX_TOLERANCE = 0.1  # a wrong layout is off by about 1
# Random input cannot rule out an operator that acts only on rare values, so none is let in.
_EXPECTED = (
    *walk.SELECTIONS,
    *walk.ARITHMETIC,
    *("Cast", "Concat", "Conv", "Expand", "Floor", "GatherElements", "GatherND", "GridSample"),
    *("Pad", "ReduceSum", "Sum"),
)


def check(editor: Editor, candidate: Candidate, replacement: ir.Value) -> None:
    """Raises Refusal unless `replacement` can stand in for the candidate's output."""
    _require_private(candidate)
    for trace in editor.shapes.traces:
        old, new = (
            _extract(editor, trace, candidate, value) for value in (candidate.output, replacement)
        )
        feeds = _random_inputs(trace, candidate)
        expected, actual = _run(old, feeds), _run(new, feeds)
        if expected.shape != actual.shape:
            raise Refusal("it looks like this layer, but its result has another shape")
        scale = float(np.abs(expected).max())
        error = float(np.abs(actual - expected).max()) / scale if scale else math.inf
        if not error <= min(_TOLERANCE + 2 * candidate.rounding, _MAX_TOLERANCE):
            raise Refusal(f"it looks like this layer, but its result differs by {error:.1e}")


def _require_private(candidate: Candidate) -> None:
    """Sampling that something else needs would be done twice."""
    stack = [node.outputs[0] for node in candidate.samplers]
    seen = {candidate.output}
    while stack:
        if (value := stack.pop()) not in seen:
            if value.is_graph_output():
                raise Refusal("something else reads its intermediate results")
            seen.add(value)
            stack.extend(output for node in value.consumers() for output in node.outputs)


def _random_inputs(trace: Trace, candidate: Candidate) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    feeds = {}
    for role, (value, _) in candidate.inputs.items():
        shape = candidate.trial_shapes.get(value) or known_shape(trace, value)
        array = random.standard_normal(shape, np.float32)
        if role == "offset":  # mostly a pixel or two, and some far outside the map
            array *= np.exp(random.standard_normal(shape, np.float32))
        feeds[str(value.name)] = 0.5 + 0.35 * array if role == "locations" else array
    return feeds


def _extract(editor: Editor, trace: Trace, candidate: Candidate, end: ir.Value) -> onnx.ModelProto:
    """The nodes from the candidate's inputs to `end`, as a float32 model."""
    inputs = {value for value, _ in candidate.inputs.values()}
    graph = onnx.GraphProto(name="check")
    stack, seen, members = [end], set[ir.Value](), set[ir.Node]()
    while stack:
        if (value := stack.pop()) in seen:
            continue
        seen.add(value)
        name, node = str(value.name), value.producer()
        require_affordable(value, candidate.trial_shapes.get(value) or trace.shape(value) or ())
        if value in inputs:
            graph.input.append(onnx.helper.make_tensor_value_info(name, ir.DataType.FLOAT, None))
        elif trace.is_constant(value):
            array = trace.array(value)
            array = array.astype(np.float32) if array.dtype == np.float16 else array
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        elif node is None or not _is_expected(trace, node):
            raise Refusal(f"it also depends on '{name}'")
        elif node not in members:
            members.add(node)
            graph.node.append(_trial_node(graph, node, candidate.trial_shapes))
            stack.extend(operands(node))
    graph.output.add(name=str(end.name))
    versions = {"": editor.opset, nodes.DOMAIN: 1}
    opsets = [onnx.helper.make_opsetid(*version) for version in versions.items()]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=7)


def _is_expected(trace: Trace, node: ir.Node) -> bool:
    if is_op(node, "Clip", "Min", "Max"):  # of pixel indices
        dtype = trace.dtype(node.outputs[0])
        return dtype is not None and dtype.is_integer()
    is_new = node.graph is None
    return is_new or walk.rearranges(node) or is_op(node, *_EXPECTED)


def _trial_node(
    graph: onnx.GraphProto, node: ir.Node, smaller: Mapping[ir.Value, tuple]
) -> onnx.NodeProto:
    proto = ir.serde.serialize_node(node)
    proto.ClearField("name")
    for attribute in proto.attribute:
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT16:
            attribute.i = onnx.TensorProto.FLOAT
    if is_op(node, "Reshape", "Expand") and node.outputs[0] in smaller:
        proto.input[1] = f"{proto.output[0]}/trial shape"
        shape = np.array(smaller[node.outputs[0]], np.int64)
        graph.initializer.append(onnx.numpy_helper.from_array(shape, proto.input[1]))
    return proto


def _run(model: onnx.ModelProto, feeds: running.Arrays) -> np.ndarray:
    options = running.session_options(plugin=True, optimize=False)
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    try:
        session = running.open_session(model.SerializeToString(), options)
        (result,) = running.run(
            session, {v.name: feeds[v.name] for v in model.graph.input}
        ).values()
    except ModelError as error:
        raise Refusal(f"it could not be checked: {error}") from error
    return result
