"""`inspect`: what a model holds, and what `convert` would do with it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from dcnops._convert.pipeline import Options, rewrite
from dcnops._errors import ModelError
from dcnops._graph import loading
from dcnops._graph.editor import Site
from dcnops._graph.loading import Source
from dcnops._graph.shapes import InputShapes
from dcnops._ort import coverage, cpu_session
from dcnops._tools import feeding, samples
from dcnops._tools.samples import Sampling, drawing


@dataclass
class Inspection:
    sites: list[Site]
    unsupported: dict[str, int]
    """The other operators that the installed ONNX Runtime lacks on the CPU, with their counts."""
    sampling: list[Sampling] = field(default_factory=list)
    """Given an input: what each of our sampling nodes in the main graph did with it."""


def inspect(
    model: Source,
    *,
    input_shapes: InputShapes | None = None,
    input_order: Sequence[str] | None = None,
    border: str | None = None,
    inputs: feeding.Inputs = None,
    draw: str | os.PathLike | None = None,
) -> Inspection:
    """Lists the deformable sites of `model`. The other arguments are those of `convert`.

    Args:
        inputs: arrays by name, an .npz file or an image, to run the model on.
        draw: an image file to write, with each layer's sampling points. It needs `inputs`.
    """
    if draw is not None:
        _check_drawing(Path(draw), model, inputs)
    original = loading.load(model)
    feeds = None if inputs is None else feeding.make_feeds(original, inputs, input_shapes)
    options = Options(
        "plugin",
        input_shapes=input_shapes,
        input_order=input_order,
        border=border,
        sample_first=False,
    )
    conversion = rewrite(original, options)
    blocked = Counter(site.found for site in conversion.sites if site.blocking)
    result = Inspection(conversion.sites, dict(coverage.unsupported(conversion.model) - blocked))
    if feeds is not None:
        conversion.require_complete()
        with feeding.asking_for_sizes(original, inputs, input_shapes):
            result.sampling = _sample(conversion.model, feeds, None if draw is None else Path(draw))
    return result


def _check_drawing(path: Path, model: Source, inputs: feeding.Inputs) -> None:
    if inputs is None:
        raise ModelError("drawing needs an input to run the model on: give --input")
    drawing.image_format(path)
    files = [Path(file) for file in (model, inputs) if isinstance(file, str | os.PathLike)]
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise ModelError(f"cannot write {path}: it is part of the input")


def _sample(model: onnx.ModelProto, feeds: cpu_session.Arrays, draw: Path | None) -> list[Sampling]:
    figures, panels, picture = [], [], drawing.backdrop(feeds)
    for name, points in samples.trace(model, feeds):
        figures.append(samples.summarise(name, points))
        if draw:
            panels.append(drawing.panel(name, points, picture))
    if draw:
        drawing.save(panels, draw)
    return figures
