"""`bench`: time and memory in a stock engine, and with our operators after conversion."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx

from dcnops import feeding, loading, running, saving
from dcnops.conversion import for_stock_runtime, rewrite
from dcnops.errors import ModelError
from dcnops.graph import nodes
from dcnops.graph.shapes import InputShapes
from dcnops.loading import Source

ENGINES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}

Progress = Callable[[str, int, int], None]
"""Told the stage, the runs done, and the runs planned."""


@dataclass
class Measurement:
    milliseconds: float
    """The median of `runs` runs, after two to warm up."""
    runs: int
    peak_bytes: int | None
    """How far loading and running raised the process's resident memory; None on Windows."""
    deformable_share: float
    """From 0 to 1. For stock, all the time beyond what the converted model's other nodes take."""


@dataclass
class Benchmark:
    stock: Measurement | None
    """None if the stock engine cannot run the model in any form."""
    converted: Measurement
    notes: list[str]


def bench(
    model: Source,
    *,
    engine: str = "onnxruntime",
    threads: int | None = None,
    runs: int | None = None,
    inputs: feeding.Inputs = None,
    input_shapes: InputShapes | None = None,
    progress: Progress | None = None,
) -> Benchmark:
    """Measures `model` before and after conversion, each in a fresh process.

    Args:
        model: a ModelProto, its bytes, or a path.
        engine: "onnxruntime" or "openvino".
        threads: by default the engine's choice, one for each core.
        runs: by default as many as fill three seconds, and at least five.
        inputs: arrays by name, an .npz file or an image; by default seeded noise.
        input_shapes: fixed sizes by input name, as for `convert`.
        progress: called after each run.
    """
    for name, count in (("threads", threads), ("runs", runs)):
        if count is not None and count < 1:
            raise ModelError(f"{name} must be at least 1, not {count}")
    _require(engine)
    original = loading.load(model)
    feeds = feeding.make_feeds(original, inputs, input_shapes)
    feeding.tensor_bytes(original, feeds)
    conversion = rewrite(original, target="plugin", input_shapes=input_shapes)
    conversion.require_complete()
    notes = conversion.remarks()

    with tempfile.TemporaryDirectory() as folder:
        job = {"feeds": f"{folder}/feeds.npz", "inputs": [*feeds], "threads": threads, "runs": runs}
        job["engine"] = engine
        np.savez(f"{folder}/feeds.npz", *feeds.values())

        def measure(stage: str, proto: onnx.ModelProto) -> Measurement:
            path, copy = Path(folder, f"{stage}.onnx"), loading.parse(proto)
            for index, node in enumerate(loading.nodes(copy)):
                node.name = f"n{index}"  # the profiler writes names into JSON unescaped
            saving.save(copy, path)
            return _measure(stage, {**job, "model": str(path)}, progress)

        name = f"stock {ENGINES[engine]}"
        converted, stock = measure("converted", conversion.model), None
        try:
            try:
                stock = measure("stock", original)
            except running.LoadError:
                stock = measure("stock", for_stock_runtime(original).model)
                notes.append(f"{name} cannot load it, so it ran as standard operators")
        except ModelError as error:
            notes.append(f"{name} cannot run it: {error}")
    if stock:
        rest = converted.milliseconds * (1 - converted.deformable_share)
        share = max(1 - rest / stock.milliseconds, 0.0)
        stock.deformable_share = share if converted.deformable_share else 0.0
    return Benchmark(stock, converted, notes)


def _require(engine: str) -> None:
    if engine not in ENGINES:
        raise ModelError(f"the engine must be one of {', '.join(ENGINES)}, not {engine!r}")
    if engine == "openvino":
        try:
            import_module("dcnops.openvino")
        except ImportError as error:
            raise ModelError(str(error)) from None


def _measure(stage: str, job: dict, progress: Progress | None) -> Measurement:
    deformable = [op_type for op_type in nodes.ROLES if op_type not in nodes.ACTIVATIONS]
    job = {**job, "plugin": stage == "converted", "deformable": deformable}
    command = [sys.executable, "-m", "dcnops.measurement", json.dumps(job)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        for line in process.stdout or ():
            message = json.loads(line) if line.startswith("{") else {}
            if "result" in message:
                return Measurement(**message["result"])
            if "error" in message:
                raise (ModelError if message["loaded"] else running.LoadError)(message["error"])
            if progress and message:
                progress(stage, message["done"], message["total"])
    raise ModelError(f"the {stage} run ended with status {process.returncode}")
