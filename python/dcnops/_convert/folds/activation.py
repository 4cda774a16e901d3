"""The activation after a convolution, DCNv3 or DCNv4, as one node or spelled out."""

import math

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, rebuild
from dcnops._graph.query import attributes, is_op, operand, other_operand, readers, sole_reader
from dcnops._graph.shapes import Shapes

Activation = tuple[str, tuple[float, ...], ir.Node]
"""Its name, its parameters, and the last node that computes it."""

_PLAIN = {"Relu": "relu", "Sigmoid": "sigmoid", "Mish": "mish", "HardSwish": "hard_swish"}


def fold_activation(editor: Editor, node: ir.Node) -> ir.Node | None:
    settings, value = attributes(node), node.outputs[0]
    if node.op_type not in schema.CONVOLUTIONS + schema.AGGREGATIONS:
        return None
    users = readers(value)
    if settings.get("activation", "none") != "none" or len(users) not in (1, 2):
        return None
    if len(users) == 1:
        found = _single(editor.shapes, users[0])
    else:
        found = _gated(editor.shapes, value, *users) or _gated(editor.shapes, value, *users[::-1])
    if found is None:
        return None
    name, parameters, last = found
    settings["activation"] = name
    settings.update(zip(("activation_alpha", "activation_beta"), parameters, strict=False))
    if "site" in last.meta:  # a Swish node, which is no longer a site of its own
        editor.sites.remove(last.meta["site"])
    return rebuild(editor, node, nodes.inputs(node), settings, name, last.outputs[0])


def _single(shapes: Shapes, node: ir.Node) -> Activation | None:
    settings = attributes(node)
    if is_op(node, *_PLAIN) or nodes.is_ours(node, schema.HARD_SWISH):
        return _PLAIN[node.op_type], (), node
    if nodes.is_ours(node, schema.SWISH) and "site" in node.meta:
        return "swish", (settings.get("alpha", 1.0),), node
    if is_op(node, "LeakyRelu"):
        return "leaky_relu", (settings.get("alpha", 0.01),), node
    bounds = _clip_bounds(shapes, node) if is_op(node, "Clip") else None
    return ("clip", bounds, node) if bounds else None


def _gated(shapes: Shapes, x: ir.Value, gate: ir.Node, product: ir.Node) -> Activation | None:
    """x * gate(x), where `gate` is the first node of a chain that ends in `product`."""
    chain = [gate]
    while len(chain) < 4 and (reader := sole_reader(chain[-1].outputs[0])) not in (None, product):
        assert reader is not None
        chain.append(reader)
    if not is_op(product, "Mul") or sole_reader(chain[-1].outputs[0]) is not product:
        return None
    constant = _scalar(shapes, other_operand(gate, x))
    match [node.op_type if not node.domain else None for node in chain]:
        case ["Sigmoid"]:
            return "swish", (), product
        case ["Mul", "Sigmoid"] if constant is not None:
            return "swish", (constant,), product
        case ["HardSigmoid"]:
            given = attributes(gate)
            return "hard_swish", (given.get("alpha", 0.2), given.get("beta", 0.5)), product
        case ["Softplus", "Tanh"]:
            return "mish", (), product
        case ["Add", "Clip", *rest] if constant == 3 and _clip_bounds(shapes, chain[1]) == (0, 6):
            if rest and _sixth(shapes, chain[1]) is chain[-1]:
                return "hard_swish", (), product
            if not rest and (last := _sixth(shapes, product)):
                return "hard_swish", (), last
    return None


def _sixth(shapes: Shapes, node: ir.Node) -> ir.Node | None:
    """The Div by six that follows `node`."""
    reader = sole_reader(node.outputs[0])
    divisor = operand(reader, 1) if reader and is_op(reader, "Div") else None
    return reader if divisor and _scalar(shapes, divisor) == 6 else None


def _scalar(shapes: Shapes, value: ir.Value) -> float | None:
    array = shapes.constant(value)
    return (
        float(array.item()) if array is not None and array.size == 1 and array.ndim <= 4 else None
    )


def _clip_bounds(shapes: Shapes, node: ir.Node) -> tuple[float, float] | None:
    low, high = (
        _scalar(shapes, value)
        if (value := operand(node, index))
        else attributes(node).get(*default)
        for index, default in ((1, ("min", -math.inf)), (2, ("max", math.inf)))
    )
    return (low, high) if low is not None and high is not None and low <= high else None
