"""Prints the table of docs/openvino.md, and the like for single layers."""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import dcnops.openvino
import numpy as np
import onnx
import openvino as ov
from catalogue import TIMED
from node_models import model_of, normal
from onnx import helper

from bench import fastest_in_turns

# Channels, the side of the map, groups and offset groups.
LAYERS = [
    *((channels, 10, 1, 1) for channels in (32, 64)),
    *((16, 160, 1, 1), (64, 20, 1, 1), (64, 80, 1, 1), (128, 40, 1, 1), (256, 20, 1, 1)),
    *((256, 64, 1, 1), (512, 16, 1, 1), (1024, 8, 1, 1), (64, 64, 1, 8), (256, 28, 32, 1)),
]
SAMPLES = [(16, 16), (1, 256), (3, 512), (8, 64), (32, 128), (256, 20)]


def layer(channels, side, groups, offset_groups):
    """A 3x3 DCNv2 between plain convolutions, so that changes of layout count too."""
    shapes = {"a": channels, "offset": 18 * offset_groups, "mask": 9 * offset_groups}
    weights = {f"to_{k}": normal(n, 16, 1, 1, scale=0.5) for k, n in shapes.items()}
    weights |= {"W": normal(channels, channels // groups, 3, 3), "B": normal(channels)}
    settings = {"pads": [1] * 4, "group": groups, "offset_group": offset_groups}
    nodes = [
        *(helper.make_node("Conv", ["x", f"to_{name}"], [name]) for name in shapes),
        helper.make_node("DeformConv", ["a", "W", "offset", "B", "mask"], ["b"], **settings),
        helper.make_node("Conv", ["b", "to_y"], ["y"]),
    ]
    weights["to_y"] = normal(16, channels, 1, 1)
    return model_of(nodes, {"x": (1, 16, side, side)}, weights), normal(1, 16, side, side)


def warp(channels, side):
    """Each pixel moves by about two."""
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, side, dtype=np.float32)] * 2), -1)
    moved = {"grid": grid + normal(1, side, side, 2, scale=4 / side)}
    x = normal(1, channels, side, side)
    return model_of(
        [helper.make_node("GridSample", ["x", "grid"], ["y"])], {"x": x.shape}, moved
    ), x


def row(title, model, image, options):
    config = {"INFERENCE_NUM_THREADS": options.threads, "INFERENCE_PRECISION_HINT": "f32"}
    core = ov.Core()
    try:
        read = core.read_model(model.SerializeToString())
    except RuntimeError:
        read = core.read_model(dcnops.convert(model, target="standard").SerializeToString())
        title += " (stock: as standard operators)"
    sides = [
        core.compile_model(read, "CPU", config),
        dcnops.openvino.compile_model(model, config),
    ]
    stock, ours = fastest_in_turns([partial(side, image) for side in sides], 5, options.seconds)
    cells = [title, f"{stock:.4g}", f"{ours:.4g} ({stock / ours:.2f}x)"]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="./dev test openvino --bench", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=10, help="for each row; 10 by default")
    parser.add_argument("--only", nargs="+", choices=[*TIMED, "layers"], default=[*TIMED, "layers"])
    options = parser.parse_args()

    print(f"OpenVINO {ov.__version__}, threads: {options.threads}\n")
    print("| | Stock, ms | `compile_model`, ms |\n|---|---:|---:|")
    for entry in filter(None, map(TIMED.get, options.only)):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The exporter's, about tracing.
            image = entry.export(path := Path(folder, "model.onnx"))["image"]
            model = onnx.load(path)
        row(entry.title, model, image, options)
    for sizes in LAYERS if "layers" in options.only else ():
        title = "{0} channels, {1}x{1}, {2} groups, {3} offset groups".format(*sizes)
        row(title, *layer(*sizes), options)
    for sizes in SAMPLES if "layers" in options.only else ():
        row("GridSample, {0} channels, {1}x{1}".format(*sizes), *warp(*sizes), options)


if __name__ == "__main__":
    main()
