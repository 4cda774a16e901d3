"""Small questions about nodes and values."""

from collections.abc import Iterator
from typing import Any

import onnx_ir as ir

FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16)
MICROSOFT = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""


def is_op(node: ir.Node | None, *op_types: str) -> bool:
    """Whether `node` is one of these standard operators."""
    return node is not None and node.domain == "" and node.op_type in op_types


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The producer of `value`, if it is one of these standard operators."""
    node = value.producer() if value else None
    return node if is_op(node, *op_types) else None


def operand(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def other_operand(node: ir.Node, value: ir.Value) -> ir.Value:
    """The input of a binary operator that is not `value`."""
    return operands(node)[-1 if node.inputs[0] is value else 0]


def attributes(node: ir.Node) -> dict[str, Any]:
    return {
        name: list(attribute.value) if isinstance(attribute.value, tuple) else attribute.value
        for name, attribute in node.attributes.items()
    }


def readers(value: ir.Value) -> list[ir.Node]:
    """The nodes that read `value`; none if it is also needed outside its own graph."""
    nodes = list(value.consumers())
    private = not value.is_graph_output() and all(node.graph is value.graph for node in nodes)
    return nodes if private else []


def sole_reader(value: ir.Value) -> ir.Node | None:
    nodes = readers(value)
    return nodes[0] if len(nodes) == 1 else None


def live_nodes(graph: ir.Graph) -> Iterator[ir.Node]:
    """The present nodes, subgraphs included, less those that the caller removes on the way."""
    return (node for node in list(graph.all_nodes()) if node.graph is not None)


def name_of(node: ir.Node) -> str:
    return node.name or next((value.name for value in node.outputs if value.name), node.op_type)


def qualified_type(node: ir.Node) -> str:
    return f"{node.domain}::{node.op_type}" if node.domain else node.op_type


def fed_inputs(graph: ir.Graph) -> list[ir.Value]:
    """The inputs that a caller must provide."""
    return [value for value in graph.inputs if value.const_value is None]


def declared_shape(value: ir.Value) -> tuple[int | None, ...] | None:
    if value.shape is None:
        return None
    return tuple(size if isinstance(size, int) and size >= 0 else None for size in value.shape)
