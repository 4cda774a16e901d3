"""Exports a PyTorch model to ncnn through pnnx, with one layer for each of our operators.

pnnx can be wrong in silence, so nothing is written until ncnn has given PyTorch's answer.
"""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from ._ncnn_check import check
from ._ncnn_pnnx import convert
from ._ncnn_trace import Run

__all__ = ["export"]


@torch.no_grad()
def export(
    model: nn.Module,
    inputs: Sequence[Tensor],
    stem: str | os.PathLike[str],
    *,
    other_inputs: Sequence[Tensor] | None = None,
    fp16: bool = False,
) -> None:
    """Writes STEM.param and STEM.bin, whose blobs are in0, in1... and out0, out1...

    The model is in eval mode, and `inputs` are float32 with a batch of 1. `other_inputs`, of other
    sizes, tell which extents vary: by default an image's height and width, if they can. `fp16`
    stores the weights in half the space. If ncnn's result differs from PyTorch's, it raises
    RuntimeError and writes nothing.
    """
    _check_inputs("inputs", inputs)
    if other_inputs is not None:
        _check_inputs("other_inputs", other_inputs)
        if [x.dim() for x in other_inputs] != [x.dim() for x in inputs]:
            raise ValueError("other_inputs must be as many as inputs, and have the same ranks")
    if any(module.training for module in model.modules()):
        raise ValueError("the model is in training mode: call model.eval() first")
    stem = Path(stem)
    if not stem.parent.is_dir():
        raise FileNotFoundError(f"cannot write {stem}.param: there is no folder {stem.parent}")
    if not (find_spec("ncnn") and find_spec("pnnx")):
        raise ModuleNotFoundError("exporting to ncnn needs two packages: pip install ncnn pnnx")

    if other_inputs is None and any(x.dim() > 3 for x in inputs):
        odd = []
        # A model refuses a size in any way that it likes.
        with suppress(Exception):  # It may pad to its stride, in a branch that a trace would fix.
            odd.append(Run(model, _grown(inputs, 1, 3)))
        with suppress(Exception):  # These sizes differ at every usual stride, which divides them.
            return _export(model, inputs, _grown(inputs, 128, 256), stem, fp16, *odd)
    return _export(model, inputs, other_inputs or inputs, stem, fp16)


def _check_inputs(name: str, inputs: Sequence[Tensor]) -> None:
    if isinstance(inputs, Tensor) or not all(isinstance(x, Tensor) for x in inputs):
        raise TypeError(f"{name} must be a sequence of tensors, such as (image,)")
    for x in inputs:
        if x.dtype != torch.float32:
            raise TypeError(f"{name} must be float32, not {x.dtype}")
        if not 2 <= x.dim() <= 5:
            raise ValueError(f"{name} must have a batch and 1 to 4 more axes, not {list(x.shape)}")
        if len(x) != 1:
            raise ValueError(f"{name} must have a batch of 1, not {len(x)}")


def _grown(inputs: Sequence[Tensor], rows: int, columns: int) -> list[Tensor]:
    """With that many more in each image, or a multiple of its size if that is less."""
    return [
        x.tile(2, 3)[..., : x.shape[-2] + rows, : x.shape[-1] + columns] if x.dim() > 3 else x
        for x in inputs
    ]


def _export(
    model: nn.Module,
    inputs: Sequence[Tensor],
    others: Sequence[Tensor],
    stem: Path,
    fp16: bool,
    *more: Run,
) -> None:
    # An example is often all zeros, which hides faults. This keeps 0 to 1 within that range.
    generator = torch.Generator().manual_seed(0)
    noisy = [(x + torch.rand(x.shape, generator=generator).to(x.device)) / 2 for x in others]
    other, example = Run(model, noisy), Run(model, inputs)
    if other.layers != example.layers:
        raise ValueError(
            "ncnn fixes a layer's weights and attention's levels, but this model's depend on "
            "its input"
        )

    # Beside the result, so that it can be renamed into place.
    with tempfile.TemporaryDirectory(dir=stem.parent) as name:
        folder = Path(name).absolute()
        # The tolerance that float16 needs could hide a fault, so float32 always goes first.
        for half in sorted({False, bool(fp16)}):
            convert(folder, example, noisy, half)
            for run in (example, other, *more):
                check(folder, run, half)
        for suffix in ("bin", "param"):
            (folder / f"model.ncnn.{suffix}").replace(f"{stem}.{suffix}")
