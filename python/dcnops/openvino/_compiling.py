"""Takes a model through `convert`'s rewrites and OpenVINO's compiler."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import openvino as ov
from openvino import opset13 as ops

from dcnops._convert.pipeline import Options, for_stock_runtime, rewrite
from dcnops._errors import ModelError, warn
from dcnops._graph import loading, outline, saving
from dcnops._schema import DOMAIN
from dcnops.openvino._extension import Unavailable, extension_path

_PRECISION_KEYS = {"INFERENCE_PRECISION_HINT", "EXECUTION_MODE_HINT"}


class CompileError(ModelError, RuntimeError):
    """The tool's kind of error and OpenVINO's, since callers of either expect their own."""


def compile_model(
    model: loading.Source, config: Mapping[str, Any] | None = None
) -> ov.CompiledModel:
    """Converts `model` in memory, and compiles it for the CPU.

    The first call builds our extension for the installed OpenVINO, and keeps it in the user's
    cache. If that fails, it warns once, and the model runs in OpenVINO's own operations.

    Args:
        model: a ModelProto, its bytes, or a path.
        config: OpenVINO's properties. Unless they choose a precision or an execution mode, the
            model runs in float32.

    Raises:
        RuntimeError: as OpenVINO does. If the model cannot be converted, it is also a ModelError.
    """
    core, settings = ov.Core(), dict(config or {})
    if _PRECISION_KEYS.isdisjoint(settings):
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    try:
        original = loading.load(model)
        try:
            read = read_converted(core, rewrite(original, Options("plugin")).accept())
        except Unavailable as reason:
            _warn_once(str(reason))
            read = _read_standard(core, original)
    except ModelError as error:
        raise CompileError(str(error)) from None
    return core.compile_model(read, "CPU", settings)


def read_converted(core: ov.Core, model: onnx.ModelProto) -> ov.Model:
    if any(domain == DOMAIN for domain, _ in outline.operators(model)):
        core.add_extension(extension_path())
    return _read(core, model)


def _read(core: ov.Core, model: onnx.ModelProto) -> ov.Model:
    with saving.serialized(model) as source:
        return core.read_model(source)


@functools.cache
def _warn_once(reason: str) -> None:
    warn(f"OpenVINO runs its own, slower operations, as dcnops's extension is missing: {reason}")


def _read_standard(core: ov.Core, model: onnx.ModelProto) -> ov.Model:
    conversion = for_stock_runtime(model, _reads_deform_conv)
    read = _read(core, conversion.model)
    for node in read.get_ops() if conversion.changed else ():
        if node.get_type_name() == "GridSample":
            _tame(node)
    return read


@functools.cache
def _reads_deform_conv() -> bool:
    probe = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 19]>
        probe (float[1, 1, 1, 1] x, float[1, 2, 1, 1] offset) => (float[1, 1, 1, 1] y) {
            y = DeformConv(x, x, offset)
        }""")
    try:
        _read(ov.Core(), probe)
    except RuntimeError:
        return False
    return True


def _tame(sampler: ov.Node) -> None:
    """OpenVINO's GridSample gives NaN at a coordinate that is not finite, and our nodes do not."""
    grid, samples = sampler.input_value(1), sampler.output(0)
    readers, names = samples.get_target_inputs(), samples.get_names()
    if sampler.get_attributes()["padding_mode"] == "border":  # where an infinity is at the edge
        sampler.input(1).replace_source_output(ops.clamp(grid, -1.0, 1.0).output(0))
        lost = ops.is_nan(grid)
    else:
        lost = ops.logical_not(ops.is_finite(grid))
    zero = ops.convert_like(np.float32(0), samples)
    result = ops.select(
        ops.unsqueeze(ops.reduce_logical_or(lost, [-1]), [1]), zero, samples
    ).output(0)
    samples.set_names(set())
    result.set_names(names)
    for reader in readers:
        reader.replace_source_output(result)
