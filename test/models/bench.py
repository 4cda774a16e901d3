"""Prints each whole model's time and peak memory, stock and converted, as a Markdown table."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import dcnops
import onnxruntime
from catalogue import MODELS


def row(title, result):
    stock, converted = result.stock, result.converted
    cells = [
        title,
        f"{stock.milliseconds:.4g}",
        f"{converted.milliseconds:.4g}",
        f"{stock.milliseconds / converted.milliseconds:.2f}x",
        f"{stock.peak_bytes / 2**20:.0f}",
        f"{converted.peak_bytes / 2**20:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(prog="./dev test models --bench", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, help="by default, three seconds' worth and at least 5")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=[*MODELS])
    options = parser.parse_args()

    print(f"ONNX Runtime {onnxruntime.__version__}, threads: {options.threads}\n")
    print("| Model | Stock, ms | Converted, ms | Speed-up | Stock, MiB | Converted, MiB |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for entry in map(MODELS.get, options.only):
            if not entry.available:
                print(f"{entry.title}: skipped, for want of its file", file=sys.stderr)
                continue
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The exporter's, about tracing.
                image = entry.export(path)["image"]
            result = dcnops.bench(
                path, threads=options.threads, runs=options.runs, inputs={"image": image}
            )
            print(row(entry.title, result), flush=True)


if __name__ == "__main__":
    main()
