"""OpenVINO's side of measurement.py."""

from collections.abc import Callable
from typing import Any

import openvino as ov

from dcnops._errors import ModelError, summary
from dcnops._graph import loading
from dcnops._ort import cpu_session
from dcnops.openvino._compiling import read_converted
from dcnops.openvino._extension import Unavailable

_PROFILED_RUNS = 3


def open_model(job: dict[str, Any]) -> Callable[[cpu_session.Arrays], Any]:
    request = _compile(job).create_infer_request()

    def run(feeds: cpu_session.Arrays) -> Any:
        try:
            return request.infer(dict(feeds))
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot run the model: {summary(error)}") from error

    return run


def share(job: dict[str, Any], feeds: cpu_session.Arrays) -> float:
    """The part of the time that the deformable layers take, by OpenVINO's profiler."""
    request = _compile(job, PERF_COUNT=True).create_infer_request()
    for _ in range(_PROFILED_RUNS):
        request.infer(dict(feeds))
    times = [(layer.node_type, layer.real_time.total_seconds()) for layer in request.profiling_info]
    total = sum(time for _, time in times)
    deformable = sum(time for kind, time in times if kind in ("Reference", "DeformableConvolution"))
    return deformable / total if total else 0.0


def _compile(job: dict[str, Any], **config: Any) -> ov.CompiledModel:
    config |= {"INFERENCE_NUM_THREADS": job["threads"] or 0, "INFERENCE_PRECISION_HINT": "f32"}
    core = ov.Core()
    try:
        model = read_converted(core, loading.load(job["model"])) if job["plugin"] else job["model"]
        return core.compile_model(model, "CPU", config)
    except Unavailable as reason:
        raise ModelError(f"there is no extension to time: {reason}") from None
    except RuntimeError as error:
        raise cpu_session.LoadError(f"OpenVINO cannot load the model: {summary(error)}") from error
