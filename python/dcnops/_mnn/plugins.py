"""Turns the Extra operators that MNN's converter makes of our nodes into Plugin operators."""

import struct

from dcnops._errors import ModelError
from dcnops._mnn import fields
from dcnops._mnn.table import Table
from dcnops._schema import ROLES


def make_plugins(net: Table) -> int:
    """A Plugin's table is an Extra's without two fields, so no byte of the model has to move."""
    ops = list(net.tables(fields.NET_OPS))
    if not ops:
        raise struct.error("no operators")
    ops += [
        op for graph in net.tables(fields.NET_SUBGRAPHS) for op in graph.tables(fields.SUBGRAPH_OPS)
    ]
    count = 0
    for op in ops:
        if (op.number(fields.OP_TYPE, "i"), op.number(fields.OP_PARAMETER_KIND, "B")) != (
            fields.TYPE_EXTRA,
            fields.KIND_EXTRA,
        ):
            continue
        extra = op.table(fields.OP_PARAMETER)
        kind = extra.text(fields.EXTRA_TYPE)
        if extra.text(fields.EXTRA_ENGINE) != "ONNX":
            continue
        if kind not in ROLES:
            raise ModelError(
                f"neither MNN nor dcnops runs the operator {kind}; if it is a deformable one, "
                "give this command the ONNX model"
            )
        if not any(extra.tables(fields.EXTRA_ATTRIBUTES)):  # MNN would follow a null pointer.
            raise ModelError(f"{kind} has no attributes; MNN's converter gives each node one")
        extra.restate(f"dcnops.{kind}", fields.EXTRA_TYPE, fields.EXTRA_ATTRIBUTES)
        op.set_number(fields.OP_TYPE, "i", fields.TYPE_PLUGIN)
        op.set_number(fields.OP_PARAMETER_KIND, "B", fields.KIND_PLUGIN)
        count += 1
    return count
