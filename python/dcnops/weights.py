"""Weights that a session's options put in the place of the model's own."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from dcnops.errors import ModelError
from dcnops.graph.query import is_op


@dataclass(frozen=True)
class Weights:
    folder_of: Callable[[str], Path | None] = lambda location: None
    """Where a weight file is, if not beside the model."""
    has_tensor: Callable[[str], bool] = lambda name: False
    has_file: Callable[[str], bool] = lambda location: False

    def supplies(self, name: str | None, location: object = None) -> bool:
        """Whether a tensor of this name, or else its weight file, comes from the options."""
        return bool((name and self.has_tensor(name)) or (location and self.has_file(str(location))))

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

    def _replaces(self, name: str | None, tensor: object) -> bool:
        return self.supplies(name, getattr(tensor, "location", None))


def restore(graph: ir.Graph, hidden: set[str]) -> None:
    for value in [value for value in graph.inputs if value.name in hidden]:
        graph.inputs.remove(value)


OWN_WEIGHTS = Weights()
