"""Swish and HardSwish as nodes of their own."""

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.dialects.reading import OPENVINO, Attributes, Hints, Reading, assign
from dcnops._errors import Refusal
from dcnops._graph.editor import Patch


def read(node: ir.Node, patch: Patch, hints: Hints) -> Reading:
    given = Attributes(node)
    settings = given.real("alpha") if node.op_type == schema.SWISH else {}
    given.finish()
    takes_beta = (node.domain, node.op_type) == (OPENVINO, schema.SWISH) and not settings
    roles = assign(node, ("x", "beta") if takes_beta else ("x",), "beta")
    if "beta" in roles:
        beta = patch.editor.shapes.constant(roles.pop("beta"))
        if beta is None or beta.size != 1:
            raise Refusal("its second input is not one constant number")
        settings["alpha"] = float(beta.item())
    return Reading(node.op_type, roles, settings)
