"""Our nodes run on the CPU, so a session's other providers decide what should become one."""

from collections.abc import Iterable, Sequence
from typing import Any

import onnxruntime

from dcnops._ort import cpu_session

UNKNOWN = "the providers that the options name"
_ON_THE_CPU = {
    f"{name}ExecutionProvider" for name in ("ACL", "ArmNN", "Azure", "CPU", "Dnnl", "Xnnpack")
}


def accelerators(providers: Iterable[str]) -> set[str]:
    return set(providers) - _ON_THE_CPU


def are_named_in(options: Any) -> bool:
    """Older versions of ONNX Runtime have no way to name them there."""
    return hasattr(options, "has_providers") and options.has_providers()


def expected_accelerators(requested: Any, options: Any) -> set[str]:
    """Those that a session will probably get. ONNX Runtime drops any that fails to start."""
    if not requested and are_named_in(options):
        return {UNKNOWN}
    entries = requested if isinstance(requested, Sequence) else ()
    names = [entry[0] if isinstance(entry, tuple) and entry else entry for entry in entries]
    return accelerators(name for name in onnxruntime.get_available_providers() if name in names)


def run_deform_conv(providers: Iterable[str]) -> bool:
    """A provider that compiles whole subgraphs lists no kernels, and is trusted to."""
    tables = [cpu_session.kernels(provider) for provider in providers]
    return any(("", "DeformConv") in table or ("", "Conv") not in table for table in tables)
