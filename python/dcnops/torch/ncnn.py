"""Exports a PyTorch model to ncnn through pnnx, with one layer for each of our operators.

pnnx can keep a module whole, but writes none of its settings. So the model is traced with a
placeholder module in place of each operator, and the .param file gets their lines afterwards.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
import torchvision
from torch import Tensor, nn

# pnnx reads TorchScript, whose tracer recent versions of PyTorch offer only under this name.
from torch.jit._trace import trace

from ._checks import untraced
from ._modules import DeformConv2d
from ._ncnn_layers import Layer, blobs_of, layer
from ._node import Node

__all__ = ["export"]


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
    sizes, tell pnnx which extents vary. `fp16` stores the weights in half the space.
    """
    if isinstance(inputs, Tensor) or isinstance(other_inputs, Tensor):
        raise TypeError("inputs must be a sequence of tensors, such as (image,)")
    if any(module.training for module in model.modules()):
        raise ValueError("the model is in training mode: call model.eval() first")
    stem = Path(stem)
    if not stem.parent.is_dir():
        raise FileNotFoundError(f"cannot write {stem}.param: there is no folder {stem.parent}")
    options = [f"fp16={int(fp16)}", f"inputshape={_shapes(inputs)}"]
    if other_inputs is not None:
        options.append(f"inputshape2={_shapes(other_inputs)}")

    with torch.no_grad(), _torchvision_layers_as_ours(model):
        traceable = _Traceable(model, inputs, fp16)
        others = other_inputs or [tensor / 2 + 0.25 for tensor in inputs]
        if _Traceable(model, others, fp16).layers() != traceable.layers():
            raise ValueError(
                "ncnn fixes a layer's weights and attention's levels, but this model's depend on "
                "its input"
            )
        traced = trace(traceable, tuple(inputs), check_trace=False)

    # Beside the result, so that it can be renamed into place.
    with tempfile.TemporaryDirectory(dir=stem.parent) as name:
        folder = Path(name)
        traced.save(str(folder / "model.pt"))
        _run_pnnx(folder, options)
        param = folder / "model.ncnn.param"
        param.write_text(_fill_in(param.read_text(), traceable.layers()))
        (folder / "model.ncnn.bin").replace(f"{stem}.bin")
        param.replace(f"{stem}.param")


@contextmanager
def _torchvision_layers_as_ours(model: nn.Module) -> Iterator[None]:
    """pnnx would convert that class by itself, without its groups and offset groups."""
    modules = [m for m in model.modules() if type(m) is torchvision.ops.DeformConv2d]
    try:
        for module in modules:
            module.__class__ = DeformConv2d
        yield
    finally:
        for module in modules:
            module.__class__ = torchvision.ops.DeformConv2d


class Placeholder(nn.Module):
    """Has a layer's inputs, weights and output shape, in steps that pnnx can run."""

    def __init__(self, layer: Layer, output: Tensor) -> None:
        super().__init__()
        self.layer = layer
        self.shape = output.shape
        if layer.weights:  # pnnx copies a kept module's buffers into the .bin file.
            data = torch.frombuffer(bytearray(layer.weights), dtype=torch.float32)
            self.register_buffer("weights", data)

    def forward(self, *blobs: Tensor) -> Tensor:
        # A trace lists a module's inputs in the order of their first use.
        used = torch.stack([tensor.sum() for tensor in (*blobs, *self.buffers())]).sum()
        if len(self.shape) == 3:  # attention
            return used.expand(
                1, blobs[1].size(0 if blobs[1].dim() == 2 else 1), self.shape[2]
            ).clone()
        if self.layer.weights:
            return used.expand(1, self.shape[1], blobs[1].size(2), blobs[1].size(3)).clone()
        return used.expand(1, blobs[1].size(1), blobs[1].size(2), self.shape[3]).clone()


class _Traceable(nn.Module):
    """The model, with a placeholder for each use of an operator."""

    def __init__(self, model: nn.Module, inputs: Sequence[Tensor], fp16: bool) -> None:
        super().__init__()
        self.model = model
        self.placeholders = nn.ModuleList()

        def record(node: Node, *tensors: Tensor) -> Tensor:
            output = node.evaluate(*tensors)
            self.placeholders.append(Placeholder(layer(node, tensors, fp16), output))
            return output

        self._run(record, inputs)
        self.eval()

    def layers(self) -> list[Layer]:
        return [placeholder.layer for placeholder in self.placeholders]

    def forward(self, *inputs: Tensor) -> object:
        placeholders = iter(self.placeholders)

        def stand_in(node: Node, *tensors: Tensor) -> Tensor:
            placeholder = next(placeholders)
            output: Tensor = placeholder(*blobs_of(node, placeholder.layer, tensors))
            with untraced():  # The rest of the model may branch on the real values.
                output.copy_(node.evaluate(*tensors))
            return output

        return self._run(stand_in, inputs)

    def _run(self, operator: Callable[..., Tensor], inputs: Sequence[Tensor]) -> object:
        def call(node: Node, *tensors: Tensor) -> Tensor:
            if node.op_type != "Swish":
                return operator(node, *tensors)
            x, alpha = tensors[0], node.attributes["alpha"]
            return nn.functional.silu(x) if alpha == 1 else x * torch.sigmoid(x * alpha)

        with mock.patch.object(Node, "__call__", call):
            return self.model(*inputs)


_PLACEHOLDER_TYPE = f"{__name__}.{Placeholder.__name__}"


def _shapes(tensors: Sequence[Tensor]) -> str:
    if any(tensor.dtype != torch.float32 for tensor in tensors):
        raise TypeError(f"inputs must be float32, not {[tensor.dtype for tensor in tensors]}")
    return ",".join(str(list(tensor.shape)).replace(" ", "") for tensor in tensors)


def _run_pnnx(folder: Path, options: list[str]) -> None:
    try:
        from pnnx import EXEC_PATH
    except ModuleNotFoundError:
        raise ModuleNotFoundError("exporting to ncnn needs pnnx: pip install pnnx") from None
    command = [EXEC_PATH, "model.pt", f"moduleop={_PLACEHOLDER_TYPE}", *options]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise RuntimeError(f"pnnx failed with status {result.returncode}:\n{result.stderr[-2000:]}")


def _fill_in(param: str, layers: Sequence[Layer]) -> str:
    lines = param.splitlines()
    for number, line in enumerate(lines[2:], 2):
        kind, name, inputs, outputs, *rest = line.split()
        if kind == _PLACEHOLDER_TYPE:
            index = int(name.rpartition(".")[2])
            ours, name = layers[index], f"dcnops_{index}"
            blobs = rest[: int(inputs) + int(outputs)]
            lines[number] = " ".join(
                [ours.type, name, inputs, outputs, *blobs, *ours.params_text()]
            )
        elif not kind.isalnum():  # pnnx leaves such operators under their PyTorch names.
            raise RuntimeError(f"pnnx has no ncnn layer for {kind} (at {name})")
    return "\n".join(lines) + "\n"
