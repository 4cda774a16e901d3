"""What the plug-in takes from a session: weights, threads and memory."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from . import memory
from .draws import KINDS, Draw, draw
from .layers import BASE, BASE_RESULT, Layer, assert_close, load, ones, options

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
needs_plain_allocator = pytest.mark.skipif(
    "san" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer holds on to freed memory"
)


def test_constant_weights_are_packed_once():
    weights, sharing = ones(1, 1, 3, 3), options()
    shared = onnxruntime.OrtValue.ortvalue_from_numpy(weights)
    sharing.add_initializer("W", shared)
    session = load(BASE.model(), sharing)
    weights *= 2
    assert_close(BASE.run(session), np.multiply(BASE_RESULT, 2))
    weights *= 2
    assert_close(BASE.run(session), np.multiply(BASE_RESULT, 2))


@pytest.mark.parametrize("name", ["W", "B"])
def test_an_initializer_that_is_also_an_input_can_be_overridden(name):
    layer = BASE.with_inputs(B=ones(1))
    model = layer.model()
    model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    session, changing = load(model), layer.inputs[name].copy()
    assert_close(layer.run(session), np.add(BASE_RESULT, 1))
    for _ in range(2):
        changing += 1  # in place: the address stays
        (actual,) = session.run(None, layer.feeds() | {name: changing})
        assert_close(actual, layer.with_inputs(**{name: changing}).run())


def test_a_node_inside_a_branch():
    model = BASE.model()
    graph = model.graph
    graph.node[0].output[0] = "inner"
    inner = helper.make_tensor_value_info("inner", TensorProto.FLOAT, None)
    branch = helper.make_graph(graph.node, "branch", [], [inner])
    graph.node[0].CopyFrom(
        helper.make_node("If", ["c"], ["Y"], then_branch=branch, else_branch=branch)
    )
    graph.input.append(helper.make_tensor_value_info("c", TensorProto.BOOL, []))
    assert_close(load(model).run(None, BASE.feeds() | {"c": np.array(True)})[0], BASE_RESULT)


def test_a_session_without_an_arena():
    plain = options()
    plain.enable_cpu_mem_arena = False
    assert_close(BASE.run(load(BASE.model(), plain)), BASE_RESULT)


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_bits_for_any_thread_count(kind):
    for seed in range(8):
        layer, _ = draw(kind, seed)
        serial = layer.run()
        for threads in (2, 5):
            np.testing.assert_array_equal(layer.run(layer.session(threads)), serial)


def thread_times():
    """The clock ticks that each thread of this process has run."""
    tasks = Path("/proc/self/task").iterdir()
    return {
        task.name: int((task / "stat").read_text().rsplit(")")[-1].split()[11]) for task in tasks
    }


@needs_linux
@pytest.mark.parametrize("threads", [1, 2])
def test_work_runs_on_the_sessions_threads(threads):
    if threads > os.cpu_count():
        pytest.skip("needs two cores")
    rng = Draw(0)
    inputs = {"X": rng.normal(1, 64, 64, 64), "offset": rng.normal(1, 18, 64, 64)}
    layer = Layer("DeformableConv", inputs | {"W": rng.normal(64, 64, 3, 3)}, {"padding": 1})
    layer = layer.astype(np.float32)
    old = thread_times().keys()
    session = layer.session(threads)
    pool = thread_times().keys() - old
    assert len(pool) == threads - 1
    layer.run(session)
    deadline = time.monotonic() + 60
    while not all(thread_times()[thread] >= 5 for thread in pool):
        assert time.monotonic() < deadline, "the pool's thread gets no work"
        layer.run(session)
    assert thread_times().keys() - old == pool


def test_concurrent_calls_with_changing_shapes():
    memory.changing_calls(400)()


def measure(figure):
    command = [sys.executable, "-m", memory.__name__, figure]
    # glibc counts what its per-thread caches hold as in use.
    uncached = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    return float(subprocess.check_output(command, cwd=Path(__file__).parents[1], env=uncached))


@needs_linux
@needs_plain_allocator
def test_memory_stays_flat_over_ten_thousand_calls():
    assert measure("growth") < 0.1  # the smallest leak, 32 bytes a call, would be 0.32


@needs_linux
@needs_plain_allocator
def test_birefnets_largest_layer_takes_under_32_mb_of_memory():
    assert measure("birefnet") < 32
