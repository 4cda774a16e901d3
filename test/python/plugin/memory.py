"""Measures memory in a process of its own, in MB: python -m plugin.memory FIGURE."""

import ctypes
import gc
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

from .draws import Draw
from .layers import ERRORS, Layer, load, ones, options


def resident(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def birefnet(stock=False):
    """The peak above the layer's tensors, from before the load to the end of a call."""
    rng = np.random.default_rng(0)
    shapes = {"X": (1, 64, 256, 256), "offset": (1, 98, 256, 256), "mask": (1, 49, 256, 256)}
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs["offset"] *= 2
    layer = Layer("DCNv2", inputs | {"W": ones(256, 64, 7, 7)}, {"pads": [3] * 4})
    if stock:
        order = {name: layer.inputs.get(name) for name in ("X", "W", "offset", "B", "mask")}
        layer = layer.but(op_type="DeformConv", domain="", inputs=order)
    model, output = layer.model(opset=19), ones(1, 256, 256, 256)
    load(Layer("Relu", {"X": ones(1)}, domain="").model())  # ONNX Runtime's own start-up

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    session = load(model, options(threads=2))
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("Y", onnxruntime.OrtValue.ortvalue_from_numpy(output))
    session.run_with_iobinding(binding)
    assert output[0, 0].std() > 1
    return resident("VmHWM") - before - layer.inputs["W"].nbytes / 1e6


def changing_calls(calls, arena=True):
    """Returns a function that makes that many calls on shared sessions, from four threads."""
    rng = Draw(0)
    weights = rng.normal(8, 8, 3, 3)

    def layers(n, h, w):
        x, offset = rng.normal(n, 8, h, w), rng.normal(n, 27, h, w)
        packed = Layer("DCNv2Packed", {"X": x, "offset": offset, "W": weights}, {"padding": 1})
        v4 = Layer("DCNv4", {"X": x, "offset": offset}, {"kernel": 3, "pad": 1, "layout": "nchw"})
        return [layer.astype(np.float32) for layer in (packed, packed.but(constants=()), v4)]

    shared = options(threads=2)
    shared.enable_cpu_mem_arena = arena
    sessions = [load(layer.dynamic().model(), shared) for layer in layers(1, 1, 1)]
    jobs = []
    for _ in range(60):
        sized = layers(rng.randint(1, 2), rng.randint(1, 24), rng.randint(1, 24))
        for session, layer in zip(sessions, sized, strict=True):
            jobs.append((session, layer, layer.run(session)))

    def call(index):
        session, layer, expected = jobs[index * 7 % len(jobs)]
        assert np.array_equal(layer.run(session), expected)
        if index % 20 == 0:
            try:
                layer.with_inputs(offset=ones(1, 1, 1, 1)).run(session)
            except ERRORS:
                return
            raise AssertionError("a wrong shape was accepted")

    pool = ThreadPoolExecutor(4)
    return lambda: list(pool.map(lambda first: [*map(call, range(first, calls, 4))], range(4)))


def allocated():
    """What glibc's allocator has handed out and not got back."""
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    fields = [("counts", ctypes.c_size_t * 10)]
    mallinfo2.restype = type("Info", (ctypes.Structure,), {"_fields_": fields})
    _, _, _, _, mapped, _, _, in_heaps, _, _ = mallinfo2().counts
    return (mapped + in_heaps) / 1e6


def growth():
    """Over 10,000 calls. There is no arena, in which a leak could hide."""
    run = changing_calls(1000, arena=False)
    levels = []
    for _ in range(13):
        run()
        levels.append(allocated())
    return min(levels[10:]) - min(levels[:3])  # the host's own use rises and falls


if __name__ == "__main__":
    figures = {"birefnet": birefnet, "birefnet-stock": lambda: birefnet(True), "growth": growth}
    print(f"{figures[sys.argv[1]]():.3f}")
