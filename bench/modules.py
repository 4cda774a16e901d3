"""Times whole DCNv2 modules in ONNX Runtime: as one node, and as a Conv before ours."""

import math
import time
from typing import Any

import report
import torch
from graphs import DOMAIN, model_of
from layers import Layer, make_inputs
from onnx import helper
from peers import Settings, check_agreement, fastest_call, onnxruntime

LEAST_ROUNDS = 3


def models(layer: Layer, inputs: dict[str, torch.Tensor], precision: str) -> dict[str, bytes]:
    window: dict[str, Any] = {"strides": [layer.stride] * 2, "pads": [layer.k // 2] * 4}
    ours: dict[str, Any] = {
        "domain": DOMAIN,
        "group": layer.groups,
        "precision": precision,
        **window,
    }
    offsets, weights = ["x", "offset_weight", "offset_bias"], ["weight", "bias"]
    graphs = {
        "module": [helper.make_node("DCNv2Module", [*offsets, *weights], ["y"], **ours)],
        "layers": [
            helper.make_node("Conv", offsets, ["made"], **window),
            helper.make_node("DCNv2Packed", ["x", "made", *weights], ["y"], mask_logits=1, **ours),
        ],
        "plain": [helper.make_node("Conv", ["x", *weights], ["y"], group=layer.groups, **window)],
    }
    return {name: model_of(nodes, inputs) for name, nodes in graphs.items()}


def measure(layer: Layer, precision: str, seconds: float, settings: Settings) -> dict[str, float]:
    given = make_inputs(layer)
    shape = (3 * layer.offset_groups * layer.k**2, layer.c, layer.k, layer.k)
    deviation = layer.spread / given["x"].std() / math.sqrt(math.prod(shape[1:]))
    inputs = {name: given[name] for name in ("x", "weight", "bias")} | {
        "offset_weight": torch.randn(shape) * deviation,
        "offset_bias": torch.zeros(shape[0]),
    }
    contenders = [
        (name, onnxruntime(model, inputs, settings))
        for name, model in models(layer, inputs, precision).items()
    ]
    if precision == "full":
        check_agreement(layer, contenders)
    best = {name: math.inf for name, _ in contenders}
    rounds, end = 0, time.perf_counter() + seconds
    while rounds < LEAST_ROUNDS or time.perf_counter() < end:
        for name, run in contenders:
            best[name] = min(best[name], fastest_call(run))
        rounds += 1
    return best


def table(layers: list[Layer], precisions: list[str], seconds: float, settings: Settings) -> str:
    rows = [["module (ms)", "precision", "one node", "two nodes", "speed-up", "plain Convs"]]
    for layer in layers:
        for precision in precisions if layer.op == "conv" else []:
            module, two, plain = measure(layer, precision, seconds, settings).values()
            times = map(report.milliseconds, (module, two))
            rows.append(
                [layer.name, precision, *times, f"{two / module:.2f}x", f"{module / plain:.2f}"]
            )
    return report.markdown(rows)
