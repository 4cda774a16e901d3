"""Prints each whole model's time and peak memory, stock and converted, as a Markdown table."""

import argparse
import math
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import dcnops
import onnxruntime
from catalogue import TIMED
from dcnops._ort import cpu_session

TURN_SECONDS = 0.05  # Enough calls of a small model to refill the caches after the other's turn.
MIN_TURNS = 5


def open_sessions(path, threads):
    """The stock session and the converted one."""

    def session(model, *, plugin):
        options = cpu_session.session_options(plugin=plugin)
        options.intra_op_num_threads = threads
        # Otherwise its idle threads would spin through the other session's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return cpu_session.open_session(model, options)

    try:
        stock = session(path, plugin=False)
    except cpu_session.LoadError:
        stock = session(dcnops.convert(path, target="standard").SerializeToString(), plugin=False)
    return stock, session(dcnops.convert(path, target="plugin").SerializeToString(), plugin=True)


def fastest_in_turns(calls, turns, seconds):
    """Each call's least time in ms. Short turns let all of them meet the host's quiet spells."""
    for call in calls:
        call()  # The first run packs weights and grows the arena.
    best = [math.inf] * len(calls)
    done, end = 0, time.perf_counter() + seconds
    while done < turns or time.perf_counter() < end:
        for index, call in enumerate(calls):
            now = time.perf_counter()
            turn_end = now + TURN_SECONDS
            while now < turn_end:
                start = now
                call()
                now = time.perf_counter()
                best[index] = min(best[index], 1000 * (now - start))
        done += 1
    return best


def row(title, path, feeds, options):
    # A peak belongs to a whole process, so memory takes a fresh one for each side.
    apart = dcnops.bench(path, threads=options.threads, runs=1, inputs=feeds)
    calls = [partial(session.run, None, feeds) for session in open_sessions(path, options.threads)]
    length = (options.runs, 0) if options.runs else (MIN_TURNS, options.seconds)
    stock, converted = fastest_in_turns(calls, *length)
    cells = [
        title,
        f"{stock:.4g}",
        f"{converted:.4g}",
        f"{stock / converted:.2f}x",
        f"{apart.stock.peak_bytes / 2**20:.0f}",
        f"{apart.converted.peak_bytes / 2**20:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def count(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="./dev test models --bench", description=__doc__)
    parser.add_argument("--threads", type=count, default=1)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=20, help="for each model; 20 by default")
    length.add_argument("--runs", type=count, help="this many turns for each side")
    parser.add_argument("--only", nargs="+", choices=TIMED, default=[*TIMED])
    options = parser.parse_args()

    print(f"ONNX Runtime {onnxruntime.__version__}, threads: {options.threads}\n")
    print("| Model | Stock, ms | Converted, ms | Speed-up | Stock, MiB | Converted, MiB |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for entry in map(TIMED.get, options.only):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The exporter's, about tracing.
                image = entry.export(path)["image"]
            print(row(entry.title, path, {"image": image}, options), flush=True)


if __name__ == "__main__":
    main()
