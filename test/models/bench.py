"""Prints each whole model's time and peak memory, stock and converted, as a Markdown table."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import dcnops
import onnxruntime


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
    threads = parser.parse_args().threads
    # Here, because each measuring process imports this file, and must not load PyTorch.
    from catalogue import MODELS

    print(f"ONNX Runtime {onnxruntime.__version__}, threads: {threads}\n")
    print("| Model | Stock, ms | Converted, ms | Speed-up | Stock, MiB | Converted, MiB |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for entry in MODELS.values():
            if not entry.available:
                print(f"{entry.title}: skipped, for want of its file", file=sys.stderr)
                continue
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The exporter's, about tracing.
                image = entry.export(path)["image"]
            result = dcnops.bench(path, threads=threads, inputs={"image": image})
            print(row(entry.title, result), flush=True)


if __name__ == "__main__":
    main()
