"""Finds out what a session really runs."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import onnxruntime


def kernels(session_class, source, feeds, options=None, **arguments):
    """How often one run calls each operator's kernel, by ONNX Runtime's profiler."""
    options = options or onnxruntime.SessionOptions()
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = session_class(source, options, **arguments)
        options.enable_profiling = False
        session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    return Counter(e["args"]["op_name"] for e in events if e["name"].endswith("_kernel_time"))
