"""Compares a converted model, as ncnn's Python package runs it, with PyTorch."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ._ncnn_pnnx import Line, read_param
from ._ncnn_trace import Run

_RUNNER = Path(__file__).with_name("_ncnn_runner.py")


def check(folder: Path, run: Run, fp16: bool) -> None:
    """Raises unless each output is PyTorch's."""
    tolerance = 0.1 if fp16 else 1e-3
    makers = {blob: line for line in read_param(folder) for blob in line.outputs}
    expected = {f"out{i}": _array(output).squeeze() for i, output in enumerate(run.outputs)}
    if lost := [blob for blob in expected if blob not in makers]:
        raise RuntimeError(f"pnnx lost the output {lost[0]}; nothing was written")
    blobs, failure = _extract(folder, run.inputs, [*expected])
    wrong = {b for b in expected if failure or not _agree(blobs[b], expected[b], tolerance)}
    if not wrong:
        return

    blobs, second_failure = _extract(folder, run.inputs, [*makers])
    with _Matches(blobs, tolerance) as matches:
        Run(run.model, run.inputs)
    blob = _first_wrong(makers, wrong, matches.found)
    raise RuntimeError(
        f"ncnn differs from PyTorch{' with fp16=True' if fp16 else ''}, first at blob {blob}, for "
        f"inputs of {[[*x.shape] for x in run.inputs]}, so nothing was written. Its layer is:\n"
        f"{makers[blob]}{failure or second_failure}"
    )


def _extract(
    folder: Path, inputs: Sequence[Tensor], blobs: Sequence[str]
) -> tuple[dict[str, NDArray[Any]], str]:
    """The blobs up to the first that fails, and ncnn's last words if one does.

    In a process of its own, because a wrong model can crash ncnn.
    """
    np.savez(folder / "inputs.npz", *[_array(x[0]) for x in inputs])
    (folder / "blobs.txt").write_text("\n".join(blobs))
    for stale in folder.glob("*.npy"):
        stale.unlink()
    # Not as a script, whose folder would put our ncnn.py before the package, nor as a module of
    # dcnops.torch, which takes seconds to import.
    program = f"runpy.run_path({str(_RUNNER)!r}, run_name='__main__')"
    setup = f"import sys; sys.path[:] = {[*map(str, sys.path)]!r}; import runpy"
    command = [sys.executable, "-c", f"{setup}; {program}", str(folder)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    failure = f"\nncnn stopped with status {result.returncode}:\n{result.stderr[-1000:]}"
    arrays = {file.stem: np.load(file).squeeze() for file in folder.glob("*.npy")}
    return arrays, failure if result.returncode else ""


def _array(tensor: Tensor) -> NDArray[Any]:
    array: NDArray[Any] = tensor.detach().float().cpu().numpy()
    return array


def _agree(actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> bool:
    """Each value is held to its own size plus the mean size: boxes must not hide scores."""
    finite = np.abs(expected[np.isfinite(expected)])
    floor = tolerance * (finite.mean() if finite.any() else 1e-3)
    return actual.shape == expected.shape and np.allclose(
        actual, expected, tolerance, floor, equal_nan=True
    )


class _Matches(TorchFunctionMode):
    """Finds the blobs whose values occur in PyTorch. pnnx keeps no names to pair them by."""

    def __init__(self, blobs: dict[str, NDArray[Any]], tolerance: float) -> None:
        super().__init__()
        self.blobs, self.tolerance = blobs, tolerance
        self.found: set[str] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        for tensor in (*args, result):
            if isinstance(tensor, Tensor):
                self.found.update(filter(self._holder_of(tensor), self.blobs.keys() - self.found))
        return result

    def _holder_of(self, tensor: Tensor) -> Callable[[str], bool]:
        values = _array(tensor)
        step = values.size // 4096 | 1  # A sample is enough, and much quicker.
        sample = values.flat[::step]
        return lambda blob: (
            self.blobs[blob].size == values.size
            and _agree(self.blobs[blob].flat[::step], sample, self.tolerance)
        )


def _first_wrong(makers: dict[str, Line], outputs: set[str], right: set[str]) -> str:
    """Walks back from the wrong outputs, as far as blobs that are right."""
    wrong = set(outputs)
    for blob, line in reversed(makers.items()):
        if blob in wrong:
            wrong |= set(line.inputs) - right
    return next(blob for blob in makers if blob in wrong)
