"""A proposal to replace part of a graph by one of our nodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops.errors import Refusal
from dcnops.graph import nodes
from dcnops.graph.editor import Patch
from dcnops.graph.query import FLOATS
from dcnops.graph.trace import Trace
from dcnops.running import physical_memory

Sizes = Callable[[Trace], Sequence[int]]
"""A shape that depends on the size of the model's input."""


@dataclass
class Candidate:
    op_type: str
    inputs: dict[str, tuple[ir.Value, Sizes]]
    """By role: a value in the right memory order, and the shape that our node needs."""
    settings: dict[str, Any]
    output: ir.Value
    samplers: list[ir.Node]
    """The costly nodes, which must serve nothing but `output`."""
    derive_inputs: Callable[[Patch], dict[str, Any]] = lambda patch: {}
    """Makes the inputs that the graph does not hold."""
    rounding: float = 0
    """How many pixels the graph's coordinates can be off, as rounded fractions of the map."""
    trial_shapes: dict[ir.Value, tuple[int, ...]] = field(default_factory=dict)
    """Smaller shapes for the check, of inputs and of the results of Reshape and Expand."""

    def build(self, patch: Patch) -> tuple[ir.Node, ir.Value]:
        """Our node, and its result in the shape and type of `output`."""
        shapes = patch.editor.shapes
        dtype = shapes.dtype(self.inputs["x"][0])
        if dtype not in FLOATS:
            raise Refusal(f"only float and float16 are supported, not {str(dtype).lower()}")
        roles = {
            role: patch.cast(self._reshape(patch, value, sizes), dtype)
            for role, (value, sizes) in self.inputs.items()
        }
        node = patch.ours(self.op_type, roles | self.derive_inputs(patch), self.settings)
        result = self._reshape(patch, node.outputs[0], lambda t: known_shape(t, self.output))
        return node, patch.cast(result, shapes.dtype(self.output))

    def _reshape(self, patch: Patch, value: ir.Value, sizes: Sizes) -> ir.Value:
        traces = patch.editor.shapes.traces
        targets = [tuple(sizes(trace)) for trace in traces]
        if [trace.shape(value) for trace in traces] == targets:
            return value
        if any(nodes.product(t.shape(value)) != nodes.product(tuple(sizes(t))) for t in traces):
            raise Refusal("its tensors do not have the sizes of this layer's")
        if len(set(targets)) == 1:
            return patch.reshape(value, targets[0])
        # A size that changes with the input is copied from an axis that changes alike.
        axes = {
            samples: (source, axis)
            for source, _ in self.inputs.values()
            for axis, samples in enumerate(
                zip(*(known_shape(trace, source) for trace in traces), strict=False)
            )
        }
        columns = list(zip(*targets, strict=True))
        parts = [
            column[:1] if len(set(column)) == 1 else axes.get(column, (-1,)) for column in columns
        ]
        if sum(isinstance(part[0], int) and part[0] < 0 for part in parts) > 1:
            raise Refusal("its sizes cannot be followed for every input")
        return patch.reshape(value, *(p if len(p) == 1 else patch.sizes(*p) for p in parts))


def known_shape(trace: Trace, value: ir.Value) -> tuple[int, ...]:
    shape = trace.shape(value)
    if shape is None:
        raise Refusal(f"the shape of '{value.name}' is unknown")
    if 0 in shape:
        raise Refusal("it holds an empty tensor")
    return shape


def require_affordable(value: ir.Value, shape: Sequence[int]) -> None:
    if 4 * math.prod(shape) > physical_memory() // 16:  # several such tensors are alive at once
        raise Refusal(f"checking it would take too much memory: '{value.name}' is too large")


def as_it_is(value: ir.Value) -> tuple[ir.Value, Sizes]:
    return value, lambda trace: known_shape(trace, value)


def whole(number: Any, what: str) -> int:
    """A stride or dilation that was measured from coordinates."""
    if not (np.isfinite(number) and 0.5 < number < 2**24):
        raise Refusal(f"its sampling grid has no regular {what}")
    return round(float(number))
