"""Runs models in ONNX Runtime, with its errors turned into ours."""

import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcnops._errors import ModelError, summary
from dcnops._ort import private
from dcnops._ort.plugin import register

Arrays = Mapping[str, np.ndarray]
Kernels = dict[tuple[str, str], list[tuple[int, int]]]
"""The ranges of opsets that a provider implements, by domain and operator."""


class LoadError(ModelError):
    """ONNX Runtime refused to open the model."""


class RunError(ModelError):
    """The model loaded, and failed on its input."""


def session_options(*, plugin: bool, optimize: bool = True) -> Any:
    onnxruntime = private.installed()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if plugin:
        register(options)
    return options


def open_session(model: bytes | Path, options: Any) -> Any:
    source = str(model) if isinstance(model, Path) else model
    try:
        return private.stock_session()(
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


def output_types(model: bytes) -> dict[str, tuple[str, list[Any]]]:
    """The element type and the shape that ONNX Runtime infers for each output."""
    options = session_options(plugin=False, optimize=False)
    options.intra_op_num_threads = 1
    outputs = open_session(model, options).get_outputs()
    return {o.name: (o.type.removeprefix("tensor(").removesuffix(")"), o.shape) for o in outputs}


def cpu_kernels() -> Kernels:
    return kernels("CPUExecutionProvider")


@functools.cache
def kernels(provider: str) -> Kernels:
    found: Kernels = {}
    for kernel in private.kernel_definitions():
        if kernel.provider == provider:
            found.setdefault((kernel.domain, kernel.op_name), []).append(kernel.version_range)
    return found


def physical_memory() -> int:
    if sys.platform == "win32":
        return 2**34  # the standard library cannot ask
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
