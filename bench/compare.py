"""Times dcnops and its peers in one run, in turns. docs/performance.md gives the method."""

import argparse
import fnmatch
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import report
from layers import Layer, read_layers, sweep, write_layers
from peers import Run, Settings, peers, versions

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "bench"
TURN_SECONDS = 0.1

Times = dict[str, float]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("layers", nargs="*", default=["*"], help="names or patterns, such as 'yolo-*'")
    add("--threads", type=int, default=1)
    add(
        "--isa",
        default="widest",
        choices=["widest", "scalar", "sse2", "neon", "avx2", "avx512"],
        help="of dcnops and the FMA peak; the peers and the plug-in keep their own choice",
    )
    add("--rounds", type=int, default=3, help="turns for each contender (default: 3)")
    add("--no-peers", action="store_true", help="time dcnops alone")
    add("--sweep", action="store_true", help="look for cliffs over channels, sizes and offsets")
    add("--native", action="store_true", help="also time a -march=native build without dispatch")
    add("--in-ncnn", action="store_true", help="also build ncnn, and time the adapter inside it")
    add("--json", type=Path, default=BUILD / "results.json", help="where to write the results")
    add("--chart", type=Path, help="where to write a chart, as .svg or .png")
    options = parser.parse_args()
    if options.threads < 1 or options.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")
    table = list(sweep()) if options.sweep else read_layers()
    names = [layer.name for layer in table]
    for pattern in options.layers:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no layer matches '{pattern}'; there are: {' '.join(names)}")
    options.layers = [
        layer for layer in table if any(fnmatch.fnmatch(layer.name, p) for p in options.layers)
    ]
    return options


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"bench: {Path(str(command[0])).name} failed: {done.stderr.strip()}")
    return done.stdout


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.table = scratch / "layers.tsv"
        write_layers(options.layers, self.table)
        plugin = next(BUILD.glob("adapters/onnxruntime/*dcnops_onnxruntime.*"))
        self.settings = Settings(options.threads, plugin, scratch)
        self.machine: dict[str, Any] = {"flops": 0.0, "bytes": 0.0}
        if options.native:
            output_of("cmake", "--build", BUILD, "--target", "dcnops_bench_native")
        self.in_ncnn = options.in_ncnn and output_of(ROOT / "test/ncnn/build-bench").strip()

    def google_benchmark(self, pattern: str, program: str = "dcnops_bench") -> Times:
        """Gives the seconds of each variant, and keeps the machine's best figures."""
        found = json.loads(
            output_of(
                *(BUILD / "bench" / program, self.table, self.options.isa, self.options.threads),
                f"--benchmark_filter=^({pattern})/",
                f"--benchmark_min_time={TURN_SECONDS}",
                "--benchmark_format=json",
            )
        )
        self.machine["isa"] = found["context"]["isa"]
        times = {}
        for result in found["benchmarks"]:
            if "error_message" in result:
                sys.exit(f"bench: {result['name']}: {result['error_message']}")
            times[result["name"].split("/")[1]] = result["best"]
            for rate in ("flops", "bytes"):
                self.machine[rate] = max(self.machine[rate], result.get(rate, 0))
        return times

    def turn_of_dcnops(self, layer: Layer) -> Times:
        variants = "(float|denormal)" if self.options.sweep else "(float|half|nhwc)"
        times = self.google_benchmark(f"machine/peak|{layer.name}/{variants}")
        del times["peak"]
        if self.options.native:
            native = self.google_benchmark(f"{layer.name}/float", "dcnops_bench_native")
            times["native"] = native["float"]
        return times

    def turn_inside_ncnn(self, layer: Layer) -> Times:
        if not self.in_ncnn or layer.op != "conv" or layer.groups * layer.offset_groups > 1:
            return {}
        shape = (layer.c, layer.oc, layer.h, layer.w, layer.k, layer.stride)
        ours, builtin, _ = output_of(self.in_ncnn, *shape, self.options.threads, 300).split()
        return {"ncnn_adapter": float(ours) / 1e3, "ncnn_builtin": float(builtin) / 1e3}

    def measure(self, layer: Layer) -> Times:
        alone = self.options.no_peers or self.options.sweep
        contenders = [] if alone else list(peers(layer, self.settings))
        check_agreement(layer, contenders)
        best = self.turn_inside_ncnn(layer)
        for _ in range(self.options.rounds):
            ours = self.turn_of_dcnops(layer)
            for name, seconds in [*ours.items(), *((n, fastest_call(r)) for n, r in contenders)]:
                best[name] = min(best.get(name, math.inf), seconds)
        return best


def check_agreement(layer: Layer, contenders: list[tuple[str, Run]]) -> None:
    """Compares each with the first, which is the plug-in wherever that has the operator."""
    expected = None
    for name, run in contenders:
        output = run()  # also warms it up
        if name == "plain":
            continue
        values = np.array(output.numpy() if hasattr(output, "numpy") else output).ravel()
        expected = values if expected is None else expected
        error = np.abs(values - expected).max() / np.abs(expected).max()
        if not error < 1e-3:
            sys.exit(f"bench: {name} and {contenders[0][0]} differ by {error:.1e} on {layer.name}")


def fastest_call(run: Run) -> float:
    best, end = math.inf, time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        run()
        best = min(best, time.perf_counter() - start)
    return best


def main() -> None:
    options = parse_options()
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        bench.google_benchmark("machine")
        for layer in options.layers:
            print(f"timing {layer.name}", file=sys.stderr)
            results[layer] = bench.measure(layer)
    machine = bench.machine | {"threads": options.threads, "cpu": report.cpu_name()}
    print(report.sweep_table(results) if options.sweep else report.table(results, machine))
    print(report.summary(results, machine))
    seconds = {layer.name: times for layer, times in results.items()}
    document = {"machine": machine, "versions": versions(), "seconds": seconds}
    options.json.write_text(json.dumps(document, indent=1))
    if options.chart:
        report.chart(results, machine, options.chart)


if __name__ == "__main__":
    main()
