"""`inspect`: what a model holds, and what `convert` would do with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from dcnops import loading, running
from dcnops.conversion import rewrite
from dcnops.graph.editor import Site
from dcnops.graph.nodes import DOMAIN
from dcnops.graph.shapes import InputShapes
from dcnops.loading import Source


@dataclass
class Inspection:
    sites: list[Site]
    unsupported: dict[str, int]
    """The other operators that the installed ONNX Runtime lacks on the CPU, with their counts."""


def inspect(
    model: Source,
    *,
    input_shapes: InputShapes | None = None,
    input_order: Sequence[str] | None = None,
    border: str | None = None,
) -> Inspection:
    """Lists the deformable sites of `model`. The arguments are those of `convert`."""
    conversion = rewrite(
        loading.load(model), input_shapes=input_shapes, input_order=input_order, border=border
    )
    blocked = Counter(site.found for site in conversion.sites if site.blocking)
    return Inspection(conversion.sites, dict(_unsupported(conversion.model) - blocked))


def _unsupported(model: onnx.ModelProto) -> Counter[str]:
    def canonical(domain: str) -> str:
        return "" if domain == "ai.onnx" else domain

    opsets = {canonical(entry.domain): entry.version for entry in model.opset_import}
    functions = {(function.domain, function.name) for function in model.functions}
    kernels = running.cpu_kernels()
    missing: Counter[str] = Counter()
    used = Counter((canonical(node.domain), node.op_type) for node in loading.nodes(model))
    for (domain, op_type), count in used.items():
        if domain == DOMAIN or (domain, op_type) in (("", "Constant"), *functions):
            continue
        version = opsets.get(domain, 1)
        if 0 < version < 2**31 and onnx.defs.has(op_type, version, domain):
            schema: Any = onnx.defs.get_schema(op_type, version, domain)
            if schema.has_function or schema.has_context_dependent_function:
                continue  # ONNX Runtime expands it
            version = schema.since_version
        if not any(first <= version <= last for first, last in kernels.get((domain, op_type), ())):
            missing[f"{domain}::{op_type}" if domain else op_type] = count
    return missing
