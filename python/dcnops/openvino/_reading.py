"""Has OpenVINO's ONNX reader turn our nodes into operations."""

import onnx
import onnx_ir as ir
import openvino as ov
from openvino.frontend import NodeContext
from openvino.frontend.onnx import ConversionExtension

from dcnops import loading, saving
from dcnops.errors import plain
from dcnops.graph import nodes
from dcnops.openvino import _built_in
from dcnops.openvino._operation import Operation
from dcnops.openvino._runner import Runner
from dcnops.written import write_attributes


def read_model(core: ov.Core, model: onnx.ModelProto, operation: type[Operation]) -> ov.Model:
    """`model` is converted already. This changes its nodes."""
    # OpenVINO tells a reader neither its node's name nor which attributes it has.
    originals: list[onnx.NodeProto] = []
    for node in [node for node in loading.nodes(model) if node.domain == nodes.DOMAIN]:
        originals.append(onnx.NodeProto.FromString(node.SerializeToString()))
        node.ClearField("attribute")
        node.attribute.append(onnx.helper.make_attribute("index", len(originals) - 1))

    layers: list[tuple[ov.Node, str]] = []

    def read(context: NodeContext) -> list[ov.Output]:
        node = originals[context.get_attribute("index")]
        inputs = [context.get_input(index) for index, name in enumerate(node.input) if name]
        name = plain(node.name or node.output[0])
        layer = _translate(node, name, inputs, operation)
        layers.append((layer, name))
        return layer.outputs()

    for kind in nodes.ROLES:
        core.add_extension(ConversionExtension(kind, nodes.DOMAIN, read))
    with saving.serialized(model) as source:
        result = core.read_model(source)
    # The reader names a model's last layer after its output, and errors would then have that name.
    while layers:
        layer, name = layers.pop()
        layer.friendly_name = name
    return result


def _translate(
    node: onnx.NodeProto, layer: str, inputs: list[ov.Output], operation: type[Operation]
) -> ov.Node:
    kind = node.op_type
    settings = {each.name: ir.serde.deserialize_attribute(each).value for each in node.attribute}
    if kind in nodes.ACTIVATIONS:
        return _built_in.activation(kind, inputs[0], settings)
    description = {"layer": layer, "kind": kind, "attributes": write_attributes(node)}
    output = Runner(inputs, **description).output_shape(inputs)
    built_in = _built_in.as_fast(kind, inputs, output, settings, layer)
    return operation(inputs, description) if built_in is None else built_in
