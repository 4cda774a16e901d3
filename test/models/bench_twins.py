"""Prints each deformable model's time over that of its twin with plain convolutions."""

import argparse
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import dcnops
import numpy as np
import onnxruntime
from bench_torch import neck
from catalogue import MODELS
from torch import nn
from yolo_dcn import ForkDCNv2

from bench import MIN_TURNS, fastest_in_turns

PRECISIONS = ("full", "bits16", "bits8")


class Neck(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = neck()

    def forward(self, x):
        return (self.layers(x),)


def made_plain(module):
    """Without the convolutions that make offsets, and with the same weights in the others."""
    for name, child in module.named_children():
        if not isinstance(child, ForkDCNv2):
            made_plain(child)
            continue
        layer = child.conv
        window = (layer.kernel_size, layer.stride, layer.padding)
        plain = nn.Conv2d(layer.in_channels, layer.out_channels, *window)
        plain.weight, plain.bias = layer.weight, layer.bias
        setattr(module, name, plain)
    return module


def row(entry, folder, seconds):
    deformable, plain = folder / "deformable.onnx", folder / "plain.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The exporter's, about tracing.
        feeds = {"image": entry.export(deformable)["image"]}
        replace(entry, build=lambda: made_plain(entry.build())).export(plain)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(plain, options)]
    sessions += [dcnops.InferenceSession(deformable, options, precision=p) for p in PRECISIONS]
    calls = [partial(session.run, None, feeds) for session in sessions]
    twin, *times = fastest_in_turns(calls, MIN_TURNS, seconds)
    full, *narrow = (call()[-1] for call in calls[1:])
    errors = [np.linalg.norm(each - full) / np.linalg.norm(full) for each in narrow]
    cells = [f"{twin:.4g}", *(f"{ms / twin:.2f}" for ms in times), *(f"{e:.2%}" for e in errors)]
    return f"| {' | '.join([entry.title, *cells])} |"


def main():
    parser = argparse.ArgumentParser(prog="./dev test models --bench-twins", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each model; 20 by default")
    options = parser.parse_args()
    resnet = MODELS["resnet50_dcnv2"]
    title = "Neck of four 64-channel DCNv2 layers"
    narrow = replace(resnet, title=title, build=Neck, shape=(1, 64, 128, 128), outputs=("y",))
    print("| Model | Plain twin, ms | full | bits16 | bits8 | Error, bits16 | Error, bits8 |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for entry in (resnet, narrow):
            print(row(entry, Path(folder), options.seconds), flush=True)


if __name__ == "__main__":
    main()
