"""Takes a model through `convert`'s rewrites and OpenVINO's compiler."""

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import openvino as ov

from dcnops import loading
from dcnops.conversion import Options, rewrite
from dcnops.errors import ModelError
from dcnops.openvino._operation import Compilation
from dcnops.openvino._reading import read_model

_PRECISION_KEYS = {"INFERENCE_PRECISION_HINT", "EXECUTION_MODE_HINT"}


class CompileError(ModelError, RuntimeError):
    """The tool's kind of error and OpenVINO's, since callers of either expect their own."""


def compile_model(
    model: loading.Source, config: Mapping[str, Any] | None = None
) -> ov.CompiledModel:
    """Converts `model` in memory, and compiles it for the CPU.

    Make each `AsyncInferQueue` of the result while none of its requests runs, or OpenVINO hangs.

    Args:
        model: a ModelProto, its bytes, or a path.
        config: OpenVINO's properties. Unless they choose a precision or an execution mode, the
            model runs in float32, since a coordinate in 16 bits can be a pixel off.

    Raises:
        RuntimeError: as OpenVINO does. If the model cannot be converted, it is also a ModelError.
    """
    try:
        conversion = rewrite(loading.load(model), Options("plugin"))
        conversion.require_complete()
    except ModelError as error:
        raise CompileError(str(error)) from None
    for remark in conversion.remarks():
        warnings.warn(remark, stacklevel=2)
    return compile_converted(conversion.model, config)


def compile_converted(model: onnx.ModelProto, config: Mapping[str, Any] | None) -> ov.CompiledModel:
    """It changes the nodes of `model`."""
    settings = dict(config or {})
    if _PRECISION_KEYS.isdisjoint(settings):
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    with Compilation() as compilation:
        core = ov.Core()
        core.add_extension(ov.OpExtension(compilation.operation))
        compiled = core.compile_model(
            read_model(core, model, compilation.operation), "CPU", settings
        )
        compilation.serve(compiled)
    if compilation.operations:
        _remember_properties(compiled)
    return compiled


def _remember_properties(compiled: ov.CompiledModel) -> None:
    """`get_property` holds the GIL while it waits for a running request, which needs the GIL."""
    read = functools.cache(ov.CompiledModel(compiled).get_property)  # a copy, to make no cycle
    for name in read("SUPPORTED_PROPERTIES"):
        read(name)
    compiled.get_property = lambda property: read(str(property))
