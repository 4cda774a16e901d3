"""Swish and HardSwish as nodes of their own."""

import onnx_ir as ir

from dcnops.dialects.reading import Attributes, Hints, Reading, assign
from dcnops.graph.shapes import Shapes

TYPES = ("Swish", "HardSwish")


def read(node: ir.Node, shapes: Shapes, hints: Hints) -> Reading:
    given = Attributes(node)
    settings = given.real("alpha") if node.op_type == "Swish" else {}
    given.finish()
    return Reading(node.op_type, assign(node, ("x",)), settings)
