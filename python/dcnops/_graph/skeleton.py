"""A model without its large weights, for libraries that would copy them several times over."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import onnx
import onnx_ir as ir

from dcnops._graph import loading
from dcnops._graph.query import is_op

_LARGE = 2**14  # elements; no shape or setting has as many
_KEPT = 2**21  # elements of large weights, in all, that cost too little to leave out


def with_weights_as_inputs(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that loads as `model` does. In a small model the weights stay."""
    graph = model.graph
    constants = {
        node.output[0]: attribute.t
        for node in graph.node
        if (node.domain, node.op_type) == ("", "Constant")
        for attribute in node.attribute
        if attribute.name == "value"
    }
    weights = {tensor.name: tensor for tensor in graph.initializer} | constants
    total, inputs = 0, {}
    for name, tensor in sorted(weights.items(), key=lambda entry: math.prod(entry[1].dims)):
        total += (size := math.prod(tensor.dims))
        if size > _LARGE and total > _KEPT:
            inputs[name] = onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
    lighter = _changed(
        graph,
        initializer=[tensor for tensor in graph.initializer if tensor.name not in inputs],
        node=[node for node in graph.node if inputs.keys().isdisjoint(node.output)],
        input=[*(value for value in graph.input if value.name not in inputs), *inputs.values()],
    )
    return _changed(model, graph=lighter)


def _changed(message: Any, **changes: Any) -> Any:
    fields = {field.name: content for field, content in message.ListFields()}
    return type(message)(**fields | changes)


def carry_weights(model: ir.Model, transform: Callable[[], ir.Model]) -> ir.Model:
    """Takes the large weights of `model` past `transform`, which serializes it, into the result."""
    aside = _set_aside(model)
    result = transform()
    for tensor, replace in _tensors(result):
        if isinstance(tensor, ir.serde.TensorProtoTensor) and tensor.size > _LARGE:
            replace(aside.get(tensor.raw.raw_data, tensor))
    aside.clear()  # `model` is cyclic, and would hold them until it is collected
    return result


def serialize(model: ir.Model) -> onnx.ModelProto:
    """Moves the weights out of `model` one by one, so that those which a pass made are freed."""
    aside = _set_aside(model)
    proto = ir.serde.serialize_model(model)
    for stub in loading.tensors(proto):
        if math.prod(stub.dims) > _LARGE and (key := stub.raw_data) in aside:
            name = stub.name
            stub.Clear()
            ir.serde.serialize_tensor_into(stub, aside.pop(key))
            stub.name = name
    return proto


def _set_aside(model: ir.Model) -> dict[bytes, Any]:
    """Puts stand-ins in the place of the large weights, and returns those by key."""
    aside: dict[bytes, Any] = {}
    for tensor, replace in _tensors(model):
        if tensor.size > _LARGE and not isinstance(tensor, ir.ExternalTensor | ir.StringTensor):
            aside[key := b"stand-in %d" % len(aside)] = tensor
            replace(_StandIn(aside, key))
    return aside


class _StandIn(ir.LazyTensor):
    """It can still be read, but is serialized with its key for data.

    As an external tensor it would lose its location in onnx 1.18's converter.
    """

    def __init__(self, aside: dict[bytes, Any], key: bytes) -> None:
        tensor, self._key = aside[key], key
        super().__init__(lambda: aside[key], tensor.dtype, tensor.shape, name=tensor.name)

    def tobytes(self) -> bytes:
        return self._key


def _tensors(model: ir.Model) -> Iterator[tuple[Any, Callable[[Any], None]]]:
    """Each weight, with a function that replaces it."""
    for graph in model.graphs():
        for value in graph.initializers.values():
            yield value.const_value, functools.partial(setattr, value, "const_value")
        for node in graph:
            if is_op(node, "Constant") and "value" in node.attributes:
                yield node.attributes["value"].value, functools.partial(_set_value, node)


def _set_value(node: ir.Node, tensor: Any) -> None:
    node.attributes["value"] = ir.AttrTensor("value", tensor)
