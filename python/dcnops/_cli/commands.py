"""The `dcnops` command."""

import gc
import logging
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

import click

from dcnops import _process
from dcnops._cli import reports, shape_argument
from dcnops._convert import pipeline
from dcnops._errors import Fault, ModelError, plain, summary
from dcnops._graph import loading, saving
from dcnops._graph.shapes import InputShapes
from dcnops._schema import BORDERS, CONVOLUTIONS, PRECISIONS
from dcnops._tools import benchmark, inspection, verification

SETTINGS = {"help_option_names": ["-h", "--help"]}
_FILE = click.Path(path_type=Path, readable=False)  # the loader says why a file is unusable
_BROKEN_PIPE = 128 + 13


class _Failure(click.ClickException):
    exit_code = 2  # 1 is for models that differ


class Command(click.Command):
    """Left to itself, click ends Ctrl-C, a closed pipe and a bug with status 1."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(context, _with_sizes_joined(args))

    def invoke(self, context: click.Context) -> Any:
        logging.getLogger("onnx_ir").setLevel(logging.CRITICAL)  # it quotes names unescaped
        try:
            with _process.cleaning_up():
                return super().invoke(context)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the last flush
            sys.exit(_BROKEN_PIPE)
        except (ModelError, OSError) as error:
            raise _Failure(plain(error)) from error
        except MemoryError as error:
            raise _Failure("out of memory") from error
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            traceback.print_exc()
            cause = error if isinstance(error, Fault) else f"a fault in dcnops: {summary(error)}"
            raise _Failure(plain(f"this is {cause}")) from error


class _Commands(Command, click.Group):
    pass


def _with_sizes_joined(words: list[str]) -> list[str]:
    """The shell splits `--input-shape 1 3 640 640` and `--input-shape 1, 3, 640, 640`."""
    joined: list[str] = []
    for word in words:
        is_size = re.fullmatch(r"(\d+|-1|\?)[,\]]?", word) and not Path(word).exists()
        if is_size and joined[-2:-1] == ["--input-shape"]:
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def parse_shapes(context: click.Context, option: click.Parameter, texts: Any) -> InputShapes:
    try:
        return {k: v for text in texts for k, v in shape_argument.input_shapes(text).items()}
    except ModelError as error:
        raise click.BadParameter(str(error)) from None


_input_shape = click.option(
    "--input-shape",
    "input_shapes",
    multiple=True,
    callback=parse_shapes,
    metavar="[NAME=]1,3,640,640",
    help="Fix an input's sizes; ? leaves one dynamic. Repeat it for several inputs.",
)
_input_order = click.option(
    "--input-order",
    callback=lambda context, option, text: text and text.lower().replace(",", " ").split(),
    metavar="x,weight,offset",
    help="The inputs of third-party convolution nodes, where their shapes do not tell.",
)
_border = click.option(
    "--border",
    type=click.Choice(BORDERS),
    help="The border rule of third-party convolution nodes.",
)
_inputs = click.option(
    "--input", "inputs", type=_FILE, help="An .npz file or an image, in place of seeded noise."
)
_precision = click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    help="The narrowest arithmetic that the convolutions may use.",
)
_keep_full = click.option(
    "--keep-full",
    multiple=True,
    metavar="NAME",
    help="Keep this convolution at full precision; * and ? are wildcards. Repeat it for several.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group(cls=_Commands, context_settings=SETTINGS)
@click.version_option(package_name="dcnops")
def main() -> None:
    """Make ONNX models with deformable layers load and run fast in ONNX Runtime."""


@main.command()
@click.argument("model", type=_FILE)
@_input_shape
@_input_order
@_border
@click.option("--input", "inputs", type=_FILE, help="An .npz file or an image, to run it on.")
@click.option("--draw", type=_FILE, help="Draw the layers' sampling points into this image file.")
@_json
def inspect(model: Path, as_json: bool, **options: Any) -> None:
    """List the deformable layers, and what convert will do."""
    result = inspection.inspect(model, **options)
    (reports.print_json if as_json else reports.print_inspection)(result)


@main.command()
@click.argument("model", type=_FILE)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    help="The file to write, or a folder if it ends with /.",
)
@click.option(
    "--target",
    type=click.Choice(pipeline.TARGETS),
    default="dcnops",
    help="The plug-in's nodes with their standard forms (the default), those nodes alone, "
    "or standard operators only.",
)
@click.option("--opset", type=int, help="The standard opset of the result.")
@_input_shape
@_input_order
@_border
@_precision
@_keep_full
@click.option("--no-check", is_flag=True, help="Write it even if ONNX Runtime cannot load it.")
def convert(model: Path, output: str, no_check: bool, **options: Any) -> None:
    """Make each deformable layer one node of the plug-in."""
    into_folder = output.endswith(("/", os.sep))
    path = Path(output, model.name) if into_folder else Path(output)
    if path.exists():
        saving.spare_inputs(loading.input_files(model), path)
    result = pipeline.rewrite(loading.load(model), pipeline.Options(**options))
    result.require_complete()
    gc.collect()  # the graphs are cyclic, and hold the original's weights
    notes = (
        [] if no_check else result.check_loading(for_other_hosts=options["target"] == "standard")
    )
    if into_folder:
        path.parent.mkdir(parents=True, exist_ok=True)
    saving.save(result.model, path)
    is_narrow = options["precision"] not in (None, "full")
    if is_narrow and not any(site.becomes in CONVOLUTIONS for site in result.sites):
        notes.append("--precision changes nothing, as there is no deformable convolution")
    reports.print_notes("warning", [*result.remarks(), *result.limits, *notes])
    done = sum(site.becomes is not None for site in result.sites)
    outcome = f"converted {done} of {len(result.sites)} sites" if result.changed else "no change"
    click.echo(f"wrote {plain(path)}: {outcome}")


@main.command()
@click.argument("a", type=_FILE)
@click.argument("b", type=_FILE)
@_inputs
@_input_shape
@click.option(
    "--tolerance",
    type=float,
    help="The largest error over an output's range: 1e-4 by default, or 1e-2 for float16.",
)
@_precision
@_keep_full
@_json
def verify(a: Path, b: Path, as_json: bool, **options: Any) -> None:
    """Compare model A with model B, or with outputs saved in B.npz."""
    result = verification.verify(a, b, **options)
    (reports.print_json if as_json else reports.print_verification)(result)
    sys.exit(0 if result.passed else 1)


@main.command()
@click.argument("model", type=_FILE)
@click.option(
    "--engine", type=click.Choice(list(benchmark.ENGINES)), default="onnxruntime", show_default=True
)
@click.option("--threads", type=int, help="By default, one for each core.")
@click.option("--runs", type=int, help="By default, as many as fill three seconds.")
@_inputs
@_input_shape
@_precision
@_keep_full
@_json
def bench(model: Path, as_json: bool, **options: Any) -> None:
    """Measure time and peak memory, stock against converted."""
    result = benchmark.bench(model, progress=reports.ProgressLine(), **options)
    (reports.print_json if as_json else reports.print_benchmark)(result)
