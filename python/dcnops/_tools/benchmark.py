"""`bench`: time and memory in a stock engine, and with our operators after conversion."""

import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from dcnops import _schema as schema
from dcnops._convert import bodies
from dcnops._convert.pipeline import Options, for_stock_runtime, rewrite
from dcnops._errors import ModelError
from dcnops._graph import loading, saving
from dcnops._graph.loading import Source
from dcnops._graph.shapes import InputShapes
from dcnops._ort import cpu_session
from dcnops._tools import feeding

ENGINES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}

Progress = Callable[[str, int, int], None]
"""Told the stage, the runs done, and the runs planned."""

_SECONDS = 3  # for each side
_MIN_RUNS, _MAX_RUNS = 7, 500
_MIN_TURNS, _MAX_TURNS = 6, 25  # fewer cannot show a gain with 95% confidence


@dataclass
class Measurement:
    milliseconds: float
    """The median of `runs` runs, after two to warm up."""
    runs: int
    peak_bytes: int | None
    """How far loading and running raised the process's resident memory; None on Windows."""
    deformable_share: float
    """From 0 to 1. For stock, all the time beyond what the converted model's other nodes take."""
    quartiles: tuple[float, float] = (0.0, 0.0)
    """Half of the runs took between these milliseconds."""


@dataclass
class SpeedUp:
    """Stock's time over the converted model's, turn by turn."""

    median: float
    low: float
    high: float
    """With `low`: the quartiles, or the median's 95% confidence interval if that is wider."""
    significant: bool
    """Whether there were enough turns, and that range leaves out 1."""


@dataclass
class Benchmark:
    stock: Measurement | None
    """None if the stock engine cannot run the model in any form."""
    converted: Measurement
    notes: list[str]
    speed_up: SpeedUp | None = None


def bench(
    model: Source,
    *,
    engine: str = "onnxruntime",
    threads: int | None = None,
    runs: int | None = None,
    inputs: feeding.Inputs = None,
    input_shapes: InputShapes | None = None,
    precision: str | None = None,
    keep_full: Sequence[str] = (),
    progress: Progress | None = None,
) -> Benchmark:
    """Measures `model` before and after conversion, in two fresh processes that take turns.

    Args:
        model: a ModelProto, its bytes, or a path.
        engine: "onnxruntime" or "openvino".
        threads: by default the engine's choice, one for each core.
        runs: by default as many as fill three seconds, and at least seven.
        inputs: arrays by name, an .npz file or an image; by default seeded noise.
        input_shapes: fixed sizes by input name, as for `convert`.
        precision: of the converted model's convolutions, as for `convert`.
        keep_full: likewise.
        progress: called for each run, when its turn ends.
    """
    for name, count in (("threads", threads), ("runs", runs)):
        if count is not None and count < 1:
            raise ModelError(f"{name} must be at least 1, not {count}")
    if engine not in ENGINES:
        raise ModelError(f"the engine must be one of {', '.join(ENGINES)}, not {engine!r}")
    original = loading.load(model)
    feeds = feeding.make_feeds(original, inputs, input_shapes)
    feeding.tensor_bytes(original, feeds)
    options = Options("plugin", input_shapes=input_shapes, precision=precision, keep_full=keep_full)
    conversion = rewrite(original, options)
    conversion.require_complete()
    notes = conversion.remarks()

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as processes:
        np.savez(f"{folder}/feeds.npz", *feeds.values())
        job = {
            "feeds": f"{folder}/feeds.npz",
            "inputs": [*feeds],
            "threads": threads,
            "engine": engine,
        }

        def start(stage: str, proto: onnx.ModelProto) -> _Side:
            path, copy = Path(folder, f"{stage}.onnx"), loading.parse(proto)
            for index, node in enumerate(loading.nodes(copy)):
                node.name = f"n{index}"  # the profiler writes names into JSON unescaped
            saving.save(copy, path)
            return _Side(stage, {**job, "model": str(path)}, processes)

        with feeding.asking_for_sizes(original, inputs, input_shapes):
            name, sides = f"stock {ENGINES[engine]}", [start("converted", conversion.model)]
        try:
            try:
                sides.append(start("stock", original))
                if bodies.of(original):
                    notes.append(f"it is converted already, so {name} ran its function bodies")
            except cpu_session.LoadError:
                sides.append(start("stock", for_stock_runtime(original).model))
                notes.append(f"{name} cannot load it, so it ran as standard operators")
        except ModelError as error:
            notes.append(f"{name} cannot run it: {error}")
        _take_turns(sides, runs, progress)
        converted, stock, *_ = *(side.finish() for side in sides), None
    if stock is None:
        return Benchmark(None, converted, notes)
    rest = converted.milliseconds * (1 - converted.deformable_share)
    stock.deformable_share = (
        max(1 - rest / stock.milliseconds, 0.0) if converted.deformable_share else 0.0
    )
    return Benchmark(stock, converted, notes, speed_up(sides[1].turns, sides[0].turns))


def speed_up(stock: Sequence[Sequence[float]], converted: Sequence[Sequence[float]]) -> SpeedUp:
    """From the times of each turn. A slow spell of the machine slows both sides of a turn."""
    ratios = np.sort([np.median(a) / np.median(b) for a, b in zip(stock, converted, strict=True)])
    count = len(ratios)
    # As in the sign test: how many turns may fall on one side of the median by chance.
    chances = np.cumsum([math.comb(count, k) / 2**count for k in range(count)])
    outliers = min(max(int((chances <= 0.025).sum()) - 1, 0), count // 4)
    low, high = float(ratios[outliers]), float(ratios[-1 - outliers])
    return SpeedUp(
        float(np.median(ratios)), low, high, count >= _MIN_TURNS and not low <= 1 <= high
    )


class _Side:
    """One model, loaded and warm in a process that waits for its turns."""

    def __init__(self, stage: str, job: dict[str, Any], processes: contextlib.ExitStack) -> None:
        deformable = [op_type for op_type in schema.ROLES if op_type not in schema.ACTIVATIONS]
        job = {**job, "plugin": stage == "converted", "deformable": deformable}
        self.stage, self.turns = stage, list[list[float]]()
        self._process = processes.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "dcnops._tools.measurement", json.dumps(job)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        )
        processes.callback(self._process.kill)
        (self.warm_seconds,) = self._answer()["seconds"]

    def take_turn(self, runs: int) -> None:
        self.turns.append(self._ask(runs)["seconds"])

    def finish(self) -> Measurement:
        times = 1000 * np.concatenate(self.turns)
        low, median, high = map(float, np.percentile(times, (25, 50, 75)))
        return Measurement(median, len(times), **self._ask(0), quartiles=(low, high))

    def _ask(self, runs: int) -> dict[str, Any]:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # the missing answer tells of it
            self._process.stdin.write(b"%d\n" % runs)
        return self._answer()

    def _answer(self) -> dict[str, Any]:
        for line in self._process.stdout or ():
            if line.startswith(b"{"):
                if "error" in (message := json.loads(line)):
                    raise (cpu_session.RunError if message["loaded"] else cpu_session.LoadError)(
                        message["error"]
                    )
                return message
        raise ModelError(f"the {self.stage} run ended with status {self._process.wait()}")


def _take_turns(sides: Sequence[_Side], runs: int | None, progress: Progress | None) -> None:
    affordable = int(_SECONDS * len(sides) / sum(side.warm_seconds for side in sides))
    runs = runs or min(max(affordable, _MIN_RUNS), _MAX_RUNS)
    for numbers in np.array_split(np.arange(1, runs + 1), min(runs, _MAX_TURNS)):
        for side in sides:
            side.take_turn(len(numbers))
            if progress:
                for done in numbers.tolist():
                    progress(side.stage, done, runs)
