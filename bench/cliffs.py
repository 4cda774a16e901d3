"""Looks for legal shapes on which the plug-in is slow, beside stock ONNX Runtime."""

import itertools
import math
from statistics import geometric_mean

import report
from graphs import plugin_model, stock_model
from layers import Layer, make_inputs, random_layers
from peers import Settings, check_agreement, fastest_call, onnxruntime

ROUNDS = 3
SHOWN = 15
SIZEABLE_SECONDS = 50e-6  # below this, the cost of calling a plug-in shows


def measure(layer: Layer, settings: Settings) -> list[float]:
    """The seconds of the plug-in, and of the stock operator."""
    inputs = make_inputs(layer)
    models = {"plugin": plugin_model(layer, inputs), "onnxruntime": stock_model(layer, inputs)}
    contenders = [(name, onnxruntime(model, inputs, settings)) for name, model in models.items()]
    check_agreement(layer, contenders)
    best = [math.inf, math.inf]
    for _ in range(ROUNDS):
        best = [
            min(time, fastest_call(run)) for time, (_, run) in zip(best, contenders, strict=True)
        ]
    return best


def search(count: int, seed: int, settings: Settings) -> str:
    times = {
        layer.name: measure(layer, settings)
        for layer in itertools.islice(random_layers(seed), count)
    }
    ratios = {name: stock / ours for name, (ours, stock) in times.items()}
    rows = [
        [name, *map(report.milliseconds, times[name]), f"{ratios[name]:.2f}x"]
        for name in sorted(ratios, key=ratios.__getitem__)[:SHOWN]
    ]
    slower = sum(ratio < 1 for ratio in ratios.values())
    sizeable = [ratio for name, ratio in ratios.items() if times[name][1] >= SIZEABLE_SECONDS]
    return (
        report.markdown([["the slowest (ms)", "dcnops", "stock", "speed-up"], *rows])
        + f"{slower} of {len(ratios)} shapes are slower than stock; "
        + f"the geometric mean is {geometric_mean(ratios.values()):.2f}x. "
        + f"Of the {len(sizeable)} that take stock {SIZEABLE_SECONDS * 1e6:.0f} µs or more, "
        + f"{sum(ratio < 1 for ratio in sizeable)} are slower, "
        + f"and the worst is {min(sizeable, default=math.nan):.2f}x."
    )
