"""How the commands print their results."""

import dataclasses
import json
import math
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

import click

from dcnops.benchmark import Benchmark
from dcnops.dialects.reading import show
from dcnops.errors import plain
from dcnops.graph.editor import Site
from dcnops.inspection import Inspection
from dcnops.verification import Verification

_LOG_SECONDS = 10


class ProgressLine:
    """Counts runs on stderr: in place on a terminal, and now and then in a log."""

    def __init__(self) -> None:
        self._shown = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        text = f"{stage}: run {done} of {total}"
        if sys.stderr.isatty():
            click.echo(f"\r{' ' * len(text) if done == total else text}\r", err=True, nl=False)
        elif time.monotonic() - self._shown > _LOG_SECONDS:
            self._shown = time.monotonic()
            click.echo(text, err=True)


def print_json(result: Any) -> None:
    def finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: None if value == math.inf else value for name, value in fields}

    click.echo(json.dumps(dataclasses.asdict(result, dict_factory=finite), indent=2))


def print_notes(kind: str, notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"{kind}: {plain(note)}", err=True)


def print_inspection(result: Inspection) -> None:
    rows = [
        (site.name, site.found, show(site.input_shape), show(site.output_shape), *_outcome(site))
        for site in result.sites
    ]
    if rows:
        _print_table(("site", "found", "input", "output", "MMAC", "convert"), rows)
    else:
        click.echo("No deformable layers.")
    if result.unsupported:
        click.echo()
        _print_table(("ONNX Runtime also lacks", "nodes"), list(result.unsupported.items()))


def print_verification(result: Verification) -> None:
    rows = [(out.name, f"{out.absolute:.2e}", f"{out.relative:.2e}") for out in result.outputs]
    _print_table(("output", "largest error", "over its range"), rows)
    if result.first_difference:
        click.echo(f"The first layer that differs is {plain(result.first_difference)}.")
    verdict = "passed: within" if result.passed else "FAILED: past"
    click.echo(f"{verdict} the tolerance of {result.tolerance:g}")
    print_notes("warning", result.warnings)


def print_benchmark(result: Benchmark) -> None:
    rows = [
        (
            name,
            f"{figures.milliseconds:.2f}",
            "?" if figures.peak_bytes is None else f"{figures.peak_bytes / 1e6:.0f}",
            f"{figures.deformable_share:.0%}",
            figures.runs,
        )
        for name, figures in (("stock", result.stock), ("converted", result.converted))
        if figures
    ]
    _print_table(("model", "ms", "peak MB", "deformable", "runs"), rows)
    if result.stock:
        click.echo(f"speed-up: {result.stock.milliseconds / result.converted.milliseconds:.2f}x")
    print_notes("note", result.notes)


def _outcome(site: Site) -> tuple[str, str]:
    cost = "?" if site.multiply_adds is None else f"{site.multiply_adds / 1e6:.2f}"
    if site.reason:
        return cost, f"{'fails' if site.blocking else 'leaves it'}: {site.reason}"
    folded = f" + {', '.join(site.folded)}" if site.folded else ""
    return cost, "; assumes ".join([f"{site.becomes}{folded}", *site.assumptions])


def _print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Rows are never wrapped or cut, so that a name can be searched for."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
