"""The two ways into OpenVINO."""

import os
import subprocess
import sys
from pathlib import Path

import dcnops
import dcnops.openvino
import openvino as ov

TESTS = Path(__file__).parents[1]


def extended_core():
    core = ov.Core()
    core.add_extension(os.environ["DCNOPS_CMAKE_EXTENSION"])
    return core


def by_extension(model, config=None):
    """As a C++ program does it. Nothing is converted."""
    core = extended_core()
    read = core.read_model(model if isinstance(model, Path) else model.SerializeToString())
    return core.compile_model(read, "CPU", {"INFERENCE_PRECISION_HINT": "f32", **(config or {})})


ROUTES = {"package": dcnops.openvino.compile_model, "cmake": by_extension}


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def count(compiled, layer_type="Reference"):
    """The CPU plug-in runs an operation that it does not know as a layer of type Reference."""
    layers = compiled.get_runtime_model().get_ops()
    return sum(layer.get_rt_info()["layerType"].astype(str) == layer_type for layer in layers)
