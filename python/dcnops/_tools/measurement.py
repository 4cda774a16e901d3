"""Times one model in a process of its own, so that the peak memory is that model's alone.

`bench` starts it with a job in JSON. It answers in lines of JSON: when the model is warm, after
each line that asks for a number of runs, and with its memory after a line that asks for none.
For ONNX Runtime it imports neither onnx nor the rewrites, which take seconds on a small device.
"""

from dcnops import _process

if __name__ == "__main__":
    _process.prepare()

import contextlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dcnops._errors import ModelError
from dcnops._ort import cpu_session

Run = Callable[[cpu_session.Arrays], Any]

_PROFILED_RUNS = 3
_SHORT_SECONDS = 0.05  # a shorter run would feel that the other side has had the caches


def serve(job: dict[str, Any]) -> None:
    with np.load(job["feeds"]) as arrays:
        feeds = dict(zip(job["inputs"], arrays.values(), strict=True))
    open_model, share = _engine(job)
    before = _memory("VmRSS")
    run = open_model()
    run(feeds)
    _report(seconds=[warm := _timed(run, feeds)])
    while count := int(sys.stdin.readline() or 0):
        if warm < _SHORT_SECONDS:
            run(feeds)
        _report(seconds=[_timed(run, feeds) for _ in range(count)])
    peak = _memory("VmHWM")
    del run
    _report(
        peak_bytes=None if peak is None or before is None else peak - before,
        deformable_share=share(job, feeds) if job["plugin"] else 0.0,
    )


def _engine(job: dict[str, Any]) -> tuple[Callable[[], Run], Callable[..., float]]:
    """It imports the engine, which is not to count as the model's memory."""
    if job["engine"] == "openvino":
        try:
            from dcnops.openvino import _timing
        except ImportError as error:
            raise ModelError(str(error)) from None
        return partial(_timing.open_model, job), _timing.share
    options = _options(job)
    return lambda: partial(
        cpu_session.run, cpu_session.open_session(Path(job["model"]), options)
    ), _share


def _options(job: dict[str, Any]) -> Any:
    options = cpu_session.session_options(plugin=job["plugin"])
    options.intra_op_num_threads = job["threads"] or 0
    options.add_session_config_entry("session.force_spinning_stop", "1")  # for the other's turn
    return options


def _timed(run: Run, feeds: cpu_session.Arrays) -> float:
    start = time.perf_counter()
    run(feeds)
    return time.perf_counter() - start


def _memory(field: str) -> int | None:
    """Linux counts from this program's start. Elsewhere only the peak so far is known."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith(f"{field}:"):
                return 1024 * int(line.split()[1])
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _share(job: dict[str, Any], feeds: cpu_session.Arrays) -> float:
    """The part of the time that our sampling nodes take, by ONNX Runtime's profiler."""
    options = _options(job)
    options.enable_profiling = True
    options.profile_file_prefix = job["model"]
    session = cpu_session.open_session(Path(job["model"]), options)
    for _ in range(1 + _PROFILED_RUNS):
        cpu_session.run(session, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    warm = min(event["ts"] + event["dur"] for event in events if event["name"] == "model_run")
    total = deformable = 0
    for event in events:
        op_type = event.get("args", {}).get("op_name")
        timed = event["name"].endswith("_kernel_time") and event["ts"] >= warm
        if timed and op_type not in ("If", "Loop", "Scan"):  # whose nodes are listed too
            total += event["dur"]
            deformable += event["dur"] * (op_type in job["deformable"])
    return deformable / total if total else 0.0


def _report(**message: Any) -> None:
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    try:
        serve(json.loads(sys.argv[1]))
    except ModelError as error:
        _report(error=str(error), loaded=not isinstance(error, cpu_session.LoadError))
