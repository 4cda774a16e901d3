"""A model under conversion, and the one way in which it is changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.nodes import Shape
from dcnops._graph.query import FLOATS, made_by, name_of, operands
from dcnops._graph.shapes import Shapes
from dcnops._graph.trace import Host, Subject
from dcnops._schema import DOMAIN

PARAMETER = "parameter"
"""In a value's `meta`: it is the input of a function body, so anything may have made it."""
# From opset 21, ONNX Runtime 1.32 fails to load a model in which one of these reads dequantised
# int8, as its optimiser quantises the result again with the wrong type. A Sum keeps them apart.
_REQUANTISED = ("Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


@dataclass
class Site:
    """One deformable layer or Swish node, and what `convert` does with it."""

    name: str
    found: str
    """Its dialect or pattern."""
    becomes: str | None = None
    """The operator that runs it after conversion; None if it cannot be converted."""
    reason: str | None = None
    """Why it cannot be converted."""
    blocking: bool = False
    """Whether that leaves the model unable to run, so that `convert` fails."""
    input_shape: Shape | None = None
    output_shape: Shape | None = None
    multiply_adds: int | None = None
    shortfall: str | None = None
    """Why it is not replaced in a quicker form, which assumes more."""
    folded: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)


class Editor:
    def __init__(self, model: ir.Model, host: Host | None = None) -> None:
        self.model, self.host = model, host
        self.graph = model.graph
        self.opset = model.opset_imports.get("", 11)
        self.shapes = Shapes(Subject(self.graph, self.opset, host))
        self.sites: list[Site] = []
        self.changed = False
        self._names = {node.name for node in self.graph.all_nodes()}
        for graph in model.graphs():
            self._names.update(graph.initializers, (value.name for value in graph.inputs))
            self._names.update(value.name for node in graph for value in node.outputs)

    def fresh_name(self, stem: str) -> str:
        name, count = stem, 0
        while name in self._names:
            count += 1
            name = f"{stem}_{count}"
        self._names.add(name)
        return name

    def record(self, site: Site, node: ir.Node) -> None:
        """Notes that our `node` now does the work of `site`."""
        site.becomes = node.op_type
        site.input_shape = self.shapes.shape(operands(node)[0])
        site.output_shape = nodes.output_shape(node, self.shapes.shape)
        site.multiply_adds = nodes.multiply_adds(node, self.shapes.shape)
        node.meta["site"] = site
        self.sites.append(site)

    def prune(self, value: ir.Value) -> None:
        """Removes `value` if nothing reads it, and whatever served only it."""
        self.changed = True
        stack = [value]
        while stack:
            value = stack.pop()
            node = value.producer()
            if any(v.uses() or v.is_graph_output() for v in (node.outputs if node else [value])):
                continue
            if node is not None and node.graph is not None:
                stack.extend(operands(node))
                node.graph.remove(node, safe=True)
            elif value.is_initializer() and not value.is_graph_input() and value.graph is not None:
                del value.graph.initializers[str(value.name)]


class Patch:
    """New nodes that are to replace a value. Leaving its `with` block uncommitted drops them."""

    def __init__(self, editor: Editor, name: str) -> None:
        self.editor = editor
        self.name = name
        self._nodes: list[ir.Node] = []
        self._constants: list[ir.Value] = []

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *exception: object) -> None:
        for node in self._nodes:
            if node.graph is None:
                for index in range(len(node.inputs)):
                    node.replace_input_with(index, None)

    def constant(self, content: Any) -> ir.Value:
        """Python's ints become int64 and its floats float32; arrays keep their type."""
        array = np.asarray(content)
        if not isinstance(content, np.ndarray):
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        name = self.editor.fresh_name(f"{self.name}/constant")
        tensor = ir.tensor(array, name=name)
        kind = ir.TensorType(tensor.dtype)
        value = ir.Value(name=name, type=kind, shape=ir.Shape(array.shape), const_value=tensor)
        self._constants.append(value)
        return value

    def op(self, op_type: str, *inputs: Any, **settings: Any) -> ir.Value:
        """Adds a standard node. Inputs that are not values become constants."""
        if op_type in _REQUANTISED and self._may_be_signed_bytes(inputs[0]):
            inputs = (self.op("Sum", inputs[0]), *inputs[1:])
        return self._add("", op_type, inputs, settings).outputs[0]

    def ours(self, op_type: str, roles: Mapping[str, Any], settings: Mapping[str, Any]) -> ir.Node:
        inputs = [roles[role] for role in schema.ROLES[op_type] if role in roles]
        node = self._add(DOMAIN, op_type, inputs, settings)
        node.name = self.name
        return node

    def cast(self, value: ir.Value, dtype: ir.DataType | None) -> ir.Value:
        if dtype is None or self.editor.shapes.dtype(value) == dtype:
            return value
        return self.op("Cast", value, to=int(dtype))

    def folded(self, value: ir.Value) -> ir.Value:
        """A constant in place of `value`, if this patch makes it from constants alone."""
        shapes = self.editor.shapes
        array = shapes.constant(value) if value.producer() in self._nodes else None
        return value if array is None else self.constant(array)

    def in_one_type(self, roles: Mapping[str, ir.Value]) -> dict[str, ir.Value]:
        """The inputs of one of our nodes, as float16 if all of them are, and else as float.

        A coordinate rounded to float16 can be a good part of a pixel off.
        """
        dtype = self.editor.shapes.dtype
        data = dtype(roles["x"]) or dtype(roles.get("weight", roles["x"]))
        if data not in (None, *FLOATS):
            raise Refusal(f"only float and float16 are supported, not {str(data).lower()}")
        reals = {role: value for role, value in roles.items() if role not in schema.INTEGER_ROLES}
        if len({dtype(value) for value in reals.values()} - {None}) <= 1:
            return dict(roles)
        return {**roles, **{role: self.cast(v, ir.DataType.FLOAT) for role, v in reals.items()}}

    def with_axes(self, op_type: str, value: ir.Value, *axes: int) -> ir.Value:
        """Squeeze or Unsqueeze, whose axes became an input in opset 13."""
        if self.editor.opset < 13:
            return self.op(op_type, value, axes=list(axes))
        return self.op(op_type, value, list(axes))

    def sizes(self, value: ir.Value, *axes: int) -> ir.Value:
        return self.op("Gather", self.op("Shape", value), list(axes))

    def join(self, *parts: Any) -> ir.Value:
        return self.op("Concat", *parts, axis=0)

    def reshape(self, value: ir.Value, *parts: Any) -> ir.Value:
        return self.op("Reshape", value, self.join(*parts) if len(parts) > 1 else parts[0])

    def commit(self, old: ir.Value, new: ir.Value) -> None:
        """Puts `new` in the place of `old`, under its name."""
        producer = old.producer()
        assert producer is not None and producer.graph is not None
        graph = producer.graph
        for constant in self._constants:
            graph.register_initializer(constant)
        graph.insert_before(producer, self._nodes)
        new.type, new.shape, name = old.type, old.shape, old.name
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        self.editor.prune(old)
        new.name = name
        for node in self._nodes:
            if node is not new.producer():  # which stays even if nothing read the old value
                self.editor.prune(node.outputs[0])

    def _may_be_signed_bytes(self, value: Any) -> bool:
        if self.editor.opset < 21 or not isinstance(value, ir.Value):
            return False
        if node := made_by(value, "DequantizeLinear"):
            return self.editor.shapes.dtype(operands(node)[0]) == ir.DataType.INT8
        return PARAMETER in value.meta

    def _add(self, domain: str, op_type: str, inputs: Any, settings: Mapping[str, Any]) -> ir.Node:
        values = [v if v is None or isinstance(v, ir.Value) else self.constant(v) for v in inputs]
        name = self.editor.fresh_name(f"{self.name}/{op_type}")
        output = ir.Value(name=name)
        node = ir.node(op_type, values, dict(settings), domain=domain, outputs=[output], name=name)
        self._nodes.append(node)
        return node


def rebuild(
    editor: Editor,
    node: ir.Node,
    roles: Mapping[str, Any],
    settings: Mapping[str, Any],
    folded: str,
    result: ir.Value | None = None,
    op_type: str | None = None,
) -> ir.Node:
    """Replaces our `node` by one that also does the work called `folded`, up to `result`."""
    op_type = op_type or node.op_type
    patch = Patch(editor, name_of(node))
    new = patch.ours(op_type, roles, settings)
    patch.commit(result or node.outputs[0], new.outputs[0])
    site = new.meta["site"] = node.meta["site"]
    site.becomes = op_type
    site.folded.append(folded)
    return new
