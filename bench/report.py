"""The results as Markdown tables and as a chart."""

import platform
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from layers import Layer
from matplotlib.figure import Figure

Results = dict[Layer, dict[str, float]]

PEERS = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "ncnn": "ncnn",
    "pytorch": "PyTorch",
}
PRECISIONS = ["bits16", "bits8"]
COLUMNS = {
    **PEERS,
    "plain": "plain Conv",
    "half": "half",
    "nhwc": "NHWC",
    "plugin": "in ONNX Runtime",
    "native": "native build",
    "one_thread": "one thread",
    "ncnn_adapter": "in ncnn",
    "ncnn_builtin": "built-in of that ncnn",
}


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def markdown(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "".join(
        f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])} |\n"
        for name, *cells in [rows[0], rule, *rows[1:]]
    )


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return "n/a"
    return f"{1e3 * seconds:.0f}" if seconds >= 0.1 else f"{1e3 * seconds:#.3g}"


def speedup(times: dict[str, float]) -> float | None:
    """Over the fastest peer."""
    theirs = [times[name] for name in PEERS if name in times]
    return min(theirs) / times["float"] if theirs else None


def table(results: Results, machine: dict[str, Any]) -> str:
    columns = [name for name in COLUMNS if any(name in times for times in results.values())]
    rows = [["layer (ms)", "dcnops", "of peak", "speed-up", *(COLUMNS[name] for name in columns)]]
    for layer, times in results.items():
        share, ahead = 2 * layer.products / times["float"] / machine["flops"], speedup(times)
        rows.append(
            [
                layer.name,
                milliseconds(times["float"]),
                f"{share:.0%}" if layer.is_dense_conv else "",
                f"{ahead:.2f}x" if ahead else "",
                *(milliseconds(times.get(name)) for name in columns),
            ]
        )
    return markdown(rows)


def sweep_table(results: Results) -> str:
    rows = [["layer", "ms", "ps per product", "ms on denormals"]]
    for layer, times in results.items():
        cost = f"{1e12 * times['float'] / layer.products:.0f}"
        rows.append(
            [layer.name, milliseconds(times["float"]), cost, milliseconds(times["denormal"])]
        )
    return markdown(rows)


def precision_table(results: Results, products: dict[Layer, dict[str, tuple[str, float]]]) -> str:
    """Errors are the RMS of the difference from `full`, over the RMS of its output."""
    rows = [["layer", "full, ms"]]
    for name in PRECISIONS:
        rows[0] += [name, "speed-up", "error"]
    gains: dict[str, list[float]] = {name: [] for name in PRECISIONS}
    for layer, chosen in products.items():
        times = results[layer]
        rows.append([layer.name, milliseconds(times["float"])])
        for name, (product, error) in chosen.items():
            gains[name].append(times["float"] / times[name])
            rows[-1] += [product, f"{gains[name][-1]:.2f}x", f"{error:.3%}"]
    means = ", ".join(f"{name} {geometric_mean(each):.2f}x" for name, each in gains.items())
    return f"\n{markdown(rows)}\nGeometric means: {means}."


def summary(results: Results, machine: dict[str, Any]) -> str:
    text = (
        f"{machine['cpu']}, {machine['isa']}, {machine['threads']} thread(s): "
        f"FMA peak {machine['flops'] / 1e9:.1f} GFLOP/s, copy {machine['bytes'] / 1e9:.1f} GB/s."
    )
    if "one_thread_flops" in machine:
        text += f" The peak is {machine['flops'] / machine['one_thread_flops']:.2f}x one thread's."
    convs = [times for layer, times in results.items() if layer.op == "conv" and "plugin" in times]
    if convs:
        direct = geometric_mean(speedup(times) or 1 for times in convs)
        inside = geometric_mean(times["onnxruntime"] / times["plugin"] for times in convs)
        text += (
            f"\nGeometric means over the conv layers: {direct:.2f}x the fastest peer; "
            f"inside ONNX Runtime, {inside:.2f}x its DeformConv."
        )
    return text


def chart(results: Results, machine: dict[str, Any], path: Path) -> None:
    """One row per layer, with each peer's time as a multiple of ours."""
    figure = Figure(figsize=(8, 1.4 + 0.22 * len(results)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", label="dcnops")
    for (name, label), marker in zip(
        [*PEERS.items(), ("plain", "plain Conv")], "osD^|", strict=True
    ):
        ratios = [times.get(name, float("nan")) / times["float"] for times in results.values()]
        colour = "grey" if name == "plain" else None
        axes.plot(ratios, range(len(results)), marker, color=colour, label=label, markersize=5)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50], [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(results)), [layer.name for layer in results])
    axes.set_ylim(len(results), -1)
    axes.grid(alpha=0.3)
    axes.set_xlabel(
        f"time relative to dcnops ({machine['cpu']}, {machine['isa']}, "
        f"{machine['threads']} thread(s), float32)"
    )
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize="small")
    figure.savefig(path, dpi=110)
