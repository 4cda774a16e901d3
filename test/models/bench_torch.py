"""Prints PyTorch's time in eager mode, without dcnops and with it, as Markdown tables."""

import argparse
import copy
import statistics
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import dcnops.torch
import networks
import torch
import torchvision
from torch import nn
from yolo_dcn import ForkDCNv2, imitate_training

from bench import fastest_in_turns

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from layers import make_inputs, read_layers


def neck():
    """Four DCNv2 layers of 64 channels with batch norms, as in CenterNet's upsampling path."""
    layers = (ForkDCNv2(nn.Conv2d(64, 64, 3, padding=1)) for _ in range(4))
    return nn.Sequential(*(nn.Sequential(each, nn.BatchNorm2d(64), nn.ReLU()) for each in layers))


MODELS = {
    "resnet50": ("ResNet-50, DCNv2, 320x512", networks.ResNet50, (1, 3, 320, 512)),
    "neck": ("Only a neck: four 64-channel DCNv2 layers, 128x128", neck, (1, 64, 128, 128)),
    "yolo11n": ("YOLO11n, DCNv2, 640x640", networks.yolo_dcn_v2, (1, 3, 640, 640)),
    "deformable_detr": (
        "transformers' Deformable DETR, 640x640",
        networks.DeformableDetr,
        (1, 3, 640, 640),
    ),
}
LAYERS = {layer.name: layer for layer in read_layers() if layer.op == "conv"}


def on_threads(count, call):
    torch.set_num_threads(count)
    call()


def extra_mebibytes(call):
    """The peak beyond the result: PyTorch's allocations, and NumPy's, which hold our workspace."""
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        call()
        workspace = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    changes = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    held = peak = 0
    for change in sorted(changes, key=lambda event: event.start_ns()):
        held += change.nbytes()
        peak = max(peak, held)
    return (peak + workspace) / 2**20


def time_both(stock, ours, options):
    """The times of the stock call and of ours on one thread, and of ours on two."""
    calls = [partial(on_threads, *each) for each in ((1, stock), (1, ours), (2, ours))]
    return fastest_in_turns(calls, options.turns, options.seconds)


def print_row(title, times, *more):
    stock, one, two = times
    cells = [title, f"{stock:.4g}", f"{one:.4g}", f"{stock / one:.2f}x", f"{one / two:.2f}x", *more]
    print(f"| {' | '.join(cells)} |", flush=True)


def print_layers(layers, options):
    print("| Layer | torchvision, ms | dcnops, ms | Speed-up | Two threads | MiB | MiB, dcnops |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    rows = []
    for layer in layers:
        tensors = make_inputs(layer)
        window = {"stride": layer.stride, "padding": layer.k // 2}
        arguments = {"input": tensors.pop("x"), **tensors, **window}
        stock = partial(torchvision.ops.deform_conv2d, **arguments)
        ours = partial(dcnops.torch.deform_conv2d, **arguments, precision=options.precision)
        rows.append(time_both(stock, ours, options))
        torch.set_num_threads(1)
        result = ours().nbytes / 2**20
        memory = [f"{extra_mebibytes(call) - result:.1f}" for call in (stock, ours)]
        print_row(layer.name, rows[-1], *memory)
    print_row("Geometric mean", [*map(statistics.geometric_mean, zip(*rows, strict=True))], "", "")
    print()


def print_models(models, options):
    print("| Model | Stock, ms | Swapped, ms | Speed-up | Two threads |")
    print("|---|---:|---:|---:|---:|")
    for title, build, shape in models:
        torch.manual_seed(0)
        model, image = build(), torch.rand(shape)
        imitate_training(model, image)
        swapped = dcnops.torch.swap(copy.deepcopy(model), precision=options.precision)
        print_row(title, time_both(partial(model, image), partial(swapped, image), options))


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(prog="./dev test models --bench-torch", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*LAYERS, *MODELS], default=[*LAYERS, *MODELS])
    parser.add_argument(
        "--turns", type=int, default=3, help="the least for each side; 3 by default"
    )
    parser.add_argument(
        "--seconds", type=float, default=2, help="the least for each row; 2 by default"
    )
    parser.add_argument("--precision", choices=["full", "bits16", "bits8"], default="full")
    options = parser.parse_args()

    print(f"PyTorch {torch.__version__}, torchvision {torchvision.__version__}\n")
    if layers := [LAYERS[name] for name in options.only if name in LAYERS]:
        print_layers(layers, options)
    if models := [MODELS[name] for name in options.only if name in MODELS]:
        print_models(models, options)


if __name__ == "__main__":
    main()
