"""Whether the installed ONNX Runtime, with the plug-in, can run a model."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import onnx

from dcnops._errors import ModelError
from dcnops._graph import outline, saving
from dcnops._graph.outline import Operator
from dcnops._ort import cpu_session
from dcnops._schema import DOMAIN, ROLES


def lacking(operators: Iterable[Operator], opsets: Mapping[str, int]) -> set[Operator]:
    """Those that ONNX Runtime itself lacks on the CPU. Ours are left out."""
    kernels, missing = cpu_session.cpu_kernels(), set()
    for domain, op_type in operators:
        ours = domain == DOMAIN and op_type in ROLES
        if ours or (domain, op_type) == ("", "Constant"):
            continue
        version = opsets.get(domain, 1)
        if 0 < version < 2**31 and onnx.defs.has(op_type, version, domain):
            schema: Any = onnx.defs.get_schema(op_type, version, domain)
            if schema.has_function or schema.has_context_dependent_function:
                continue  # ONNX Runtime expands it
            version = schema.since_version
        # A kernel with no last version serves only the revision of the operator that it began at.
        ranges = kernels.get((domain, op_type), ())
        if not any(
            first == version or first < version <= last < 2**31 - 1 for first, last in ranges
        ):
            missing.add((domain, op_type))
    return missing


def unsupported(model: onnx.ModelProto) -> Counter[str]:
    """The operators that cannot run, with their counts."""
    return Counter(map(_qualified, _unsupported_nodes(model)))


def require_known_operators(model: onnx.ModelProto) -> None:
    if missing := _unsupported_nodes(model):
        node, others = missing[0], sorted({*map(_qualified, missing)} - {_qualified(missing[0])})
        name = node.name or next(iter(node.output), "")
        more = "".join(f", nor {operator}" for operator in others)
        raise ModelError(f"ONNX Runtime has no {_qualified(node)}, for node '{name}'{more}")


def require_loadable(model: onnx.ModelProto) -> None:
    require_known_operators(model)
    options = cpu_session.session_options(plugin=True)
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_prepacking", "1")
    with saving.serialized(model) as source:
        cpu_session.open_session(source, options)


def _unsupported_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    functions = {(function.domain, function.name) for function in model.functions}
    missing = lacking(outline.operators(model) - functions, outline.opsets(model))
    return [node for operator, node in outline.operator_nodes(model) if operator in missing]


def _qualified(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}::{node.op_type}"
