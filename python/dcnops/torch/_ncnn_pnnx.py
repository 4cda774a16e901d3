"""Runs pnnx, and completes its .param file: it keeps a module whole, but writes no settings."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from torch import Tensor

from ._ncnn_trace import Placeholder, Run

_PLACEHOLDER_TYPE = f"{Placeholder.__module__}.{Placeholder.__name__}"


@dataclass
class Line:
    """A layer in a .param file."""

    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    params: list[str]

    def __str__(self) -> str:
        counts = [str(len(self.inputs)), str(len(self.outputs))]
        return " ".join([self.type, self.name, *counts, *self.inputs, *self.outputs, *self.params])


def read_param(folder: Path) -> list[Line]:
    def parse(kind: str, name: str, inputs: str, outputs: str, *rest: str) -> Line:
        first, last = int(inputs), int(inputs) + int(outputs)
        return Line(kind, name, [*rest[:first]], [*rest[first:last]], [*rest[last:]])

    text = (folder / "model.ncnn.param").read_text("utf-8")
    return [parse(*line.split()) for line in text.splitlines()[2:]]


def convert(folder: Path, run: Run, others: Sequence[Tensor], fp16: bool) -> None:
    """Writes model.ncnn.param and model.ncnn.bin. The extents that `others` change may vary."""
    from pnnx import EXEC_PATH

    run.trace(fp16).save(str(folder / "model.pt"))
    command = [EXEC_PATH, "model.pt", f"moduleop={_PLACEHOLDER_TYPE}", f"fp16={int(fp16)}"]
    command.append(f"inputshape={_shapes(run.inputs)}")
    if _shapes(others) != _shapes(run.inputs):
        command.append(f"inputshape2={_shapes(others)}")
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise RuntimeError(f"pnnx failed with status {result.returncode}:\n{result.stderr[-2000:]}")

    guards = {
        f"in{i}": _size_guard(f"in{i}", *pair)
        for i, pair in enumerate(zip(run.inputs, others, strict=True))
    }
    lines, renamed = list[Line](), dict[str, str]()
    for line in read_param(folder):
        line.inputs = [renamed.get(blob, blob) for blob in line.inputs]
        if line.type == _PLACEHOLDER_TYPE:
            index = int(line.name.rpartition(".")[2])
            layer = run.layers[index]
            line.type, line.name, line.params = layer.type, f"dcnops_{index}", layer.params_text()
        elif not line.type.isalnum():  # pnnx leaves such operators under their PyTorch names.
            raise RuntimeError(f"pnnx has no ncnn layer for {line.type} (at {line.name})")
        elif line.type == "ShuffleChannel" and "0=1" in line.params:  # a mark of the batch axis
            if line.outputs[0].isdigit():
                renamed[line.outputs[0]] = line.inputs[0]
                continue
            if line.inputs[0].isdigit():  # The model's output keeps its name.
                maker = next(earlier for earlier in lines if line.inputs[0] in earlier.outputs)
                maker.outputs[maker.outputs.index(line.inputs[0])] = line.outputs[0]
                continue
        lines.append(line)
        if line.type == "Input" and (guard := guards.get(line.outputs[0])):
            renamed[line.outputs[0]] = guard.outputs[0]
            lines.append(guard)
    header = f"7767517\n{len(lines)} {sum(len(line.outputs) for line in lines)}"
    text = "".join(f"{line}\n" for line in (header, *lines))
    (folder / "model.ncnn.param").write_text(text, "utf-8")


def _shapes(tensors: Sequence[Tensor]) -> str:
    return ",".join(str(list(tensor.shape)).replace(" ", "") for tensor in tensors)


def _size_guard(blob: str, example: Tensor, other: Tensor) -> Line | None:
    """A layer that fails at the sizes that pnnx has ruled out, since ncnn's Reshape does not.

    It crops nothing at the right size, and everything at any other, which ncnn takes for an error.
    """
    names = ("w", "hw", "chw", "cdhw")[example.dim() - 2]
    axes = zip(names, example.shape[1:], other.shape[1:], strict=True)
    errors = [f"abs(-(0{axis},{size}))" for axis, size, second in axes if size == second]
    if len(errors) < 2:  # only the channels
        return None
    start = f"*(0w,min(1,{reduce('+({},{})'.format, errors)}))"
    params = [f'19="{start}"', '20="0w"', f'21="{example.dim() - 2}"']
    return Line("Crop", f"fixed_size_of_{blob}", [blob], [f"{blob}_sized"], params)
