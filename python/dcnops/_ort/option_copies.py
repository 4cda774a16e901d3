"""Python can neither copy a SessionOptions nor list its operators, so a tiny session does."""

import threading
from typing import Any

from dcnops._ort import private

_probing = threading.Lock()


def copy(options: Any) -> Any:
    """All that `options` holds, except its operator libraries and its providers."""
    return private.installed().SessionOptions() if options is None else _probe("", "Relu", options)


def has_operator(options: Any, domain: str, op_type: str) -> bool:
    """Of one input and one output."""
    try:
        _probe(domain, op_type, options)
    except Exception as error:  # ONNX Runtime's errors have no common base
        return op_type not in str(error)
    return True


def _probe(domain: str, op_type: str, options: Any) -> Any:
    """Loads a model of one node, and returns that session's copy of `options`."""
    from onnx import TensorProto, helper  # slow to import, and `register` seldom needs it

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    node = helper.make_node(op_type, ["x"], ["y"], domain=domain)
    opsets = [helper.make_opsetid(*pair) for pair in {domain: 1, "": 13}.items()]
    graph = helper.make_graph([node], "probe", [x], [y])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    with _probing:
        profiling = options.enable_profiling
        options.enable_profiling = False  # or the probe would leave a profile of its own
        try:
            copied = private.options_after_loading(options, model)
        finally:
            options.enable_profiling = profiling
    copied.enable_profiling = profiling
    return copied
