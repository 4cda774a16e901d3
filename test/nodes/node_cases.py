"""Reads cases.json, which binds every reader of our nodes to the same rules.

`nodes` has a valid node of each type. A case changes its attributes and inputs, where null removes
one, and gives the `output`'s shape, or a pattern that the `error` must hold. An input is a shape,
or the `values` of a constant of integers. `misspelt` marks an attribute that only a reader that can
list them is able to see.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Case:
    title: str
    model: onnx.ModelProto
    feeds: dict
    output: list | None
    error: str | None
    misspelt: bool

    def __str__(self):
        return self.title


def _read(case, usual):
    attributes, inputs = (
        {k: v for k, v in (usual[part] | case.get(part, {})).items() if v is not None}
        for part in ("attributes", "inputs")
    )
    random = np.random.default_rng(0)
    arrays = {
        name: np.int64(given["values"])
        if isinstance(given, dict)
        else random.uniform(-1, 1.5, given).astype(np.float32)
        for name, given in inputs.items()
    }
    feeds = {k: a for k, a in arrays.items() if a.dtype == np.float32 and k[-1] not in "WB"}
    node = helper.make_node(case["node"], list(arrays), ["y"], domain="custom.op.dcn", **attributes)
    graph = helper.make_graph(
        [node],
        "case",
        [
            helper.make_tensor_value_info(k, onnx.TensorProto.FLOAT, a.shape)
            for k, a in feeds.items()
        ],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(a, k) for k, a in arrays.items() if k not in feeds],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom.op.dcn", 1)]
    return Case(
        " ".join(str(case[part]) for part in ("node", "attributes", "inputs") if part in case),
        helper.make_model(graph, opset_imports=opsets, ir_version=8),
        feeds,
        case.get("output"),
        case.get("error"),
        case.get("misspelt", False),
    )


_TABLE = json.loads(Path(__file__).with_name("cases.json").read_text())
_CASES = [_read(case, _TABLE["nodes"][case["node"]]) for case in _TABLE["cases"]]
VALID = [case for case in _CASES if case.error is None]
REFUSED = [case for case in _CASES if case.error is not None]
