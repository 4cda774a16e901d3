"""Sets up each peer on a layer, at its best, in float32."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# ruff: noqa: E402
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # report no usage

import ncnn
import numpy as np
import onnxruntime as ort
import openvino as ov
import torch
from forms import Form
from graphs import conv_model, export, plugin_model
from layers import Layer, make_inputs
from openvino import opset8
from torchvision.ops import deform_conv2d

TURN_SECONDS = 0.02

Inputs = dict[str, torch.Tensor]
Run = Callable[[], Any]


@dataclass(frozen=True)
class Settings:
    threads: int
    plugin: Path
    scratch: Path


def onnxruntime(model: bytes, inputs: Inputs, settings: Settings) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.register_custom_ops_library(str(settings.plugin))
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {given.name: inputs[given.name].numpy() for given in session.get_inputs()}
    output = torch.tensor(session.run(None, feed)[0]).numpy()  # PyTorch aligns its memory
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(output))
    return lambda: session.run_with_iobinding(binding) or output


def openvino(model: Any, inputs: Inputs, settings: Settings) -> Run:
    core = ov.Core()
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": settings.threads}
    compiled = core.compile_model(
        core.read_model(model) if isinstance(model, bytes) else model,
        "CPU",
        config | {"PERFORMANCE_HINT": "LATENCY", "ENABLE_HYPER_THREADING": True},
    )
    request = compiled.create_infer_request()
    for port in compiled.inputs:
        (name,) = port.names & inputs.keys()
        request.set_tensor(port, ov.Tensor(inputs[name].numpy(), shared_memory=True))
    return lambda: request.infer(share_outputs=True)[0]


def openvino_conv(layer: Layer, inputs: Inputs) -> Any:
    """Its ONNX importer would give another border, so the graph is built directly."""
    x, offset, mask = (
        opset8.parameter(list(inputs[name].shape), np.float32, name=name)
        for name in ("x", "offset", "mask")
    )
    pads = [layer.k // 2] * 2
    y = opset8.deformable_convolution(
        *(x, offset, opset8.constant(inputs["weight"].numpy())),
        *([layer.stride] * 2, pads, pads, [1, 1], mask),
        group=layer.groups,
        deformable_group=layer.offset_groups,
        bilinear_interpolation_pad=True,
    )
    bias = opset8.constant(inputs["bias"].numpy().reshape(1, -1, 1, 1))
    return ov.Model(opset8.add(y, bias), [x, offset, mask])


def ncnn_layer(layer: Layer, inputs: Inputs, settings: Settings, sgemm: bool) -> Run:
    names = [name for name in ("x", "offset", "mask", "grid") if name in inputs]
    weights = b""
    if layer.op == "conv":
        weights = bytes(4) + inputs["weight"].numpy().tobytes() + inputs["bias"].numpy().tobytes()
        kind = "DeformableConv2D"
        params = f"0={layer.oc} 1={layer.k} 3={layer.stride} 4={layer.k // 2} 5=1 "
        params += f"6={inputs['weight'].numel()}"
    else:
        kind, params = ("Swish", "") if layer.op == "swish" else ("GridSample", "0=1 1=1 2=0")
    lines = [f"Input {name} 0 1 {name}" for name in names]
    lines.append(f"{kind} y {len(names)} 1 {' '.join(names)} y {params}")
    param, binary = settings.scratch / "layer.param", settings.scratch / "layer.bin"
    param.write_text(f"7767517\n{len(lines)} {len(lines)}\n" + "\n".join(lines) + "\n")
    binary.write_bytes(weights)

    net = ncnn.Net()
    net.opt.num_threads = settings.threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    net.opt.use_sgemm_convolution = sgemm
    if net.load_param(str(param)) or net.load_model(str(binary)):
        raise RuntimeError(f"ncnn did not load {layer.name}")
    mats = {name: ncnn.Mat(inputs[name][0].numpy()).clone() for name in names}

    def run() -> Any:
        output = ncnn.Mat()
        with net.create_extractor() as extractor:
            for name, mat in mats.items():
                extractor.input(name, mat)
            extractor.extract("y", output)
        return output

    return run


def peers(layer: Layer, settings: Settings) -> Iterator[tuple[str, Run]]:
    """A name may come more than once, with different settings; its fastest counts."""
    torch.set_num_threads(settings.threads)
    torch.set_grad_enabled(False)
    inputs = make_inputs(layer)
    yield "plugin", onnxruntime(plugin_model(layer, inputs), inputs, settings)
    if layer.op == "conv":
        x, weight, offset, bias, mask = inputs.values()
        window = (layer.stride, layer.k // 2, 1)
        yield "onnxruntime", onnxruntime(conv_model(layer, inputs, "DeformConv"), inputs, settings)
        yield "openvino", openvino(openvino_conv(layer, inputs), inputs, settings)
        yield "pytorch", lambda: deform_conv2d(x, offset, weight, bias, *window, mask)
        yield "plain", onnxruntime(conv_model(layer, inputs, "Conv"), inputs, settings)
    else:
        for points_first in (False,) if layer.op in ("sample", "swish") else (False, True):
            form = Form(layer, points_first)
            model = export(form, inputs)
            yield "onnxruntime", onnxruntime(model, inputs, settings)
            yield "openvino", openvino(model, inputs, settings)
            yield "pytorch", lambda form=form: form(*inputs.values())  # type: ignore[misc]
    if layer.op in ("conv", "sample", "swish") and layer.groups == layer.offset_groups == 1:
        for sgemm in (True, False) if layer.op == "conv" else (True,):
            yield "ncnn", ncnn_layer(layer, inputs, settings, sgemm)


def versions() -> dict[str, str]:
    modules = {"onnxruntime": ort, "openvino": ov, "ncnn": ncnn, "pytorch": torch}
    return {name: module.__version__.split("-")[0] for name, module in modules.items()}


def check_agreement(layer: Layer, contenders: list[tuple[str, Run]]) -> None:
    """Compares each with the first, which is the plug-in."""
    expected = None
    for name, run in contenders:
        output = run()  # also warms it up
        if name == "plain":
            continue
        values = np.array(output.numpy() if hasattr(output, "numpy") else output).ravel()
        expected = values if expected is None else expected
        error = np.abs(values - expected).max() / max(np.abs(expected).max(), 1e-9)
        if not error < 1e-3:
            sys.exit(f"bench: {name} and {contenders[0][0]} differ by {error:.1e} on {layer.name}")


def fastest_call(run: Run) -> float:
    best, end = math.inf, time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        run()
        best = min(best, time.perf_counter() - start)
    return best
