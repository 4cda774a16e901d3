"""Finds the parts of a graph that sum samples, without asking yet what they compute."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.analysis import contraction, quantised
from dcnops._convert.analysis.budget import Budget
from dcnops._convert.analysis.lineage import Lineage
from dcnops._convert.analysis.normal import GATHERS, Kind, NormalForm, Step
from dcnops._convert.patterns.samplers import Sampler, resting_coordinates, rounded_values
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.query import is_op, operand, operands
from dcnops._graph.shapes import Shapes

_MOST_CONTRACTIONS = 3  # over corners, channels and points
_PATHS_PER_VALUE = 4  # More come of a stencil, which uses each sample again and again.
_MOST_ORIGINS = 256
_STEPS_TO_A_FIRST_READ = 4096
_ADDS = ("Add", "Sub", "Sum")


def possible_samplers(graph: ir.Graph) -> list[ir.Node]:
    """A quick search, which needs no shapes. Most gathers only pick a size."""
    found, from_data = [], set[ir.Value | None]()
    for node in graph:
        is_computed = is_op(node, *GATHERS) and operand(node, 1) in from_data
        if is_computed or is_op(node, "GridSample") or nodes.is_ours(node, schema.SAMPLE):
            found.append(node)
        sources = operands(node)
        is_given = (v.producer() is None and not v.is_initializer() for v in sources)
        is_outer = (v.graph is not graph for v in sources)
        varies = any(is_given) or any(is_outer) or not from_data.isdisjoint(sources)
        if varies and not is_op(node, "Shape", "Size"):
            from_data.update(node.outputs)
    return found


@dataclass(frozen=True)
class _Flow:
    """A value that is linear in some samples."""

    samplers: frozenset[ir.Value]
    carriers: tuple[int, ...] = ()
    """Which of its step's data are such values too."""
    contractions: int = 0
    product: ir.Value | None = None
    """The MatMul or Einsum that it only rearranges."""
    paths: int = 1
    """By which samples reach it."""


@dataclass(frozen=True)
class Region:
    """A sum, `end`, whose every term holds one sample."""

    end: ir.Value
    samplers: list[ir.Value]
    flows: dict[ir.Value, _Flow]
    is_private: bool
    """Whether its samples serve nothing but `end`."""
    has_gathers: bool
    size: int
    """The values from its samples to its end."""
    is_suspect: bool
    """Whether its operators alone suggest a deformable layer."""


class Survey:
    """One pass over a graph. Replacing a region leaves the others valid."""

    def __init__(self, graph: ir.Graph, shapes: Shapes) -> None:
        form, starts = NormalForm(shapes, shapes.traces[0]), set(possible_samplers(graph))
        for gather in (node.outputs[0] for node in starts if is_op(node, *GATHERS)):
            if (
                shapes.dynamic
                and form.step(gather).kind is Kind.SAMPLE
                and len(rounded_values(form, gather)) == 1
            ):
                shapes.as_data |= resting_coordinates(form, gather)
        self._form = NormalForm(shapes, shapes.traces[0])
        self._order = {node: place for place, node in enumerate(graph)}
        self._flows: dict[ir.Value, _Flow] = {}
        self._ends: dict[ir.Value, list[ir.Value]] = defaultdict(list)
        self._unfinished: set[ir.Value] = set()
        self._outer = {
            inner: node
            for node in graph
            for attribute in node.attributes.values()
            if attribute.type == ir.AttributeType.GRAPH
            for inner in attribute.value.all_nodes()
        }
        self._origins = functools.cache(self._find_origins)
        self._first_read = functools.cache(self._find_first_read)
        self.samplers: list[ir.Value] = []
        reached = set[ir.Node]()
        for node in graph:
            if node in reached or node in starts:
                for value in node.outputs:
                    if self._visit(value) or is_op(node, "SplitToSequence"):
                        reached.update(self._readers(value))

    def ends(self, sampler: ir.Value) -> list[ir.Value]:
        """Of the regions that hold `sampler`: the widest first, and then the earliest."""
        ends = [end for end in self._ends[sampler] if end not in self._unfinished]
        return sorted(ends, key=lambda end: -len(self._flows[end].samplers))

    def samplers_of(self, end: ir.Value) -> frozenset[ir.Value]:
        return self._flows[end].samplers

    def region(self, end: ir.Value) -> Region:
        samplers = sorted(self._flows[end].samplers, key=self._place)
        values, is_private = self._downstream(samplers, end)
        types = {node.op_type for value in values if (node := value.producer())}
        has_gathers = any(is_op(sampler.producer(), *GATHERS) for sampler in samplers)
        is_suspect = len(samplers) > 2 or not types.isdisjoint(("ReduceSum", "Einsum"))
        is_suspect |= has_gathers and len(samplers) > 1 and self._flows[end].contractions > 0
        return Region(end, samplers, self._flows, is_private, has_gathers, len(values), is_suspect)

    def unsummed(self, samplers: list[ir.Value]) -> list[list[Any]]:
        """Among `samplers`, each set of at least four gathers at the same rounded coordinates."""
        sets = defaultdict(list)
        for sampler in samplers:
            node = sampler.producer()
            if node in self._order and is_op(node, *GATHERS) and self._first_read(sampler):
                sets[self._origins(sampler)].append(node)
        return [gathers for gathers in sets.values() if len(gathers) >= 4]

    def _visit(self, value: ir.Value) -> bool:
        """Whether `value` is linear in samples."""
        step = self._form.step(value)
        if step.kind is Kind.SAMPLE:
            if step.op_type in GATHERS and not rounded_values(self._form, value):
                return False
            self.samplers.append(value)
            self._flows[value] = _Flow(frozenset([value]))
            return True
        carriers = self._carriers(step)
        parts = [self._flows[step.data[at]] for at in carriers]
        if not parts or not all(self._belong_together(parts[0], part) for part in parts[1:]):
            return False
        samplers = frozenset[ir.Value]().union(*(part.samplers for part in parts))
        depth = max(part.contractions for part in parts) + (step.kind is Kind.SUM)
        paths = sum(part.paths for part in parts)
        if depth > _MOST_CONTRACTIONS or paths > _PATHS_PER_VALUE * len(self._flows):
            return False
        product = parts[0].product if step.kind is Kind.MOVE and not parts[1:] else None
        product = value if step.op_type in ("MatMul", "Einsum") else product
        self._flows[value] = _Flow(samplers, carriers, depth, product, paths)
        joins = step.op_type in _ADDS and len(parts) > 1
        for at in carriers if joins else ():
            self._mark_unfinished(step.data[at])
        is_scaled = any(map(quantised.is_unscaled, step.data))
        if (joins or is_scaled or step.kind is Kind.SUM) and not quantised.is_unscaled(value):
            for sampler in samplers:
                self._ends[sampler].append(value)
        elif step.op_type == "Add" and parts[0].product in self._ends[next(iter(samplers))]:
            for ends in map(self._ends.__getitem__, samplers):  # with its bias, if that fits
                ends.insert(ends.index(parts[0].product), value)
        # A quantised Conv may do the work of a Relu.
        return not (step.op_type == "Conv" and quantised.is_one_sided(self._form.shapes, value))

    def _carriers(self, step: Step) -> tuple[int, ...]:
        """Nothing, unless the step is linear in its samples."""
        data, is_constant = step.data, self._form.is_constant
        carriers = tuple(at for at, source in enumerate(data) if source in self._flows)
        if not carriers or step.kind is Kind.OTHER:
            return ()
        others = [source for source in data if source not in self._flows]
        if step.kind is Kind.MOVE or step.op_type in _ADDS:
            return carriers if all(map(is_constant, others)) else ()
        if step.op_type == "Where":
            return carriers if carriers in ((1,), (2,)) and is_constant(others[1]) else ()
        if step.op_type == "Div":
            return carriers if carriers == (0,) and is_constant(data[1]) else ()
        if step.kind is not Kind.SUM and step.op_type != "Mul":
            return ()
        # The weights may themselves be linear in the samples of an earlier layer.
        last = max(carriers, key=lambda at: max(map(self._place, self._flows[data[at]].samplers)))
        factors = 1 if step.op_type == "Conv" else len(contraction.factors(step))
        return (last,) if last < factors else ()

    def _belong_together(self, one: _Flow, other: _Flow) -> bool:
        """Whether two sums are parts of one layer, and not two layers side by side. Parts take
        different coordinates from one source."""
        if not (one.contractions or other.contractions) or one.samplers & other.samplers:
            return True
        origins, reads = [], []
        for flow in (one, other):
            origins.append(frozenset[ir.Value]().union(*map(self._origins, flow.samplers)))
            reads.append(set(map(self._first_read, flow.samplers)) - {None})
        related = bool(origins[0] & origins[1]) or not (origins[0] or origins[1])
        return related and reads[0].isdisjoint(reads[1])

    def _find_origins(self, sampler: ir.Value) -> frozenset[ir.Value]:
        """Where its coordinates come from, before any moves and arithmetic."""
        found, seen, stack = set(), set[ir.Value](), [self._form.step(sampler).inputs[1]]
        while stack and len(seen) < _MOST_ORIGINS:
            if (value := stack.pop()) not in seen and not self._form.is_constant(value):
                seen.add(value)
                step = self._form.step(value)
                if step.kind in (Kind.MOVE, Kind.MAP):
                    stack.extend(step.data)
                else:
                    found.add(value)
        return frozenset(found)

    def _find_first_read(self, sampler: ir.Value) -> tuple[ir.Value, int] | None:
        form = NormalForm(self._form.shapes, self._form.trace, Budget(_STEPS_TO_A_FIRST_READ))
        try:
            x = Sampler(form, sampler).locate(np.zeros((1, 1), np.int64)).x
            root = Lineage(form, x, affine=True).roots() if len(x) else x
        except Refusal:
            return None
        return next(((tensor, int(root.index[0, 0])) for tensor, _ in root.by_tensor()), None)

    def _mark_unfinished(self, term: ir.Value) -> None:
        """A term of a sum is no layer of its own, and nor is what it only rescales."""
        while term not in self._unfinished:
            self._unfinished.add(term)
            step, carriers = self._form.step(term), self._flows[term].carriers
            if len(carriers) != 1 or step.kind is Kind.SUM:
                break
            term = step.data[carriers[0]]

    def _downstream(self, samplers: list[ir.Value], end: ir.Value) -> tuple[set[ir.Value], bool]:
        """The values from `samplers` to `end`, and whether nothing else comes of them."""
        seen, stack, is_private = {end}, list(samplers), True
        while stack:
            if (value := stack.pop()) not in seen:
                seen.add(value)
                is_private &= not value.is_graph_output()
                for node in self._readers(value):
                    if self._order.get(node, 0) > self._place(end):
                        is_private &= not any(v.uses() or v.is_graph_output() for v in node.outputs)
                    else:
                        stack.extend(node.outputs)
        return seen, is_private

    def _readers(self, value: ir.Value) -> list[ir.Node]:
        """Of its data. A node of a subgraph counts as the node that holds it."""
        readers = (node for node in value.consumers() if not is_op(node, "Shape", "Size"))
        return [self._outer.get(node, node) for node in readers]

    def _place(self, value: ir.Value) -> int:
        return self._order[value.producer()]  # type: ignore[index]
