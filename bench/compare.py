"""Times dcnops and its peers in one run, in turns. docs/performance.md gives the method."""

import argparse
import fnmatch
import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cliffs
import modules
import report
from layers import Layer, read_layers, sweep, write_layers
from peers import TURN_SECONDS, Settings, check_agreement, fastest_call, peers, versions

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "bench"
LEAST_ROUNDS = 3

Times = dict[str, float]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("layers", nargs="*", default=["*"], help="names or patterns, such as 'yolo-*'")
    add("--threads", type=int, default=1, help="with more than one, one is timed as well")
    add(
        "--isa",
        default="widest",
        choices=["widest", "scalar", "sse2", "neon", "avx2", "avx512"],
        help="of dcnops and the FMA peak; the peers and the plug-in keep their own choice",
    )
    add("--seconds", type=float, default=6, help="of turns on each layer (default: 6)")
    add("--no-peers", action="store_true", help="time dcnops alone")
    add("--sweep", action="store_true", help="look for cliffs over channels, sizes and offsets")
    add("--cliffs", type=int, metavar="N", help="time N random shapes beside stock ONNX Runtime")
    add("--modules", action="store_true", help="time whole modules, as one node and as two")
    add("--seed", type=int, default=0, help="of those shapes")
    add("--smooth", action="store_true", help="offsets like trained ones, in place of noise")
    add("--precision", action="store_true", help="also time bits16 and bits8, with their errors")
    add("--native", action="store_true", help="also time a -march=native build without dispatch")
    add("--in-ncnn", action="store_true", help="also build ncnn, and time the adapter inside it")
    add("--json", type=Path, default=BUILD / "results.json", help="where to write the results")
    add("--chart", type=Path, help="where to write a chart, as .svg or .png")
    options = parser.parse_args()
    if options.threads < 1:
        parser.error("--threads must be at least 1")
    table = list(sweep()) if options.sweep else read_layers()
    names = [layer.name for layer in table]
    for pattern in options.layers:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no layer matches '{pattern}'; there are: {' '.join(names)}")
    options.layers = [
        replace(layer, smooth=int(options.smooth))
        for layer in table
        if any(fnmatch.fnmatch(layer.name, p) for p in options.layers)
    ]
    return options


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"bench: {Path(str(command[0])).name} failed: {done.stderr.strip()}")
    return done.stdout


class GoogleBenchmark:
    """One of our programs, which keeps its tensors from turn to turn."""

    def __init__(self, program: str, table: Path, isa: str, threads: int) -> None:
        arguments = [str(table), isa, str(threads), "serve"]
        self.process = subprocess.Popen(
            [BUILD / "bench" / program, *arguments, f"--benchmark_min_time={TURN_SECONDS}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            bufsize=1,
        )

    def run(self, name: str) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(f"^{name}/", file=self.process.stdin)
        text = ""
        while not text.endswith("\n}\n"):
            line = self.process.stdout.readline()
            if not line:
                sys.exit(f"bench: {text.strip()}")
            text += line
        found = json.loads(text[text.index("{") :])
        (result,) = found["benchmarks"]
        if "error_message" in result:
            sys.exit(f"bench: {name}: {result['error_message']}")
        return result | {"isa": found["context"]["isa"]}

    def turn(self, name: str) -> Callable[[], float]:
        return lambda: self.run(name)["best"]


class Bench:
    def __init__(self, options: argparse.Namespace, settings: Settings) -> None:
        self.options = options
        table = settings.scratch / "layers.tsv"
        write_layers(options.layers, table)
        self.settings = settings
        self.in_ncnn = options.in_ncnn and output_of(ROOT / "test/ncnn/build-bench").strip()
        start = partial(GoogleBenchmark, table=table, isa=options.isa)
        if options.native:
            output_of("cmake", "--build", BUILD, "--target", "dcnops_bench_native")
            self.native = start("dcnops_bench_native", threads=options.threads)
        self.ours = start("dcnops_bench", threads=options.threads)
        self.alone = start("dcnops_bench", threads=1) if options.threads > 1 else None
        copy = self.ours.run("machine/copy")
        self.machine: dict[str, Any] = {"isa": copy["isa"], "bytes": copy["bytes"]}

    def turns(self, layer: Layer) -> list[tuple[str, Callable[[], float]]]:
        """Each contender's name, and the function that gives it a turn and returns its time."""
        variants = ["float", "denormal"] if self.options.sweep else ["float", "half"]
        if layer.op in ("conv", "sample") and not self.options.sweep:
            variants.append("nhwc")
        if layer.op == "conv" and self.options.precision:
            variants += report.PRECISIONS
        turns = [(variant, self.ours.turn(f"{layer.name}/{variant}")) for variant in variants]
        if self.options.native:
            turns.append(("native", self.native.turn(f"{layer.name}/float")))
        if self.alone:
            turns.append(("one_thread", self.alone.turn(f"{layer.name}/float")))
        if not self.options.no_peers and not self.options.sweep:
            contenders = list(peers(layer, self.settings))
            check_agreement(layer, contenders)
            turns += [(name, partial(fastest_call, run)) for name, run in contenders]
        return turns

    def turn_inside_ncnn(self, layer: Layer) -> Times:
        if not self.in_ncnn or layer.op != "conv" or layer.groups * layer.offset_groups > 1:
            return {}
        shape = (layer.c, layer.oc, layer.h, layer.w, layer.k, layer.stride)
        ours, builtin, _ = output_of(self.in_ncnn, *shape, self.options.threads, 300).split()
        return {"ncnn_adapter": float(ours) / 1e3, "ncnn_builtin": float(builtin) / 1e3}

    def measure(self, layer: Layer) -> Times:
        turns = self.turns(layer)
        best = {name: math.inf for name, _ in turns} | self.turn_inside_ncnn(layer)
        end = math.inf
        for rounds in itertools.count():
            if rounds == 1:  # the first round also makes our tensors
                end = time.perf_counter() + self.options.seconds
            if rounds >= LEAST_ROUNDS and time.perf_counter() > end:
                break
            for name, turn in turns:
                # A contender that is far behind would use up the others' time.
                if rounds < 2 or best[name] < max(0.25, 3 * best["float"]):
                    best[name] = min(best[name], turn())
            self.raise_peak("flops", self.ours)
            if self.alone:
                self.raise_peak("one_thread_flops", self.alone)
        return best

    def products(self, layer: Layer) -> dict[str, tuple[str, float]]:
        """The product that each precision chose, and its error."""
        runs = {name: self.ours.run(f"{layer.name}/{name}") for name in report.PRECISIONS}
        return {name: (run["label"], run["error"]) for name, run in runs.items()}

    def raise_peak(self, key: str, program: GoogleBenchmark) -> None:
        self.machine[key] = max(self.machine.get(key, 0), program.run("machine/peak")["flops"])


def main() -> None:
    options = parse_options()
    results, products = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        plugin = next(BUILD.glob("adapters/onnxruntime/*dcnops_onnxruntime.*"))
        settings = Settings(options.threads, plugin, Path(scratch))
        if options.cliffs:
            print(cliffs.search(options.cliffs, options.seed, settings))
            return
        if options.modules:
            precisions = ["full", *(report.PRECISIONS if options.precision else [])]
            print(modules.table(options.layers, precisions, options.seconds, settings))
            return
        bench = Bench(options, settings)
        for layer in options.layers:
            print(f"timing {layer.name}", file=sys.stderr)
            results[layer] = bench.measure(layer)
            if options.precision and layer.op == "conv":
                products[layer] = bench.products(layer)
    machine = bench.machine | {"threads": options.threads, "cpu": report.cpu_name()}
    print(report.sweep_table(results) if options.sweep else report.table(results, machine))
    print(report.summary(results, machine))
    if products:
        print(report.precision_table(results, products))
    seconds = {layer.name: times for layer, times in results.items()}
    document = {"machine": machine, "versions": versions(), "seconds": seconds}
    options.json.write_text(json.dumps(document, indent=1))
    if options.chart:
        report.chart(results, machine, options.chart)


if __name__ == "__main__":
    main()
