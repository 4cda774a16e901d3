"""Runs seeded graphs beside stock ONNX Runtime. In test/python:

python -m promise 0 10000             the seeds from 0 to 9999
python -m promise 123 --save FOLDER   one seed, with its warnings, its model and its inputs

--family and --mutation draw only such graphs. A replay needs them again.
"""

import argparse
import gc
import os
import resource
import signal
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import dcnops
import numpy as np
import onnx
import onnxruntime

from .generator import FAMILIES, Case, Outcome
from .mutations import MUTATIONS

CPU_SECONDS, MEMORY = 60, 4 << 30


def _prepare():
    onnxruntime.set_default_logger_severity(4)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    dcnops.InferenceSession  # noqa: B018
    gc.freeze()  # each session collects garbage, and need not walk the modules


def _check(seed, only, folder):
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    case = Case(seed, *only)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(case.subject.for_us(), folder / f"{seed}.onnx")
        for at, (trial, _) in enumerate(case.answers):
            np.savez(folder / f"{seed} {at} {trial.name}.npz", **trial.feeds)
    return case.check()


def _title(seed, only):
    """Runs stock alone."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    return Case(seed, *only).title


def _worker():
    return ProcessPoolExecutor(1, get_context("fork"), _prepare)


def _after_crash(seed, only):
    with _worker() as worker:
        try:
            title = worker.submit(_title, seed, only).result()
        except BrokenProcessPool:
            return Outcome(f"seed {seed}", Counter(["not run by stock"]), remarks=["stock crashes"])
    return Outcome(title, Counter(["graphs"]), {"crashes": f"or takes {CPU_SECONDS} s"})


def outcomes(seeds, only, folder):
    """One process does the work, and another takes over if it dies."""
    worker = _worker()
    for seed in seeds:
        try:
            yield worker.submit(_check, seed, only, folder).result()
        except BrokenProcessPool:
            worker.shutdown()
            yield _after_crash(seed, only)
            worker = _worker()
        except Exception as error:  # one seed must not end a long run
            yield Outcome(f"seed {seed}", faults={"the generator fails": f"{error!r:.400}"})
    worker.shutdown()


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?")
    parser.add_argument("--save", type=Path, metavar="FOLDER")
    parser.add_argument("--family", choices=FAMILIES)
    parser.add_argument("--mutation", choices=sorted({each.__name__ for each in MUTATIONS}))
    given = parser.parse_args()
    seeds = range(given.first, given.end or given.first + 1)
    counts, kinds = Counter(), Counter()
    for outcome in outcomes(seeds, (given.family, given.mutation), given.save):
        counts.update(outcome.counts, disagreements=int(bool(outcome.faults)))
        kinds.update(list(outcome.faults))
        if outcome.faults or not given.end:
            print(outcome, *([] if given.end else outcome.remarks), sep="\n    ", flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:7} {name}")
    print(f"{os.times().children_user + os.times().children_system:7.0f} CPU-seconds")
    if kinds:
        sys.exit(f"{dict(kinds)}\nTo replay one: python -m promise SEED --save FOLDER")


if __name__ == "__main__":
    main()
