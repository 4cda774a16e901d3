"""Walks through the nodes that only move data about, whichever of them an exporter chose."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from dcnops.graph.query import FLOATS, attributes, is_op, made_by, operands, other_operand, readers
from dcnops.graph.trace import Trace

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
SELECTIONS = ("Slice", "Split", "Gather", "SplitToSequence", "SequenceAt")
ARITHMETIC = ("Add", "Sub", "Mul", "Div")


def rearranges(node: ir.Node | None) -> bool:
    if node is not None and is_op(node, "Cast"):
        return attributes(node).get("to") in FLOATS
    return is_op(node, "Transpose", *RESHAPES)


def sources(value: ir.Value, *also: str) -> list[ir.Value]:
    """`value`, and then each value that it is a rearrangement of."""
    chain = [value]
    while (node := chain[-1].producer()) and (rearranges(node) or is_op(node, *also)):
        chain.append(operands(node)[0])
    return chain


def origin(value: ir.Value, *op_types: str) -> ir.Node | None:
    """The node whose result `value` rearranges, if it has one of these types."""
    return made_by(sources(value)[-1], *op_types)


def results(value: ir.Value) -> list[ir.Value]:
    """`value`, and then each rearrangement of it, as long as nothing else needs its data."""
    chain = [value]
    while True:
        users = [node for node in readers(chain[-1]) if not is_op(node, "Shape", "Size")]
        if len(users) != 1 or not rearranges(users[0]):
            return chain
        chain.append(users[0].outputs[0])


def variable_operand(trace: Trace, node: ir.Node | None) -> ir.Value | None:
    """The input of an arithmetic node whose other input is a constant."""
    if node is None or not is_op(node, *ARITHMETIC):
        return None
    variables = [value for value in operands(node) if not trace.is_constant(value)]
    return variables[0] if len(variables) == 1 else None


def views(
    trace: Trace, chain: Sequence[ir.Value], shape: Sequence[int], factors: Sequence[int]
) -> list[ir.Value]:
    """The values whose axes merge neighbouring `factors`, those of exactly `shape` first."""
    allowed = {1, *itertools.accumulate(factors, operator.mul)}

    def fits(value: ir.Value) -> bool:
        products = {1, *itertools.accumulate(trace.shape(value) or (), operator.mul)}
        return products <= allowed and max(products) == max(allowed)

    ranked = sorted(filter(fits, chain), key=lambda value: trace.shape(value) != tuple(shape))
    # Values with no Transpose between them are in one memory order, so one stands for all.
    best = {_last_reordered(value): value for value in reversed(ranked)}
    return [value for value in ranked if value in best.values()]


def _last_reordered(value: ir.Value) -> ir.Value:
    while node := made_by(value, *RESHAPES, "Cast"):
        value = operands(node)[0]
    return value


@dataclass
class WeightedSamples:
    """ReduceSum(GridSample * weights), with one GridSample for each level."""

    samplers: list[ir.Node]
    weights: ir.Value


def weighted_samples(node: ir.Node) -> WeightedSamples | None:
    product = origin(operands(node)[0], "Mul") if is_op(node, "ReduceSum") else None
    for factor in operands(product) if product else ():
        stack = origin(factor, "Concat")
        samplers = [origin(part, "GridSample") for part in (operands(stack) if stack else [factor])]
        if product and all(samplers):
            return WeightedSamples(list(filter(None, samplers)), other_operand(product, factor))
    return None
