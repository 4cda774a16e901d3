"""Runs models in ONNX Runtime, with its errors turned into ours."""

import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcnops._errors import ModelError, summary
from dcnops._ort.plugin import register

Arrays = Mapping[str, np.ndarray]
Kernels = dict[tuple[str, str], list[tuple[int, int]]]
"""The ranges of opsets that a provider implements, by domain and operator."""


class LoadError(ModelError):
    """ONNX Runtime refused to open the model."""


class RunError(ModelError):
    """The model loaded, and failed on its input."""


class MissingRuntime(ModelError):
    """ONNX Runtime is not installed."""


def session_options(*, plugin: bool, optimize: bool = True) -> Any:
    onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if plugin:
        register(options)
    return options


@functools.cache
def stock_session() -> Any:
    """ONNX Runtime's session class, out of the reach of `accelerate`, which calls this first."""
    base = _onnxruntime().InferenceSession
    return type("Stock", (base,), {"_create_inference_session": base._create_inference_session})


def open_session(model: bytes | Path, options: Any) -> Any:
    source = str(model) if isinstance(model, Path) else model
    try:
        return stock_session()(
            source, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise LoadError(f"ONNX Runtime cannot load the model: {summary(error)}") from error


def run(session: Any, feeds: Arrays) -> dict[str, Any]:
    try:
        results = session.run(None, dict(feeds))
    except Exception as error:
        raise RunError(f"ONNX Runtime cannot run the model: {summary(error)}") from error
    return {out.name: result for out, result in zip(session.get_outputs(), results, strict=True)}


def cpu_kernels() -> Kernels:
    return kernels("CPUExecutionProvider")


@functools.cache
def kernels(provider: str) -> Kernels:
    found: Kernels = {}
    for kernel in _onnxruntime().capi.onnxruntime_pybind11_state.get_all_opkernel_def():
        if kernel.provider == provider:
            found.setdefault((kernel.domain, kernel.op_name), []).append(kernel.version_range)
    return found


def physical_memory() -> int:
    if sys.platform == "win32":
        return 2**34  # the standard library cannot ask
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise MissingRuntime("this needs ONNX Runtime: pip install onnxruntime") from None
    return onnxruntime
