"""Weights that a session's options put in the place of the model's own."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._errors import ModelError
from dcnops._graph import nodes
from dcnops._graph.editor import Editor
from dcnops._graph.query import is_op, name_of


@dataclass(frozen=True)
class Weights:
    folder_of: Callable[[str], Path | None] = lambda location: None
    """Where a weight file is, if not beside the model."""
    shares: Callable[[str], bool] = lambda name: False
    """Whether an initializer is to be read from the caller's own array."""
    has_tensor: Callable[[str], bool] = lambda name: False
    has_file: Callable[[str], bool] = lambda location: False

    def supplies(self, name: str | None, location: object = None) -> bool:
        """Whether a tensor of this name, or else its weight file, comes from the options."""
        by_name = name and (self.shares(name) or self.has_tensor(name))
        return bool(by_name or (location and self.has_file(str(location))))

    def hide(self, graph: ir.Graph) -> set[str]:
        """Makes the supplied initializers inputs, which no rewrite reads, folds or removes.

        Returns their names, for `restore`.
        """
        constants = [node for node in graph.all_nodes() if is_op(node, "Constant")]
        inner = [
            value for subgraph in graph.subgraphs() for value in subgraph.initializers.values()
        ]
        tensors = [(v.name, v.const_value) for v in inner] + [
            (node.outputs[0].name, attribute.value)
            for node in constants
            for attribute in node.attributes.values()
        ]
        for name, tensor in tensors:
            if self._replaces(name, tensor):
                raise ModelError(f"the options replace '{name}', a Constant or a subgraph's weight")
        hidden = [
            value
            for value in graph.initializers.values()
            if self._replaces(value.name, value.const_value) and not value.is_graph_input()
        ]
        graph.inputs.extend(hidden)
        return {str(value.name) for value in hidden}

    def restore(self, editor: Editor, hidden: set[str]) -> None:
        """Undoes `hide`, but keeps the plug-in from taking a shared array for a constant."""
        for value in [value for value in editor.graph.inputs if value.name in hidden]:
            editor.graph.inputs.remove(value)
            for node, index in list(value.uses()) if self.shares(str(value.name)) else ():
                if nodes.is_ours(node, *schema.CONVOLUTIONS):
                    _read_on_every_call(editor, node, index)

    def _replaces(self, name: str | None, tensor: object) -> bool:
        return self.supplies(name, getattr(tensor, "location", None))


def _read_on_every_call(editor: Editor, node: ir.Node, index: int) -> None:
    """ONNX Runtime folds no sequence, and this Reshape copies nothing."""
    assert node.graph is not None

    def add(op_type: str, *inputs: ir.Value | None, **settings: Any) -> ir.Value:
        output = ir.Value(name=editor.fresh_name(f"{name_of(node)}/{op_type}"))
        added.append(ir.node(op_type, inputs, settings, outputs=[output]))
        return output

    added: list[ir.Node] = []
    shapes = add("SequenceConstruct", add("Shape", node.inputs[index]))
    shape = add("SequenceAt", shapes, add("Constant", value=ir.tensor(np.array(0, np.int64))))
    node.replace_input_with(index, add("Reshape", node.inputs[index], shape))
    node.graph.insert_before(node, added)
    editor.changed = True


OWN_WEIGHTS = Weights()
