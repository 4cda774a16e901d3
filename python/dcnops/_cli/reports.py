"""How the commands print their results."""

import contextlib
import dataclasses
import json
import math
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from dcnops._convert.dialects.reading import show
from dcnops._errors import plain
from dcnops._graph.editor import Site
from dcnops._tools.benchmark import Benchmark
from dcnops._tools.inspection import Inspection
from dcnops._tools.samples import Sampling
from dcnops._tools.verification import Verification

_LOG_SECONDS = 10


class ProgressLine:
    """Counts runs on stderr: in place on a terminal, and now and then in a log."""

    def __init__(self) -> None:
        self._shown = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        text = f"run {done} of {total}"
        if sys.stderr.isatty():
            click.echo(f"\r{' ' * len(text) if done == total else text}\r", err=True, nl=False)
        elif time.monotonic() - self._shown > _LOG_SECONDS:
            self._shown = time.monotonic()
            click.echo(text, err=True)


def print_json(result: Any) -> None:
    def finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {
            name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in fields
        }

    click.echo(json.dumps(dataclasses.asdict(result, dict_factory=finite), indent=2))


def print_notes(kind: str, notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"{kind}: {plain(note)}", err=True)


@contextlib.contextmanager
def printing_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    print_notes("warning", (str(each.message) for each in caught))


def print_inspection(result: Inspection) -> None:
    rows = [
        (site.name, site.found, show(site.input_shape), show(site.output_shape), *_outcome(site))
        for site in result.sites
    ]
    if rows:
        _print_table(("site", "found", "input", "output", "MMAC", "convert"), rows)
    else:
        click.echo("No deformable layers.")
    if result.sampling:
        click.echo()
        header = ("layer", "offsets from", "to", "mean distance", "outside")
        _print_table(header, [_sampling_row(layer) for layer in result.sampling])
    if result.unsupported:
        click.echo()
        _print_table(("ONNX Runtime also lacks", "nodes"), list(result.unsupported.items()))


def print_verification(result: Verification) -> None:
    if result.layers:
        blamed = any(layer.effect is not None for layer in result.layers)
        header = ("layer", "precision", "RMS error", "bound", "alone, in the outputs")
        layers = [
            (each.name, each.precision, *map(_percent, (each.error, each.bound, each.effect)))
            for each in result.layers
        ]
        _print_table(header[: 4 + blamed], [row[: 4 + blamed] for row in layers])
        click.echo()
    rows = [
        (out.name, f"{out.absolute:.2e}", f"{out.relative:.2e}", _percent(out.rms))
        for out in result.outputs
    ]
    count = 4 if result.layers else 3
    columns = ("output", "largest error", "over its range", "RMS error")
    if rows:
        _print_table(columns[:count], [row[:count] for row in rows])
    for index, shapes in enumerate(result.sizes if len(result.sizes) > 1 else [], start=1):
        outcome = "agree" if result.passed or index < len(result.sizes) else "differ"
        where = ", ".join(f"{name}={show(shape)}" for name, shape in shapes.items())
        click.echo(f"The models {outcome} at {plain(where)}.")
    if result.first_difference:
        click.echo(f"The first layer that differs is {plain(result.first_difference)}.")
    verdict = "passed: within" if result.passed else "FAILED: past"
    if result.rms_bound is None:
        click.echo(f"{verdict} the tolerance of {result.tolerance:g}")
    else:
        joint = "and" if result.passed else "or"
        click.echo(
            f"{verdict} the layers' bounds, {joint} {_percent(result.rms_bound)} for the outputs"
        )
        if not result.passed:
            click.echo("--keep-full NAME keeps a layer at full precision.")
    print_notes("warning", result.warnings)


def print_benchmark(result: Benchmark) -> None:
    rows = [
        (
            name,
            f"{figures.milliseconds:.2f}",
            "{:.2f} to {:.2f}".format(*figures.quartiles),
            "?" if figures.peak_bytes is None else f"{figures.peak_bytes / 1e6:.0f}",
            f"{figures.deformable_share:.0%}",
            figures.runs,
        )
        for name, figures in (("stock", result.stock), ("converted", result.converted))
        if figures
    ]
    _print_table(("model", "ms", "middle half", "peak MB", "deformable", "runs"), rows)
    if gain := result.speed_up:
        doubt = "" if gain.significant else ", which may be noise"
        click.echo(f"speed-up: {gain.median:.2f}x ({gain.low:.2f}x to {gain.high:.2f}x){doubt}")
    print_notes("note", result.notes)


def _percent(share: float | None) -> str:
    return "?" if share is None else f"{100 * share:.3g}%"


def _sampling_row(layer: Sampling) -> tuple[str, ...]:
    figures = (layer.smallest_offset, layer.largest_offset, layer.mean_distance)
    broken = f" ({_percent(layer.not_finite)} NaN or infinite)" if layer.not_finite else ""
    return layer.name, *(f"{figure:.2f}" for figure in figures), f"{layer.outside:.1%}{broken}"


def _outcome(site: Site) -> tuple[str, str]:
    cost = "?" if site.multiply_adds is None else f"{site.multiply_adds / 1e6:.2f}"
    if site.reason:
        return cost, f"{'fails' if site.blocking else 'leaves it'}: {site.reason}"
    folded = f" + {', '.join(site.folded)}" if site.folded else ""
    folded += f", as {site.shortfall}" if site.shortfall else ""
    return cost, "; assumes ".join([f"{site.becomes}{folded}", *site.assumptions])


def _print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Rows are never wrapped or cut, so that a name can be searched for."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
