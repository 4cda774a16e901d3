"""Runs part of a graph beside its replacement, on the same random input, in float32."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dcnops import running
from dcnops.analysis import contraction
from dcnops.analysis.evaluation import evaluate
from dcnops.analysis.normal import Kind, NormalForm
from dcnops.errors import ModelError, Refusal
from dcnops.graph import nodes
from dcnops.graph.editor import Editor
from dcnops.graph.query import MICROSOFT

Noise = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]

MAX_WHOLE_SAMPLES = 2**24
"""A graph that takes more samples is computed at some outputs only. It can need gigabytes."""
_SPOT_SAMPLES = 2**19
_TOLERANCE = 1e-4
_MAX_TOLERANCE = 0.25  # a wrong layout is off by about 1
_LONGEST_TABLE = 64


def normal(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


class Trial:
    """What the graph gives for `output` at one input size, from random `inputs`."""

    def __init__(
        self, editor: Editor, which: int, output: ir.Value, inputs: Mapping[ir.Value, Noise]
    ) -> None:
        self._editor, self._form = editor, NormalForm(editor.shapes, which)
        form, random = self._form, np.random.default_rng(0)
        varying = [value for value in inputs if not form.is_constant(value)]
        for value in (output, *varying):
            require_affordable(form, value)
        self._feeds = {value: inputs[value](random, form.shape(value)) for value in varying}
        values = between(form, output, self._feeds)
        for value in values:
            if form.step(value).kind is Kind.OTHER:
                raise Refusal(f"it also depends on '{value.name}'")
        samples = sum(form.size(v) for v in values if form.step(v).kind is Kind.SAMPLE)
        self.is_whole = samples <= MAX_WHOLE_SAMPLES or any(_is_tabled(form, v) for v in values)
        self._shape, size = form.shape(output), form.size(output)
        if self.is_whole:
            for value in values:
                require_affordable(form, value)
            self._spots: Any = slice(None)
            self._expected = self._run(output).ravel()
        else:
            count = max(_SPOT_SAMPLES // _samples_in_one(form, values), 16)
            self._spots = np.array([0, size - 1, *random.integers(size, size=count)])
            given = {value: array.ravel().take for value, array in self._feeds.items()}
            self._expected = evaluate(form, output, self._spots, given)

    def compare(self, replacement: ir.Value, rounding: float) -> None:
        """`rounding` is how many pixels the graph's own coordinates can be off."""
        actual = self._run(replacement)
        if actual.shape != self._shape:
            raise Refusal("it looks like this layer, but its result has another shape")
        scale = float(np.abs(self._expected).max())
        error = float(np.abs(actual.ravel()[self._spots] - self._expected).max())
        error = error / scale if scale else math.inf
        if not error <= min(_TOLERANCE + 2 * rounding, _MAX_TOLERANCE):
            raise Refusal(f"it looks like this layer, but its result differs by {error:.1e}")

    def _run(self, output: ir.Value) -> np.ndarray:
        options = running.session_options(plugin=True, optimize=False)
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        model, feeds = self._model(output)
        try:
            session = running.open_session(model.SerializeToString(), options)
            (result,) = running.run(session, feeds).values()
        except ModelError as error:
            raise Refusal(f"it could not be checked: {error}") from error
        return result

    def _model(self, output: ir.Value) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        form, graph = self._form, onnx.GraphProto(name="check")
        feeds: dict[str, np.ndarray] = {}
        names: dict[ir.Value | None, str] = {None: ""}

        def constant(array: np.ndarray) -> str:
            is_real = ir.DataType.from_numpy(array.dtype).is_floating_point()
            tensor = onnx.numpy_helper.from_array(array.astype(np.float32) if is_real else array)
            tensor.name = f"constant{len(graph.initializer)}"
            graph.initializer.append(tensor)
            return tensor.name

        def name(value: Any) -> str:
            if value in self._feeds and value not in names:
                array, names[value] = self._feeds[value], f"input{len(feeds)}"
                feeds[names[value]] = array
                kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.input.append(onnx.helper.make_tensor_value_info(names[value], kind, None))
            elif value not in names:
                names[value] = constant(form.array(value))
            return names[value]

        for value in reversed(between(form, output, self._feeds)):
            step = form.step(value)
            inputs = list(map(name, step.inputs))
            if step.op_type == "Reshape":
                inputs.append(constant(np.array(form.shape(value), np.int64)))
            names[value] = f"value{len(graph.node)}"
            node = onnx.helper.make_node(step.op_type, inputs, [names[value]], domain=step.domain)
            node.attribute.extend(
                onnx.helper.make_attribute(*item) for item in step.settings.items() if item[1] != []
            )
            graph.node.append(node)
        graph.output.add(name=name(output))
        versions = {"": self._editor.opset, nodes.DOMAIN: 1, MICROSOFT: 1}
        opsets = [onnx.helper.make_opsetid(*version) for version in versions.items()]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=7), feeds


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


def require_affordable(form: NormalForm, value: ir.Value) -> None:
    if 4 * form.size(value) > running.physical_memory() // 16:  # several are alive at once
        raise Refusal(f"checking it would take too much memory: '{value.name}' is too large")


def _samples_in_one(form: NormalForm, values: list[ir.Value]) -> int:
    """How many samples go into one element of the first value."""
    counts: dict[ir.Value, int] = {}
    for value in reversed(values):
        step = form.step(value)
        parts = [counts.get(source, 0) for source in step.data]
        count = max(parts) if step.kind is Kind.MOVE else sum(parts)
        count *= contraction.read(form, value).terms if step.kind is Kind.SUM else 1
        counts[value] = 4 if step.kind is Kind.SAMPLE else count
    return counts[values[0]]


def _is_tabled(form: NormalForm, value: ir.Value) -> bool:
    """Whether a long table moves its elements, so that a few spots say little about the rest."""
    step = form.step(value)
    if step.kind is not Kind.MOVE or step.op_type == "Concat":
        return False
    tables = (source for source in step.inputs[1:] if source and source not in step.data)
    return any(form.array(table).size > _LONGEST_TABLE for table in tables)
