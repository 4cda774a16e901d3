"""The input that `verify` and `bench` give a model: random, saved arrays, or an image."""

import contextlib
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from dcnops._convert.pipeline import open_editor
from dcnops._errors import ModelError, named_step, summary
from dcnops._graph.query import declared_shape, fed_inputs
from dcnops._graph.shapes import InputShapes, bind_inputs
from dcnops._ort import cpu_session
from dcnops._tools import images

Inputs = Mapping[str, np.ndarray] | str | os.PathLike | None


def is_archive(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz"


def holds_arrays(source: object) -> bool:
    return isinstance(source, Mapping) or is_archive(source)


def read_archive(path: str | os.PathLike) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > cpu_session.physical_memory() // 2:
            raise MemoryError("it unpacks to more than half of this machine's memory")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror or error}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
        ValueError,
        EOFError,
        MemoryError,
    ) as error:
        raise ModelError(f"{path} is not a usable .npz file: {summary(error)}") from None


def make_feeds(
    model: onnx.ModelProto, inputs: Inputs, input_shapes: InputShapes | None
) -> dict[str, np.ndarray]:
    """An array for each input. With an image or nothing given, the rest are seeded noise."""
    if not isinstance(inputs, Mapping | str | os.PathLike | None):
        raise TypeError(f"inputs must be arrays by name, or a path, not {type(inputs).__name__}")
    editor = open_editor(model, input_shapes)
    graph = editor.graph
    values = fed_inputs(graph)
    if unusable := [v.name for v in values if not isinstance(v.type, ir.TensorType)]:
        raise ModelError(f"input '{unusable[0]}' is not a tensor")
    if isinstance(inputs, Mapping) or is_archive(inputs):
        arrays = inputs if isinstance(inputs, Mapping) else read_archive(str(inputs))
        return {str(value.name): _saved(value, arrays) for value in values}
    if inputs is not None and Path(inputs).suffix.lower() == ".npy":
        names = ", ".join(str(value.name) for value in values)
        raise ModelError(f"{inputs} names no input: use np.savez, with arrays named {names}")
    with named_step("choose the input sizes"):
        shapes, _ = bind_inputs(graph, 1, [editor.shapes.working_size()])
    if unshaped := [value.name for value in values if value not in shapes]:
        raise ModelError(f"input '{unshaped[0]}' has no declared shape: give --input-shape")
    return made_up({value: shapes[value] for value in values}, inputs)


def made_up(shapes: Mapping[ir.Value, tuple[int, ...]], image: Inputs) -> dict[str, np.ndarray]:
    """Seeded noise of these shapes, with the image, if there is one, in the first 4-D input."""
    random = np.random.default_rng(0)
    feeds = {str(value.name): _noise(value, shape, random) for value, shape in shapes.items()}
    if isinstance(image, str | os.PathLike):
        value = next((value for value, shape in shapes.items() if len(shape) == 4), None)
        if value is None:
            raise ModelError("the model has no 4-D input for the image")
        feeds[str(value.name)] = _picture(Path(image), value, shapes[value])
    return feeds


def tensor_bytes(model: onnx.ModelProto, feeds: cpu_session.Arrays) -> dict[str, int]:
    """The size of each value of the main graph. Refuses a model that cannot fit in memory."""
    with named_step("size the tensors"):
        editor = open_editor(model, shapes_of(feeds))
        sizes = {}
        for value in (value for node in editor.graph.all_nodes() for value in node.outputs):
            size = _require_affordable(value, editor.shapes.traces[0].shape(value) or ())
            if value.graph is editor.graph:
                sizes[str(value.name)] = size
        return sizes


@contextlib.contextmanager
def asking_for_sizes(
    model: onnx.ModelProto, inputs: Inputs, input_shapes: InputShapes | None
) -> Iterator[None]:
    """A model may fail only at the sizes that `make_feeds` chose for it."""
    try:
        yield
    except cpu_session.RunError as error:
        if holds_arrays(inputs) or not open_editor(model, input_shapes).shapes.dynamic:
            raise
        raise ModelError(f"{error}; if it needs other sizes, give --input-shape") from error


def shapes_of(feeds: cpu_session.Arrays) -> InputShapes:
    return {name: array.shape for name, array in feeds.items() if array.size}


def _require_affordable(value: ir.Value, shape: tuple[int, ...]) -> int:
    size = 4 * math.prod(shape)
    if size > cpu_session.physical_memory() // 4:
        raise ModelError(f"'{value.name}', of shape {list(shape)}, is too large for this machine")
    return size


def _dtype(value: ir.Value) -> np.dtype:
    if not value.dtype or value.dtype == ir.DataType.STRING:
        raise ModelError(f"input '{value.name}' does not hold numbers")
    return value.dtype.numpy()


def _saved(value: ir.Value, arrays: cpu_session.Arrays) -> np.ndarray:
    if value.name not in arrays:
        raise ModelError(f"input '{value.name}' is not among the arrays: {', '.join(arrays)}")
    array, dtype = np.asarray(arrays[str(value.name)]), _dtype(value)
    if array.dtype.kind in "OSUMmc" and array.dtype.kind != dtype.kind:
        raise ModelError(f"the array '{value.name}' holds {array.dtype}, not real numbers")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype, copy=False)
    if dtype.kind in "iub" and not np.array_equal(cast, array):
        raise ModelError(
            f"the array '{value.name}' holds numbers that do not fit its input, {dtype}"
        )
    return cast


def _noise(value: ir.Value, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    _require_affordable(value, shape)
    dtype = _dtype(value)
    if dtype == np.uint8:
        return random.integers(0, 256, shape, dtype)
    if dtype.kind in "iub":  # sizes, indices or flags, for which one is the safest guess
        return np.ones(shape, dtype)
    # As an image's pixels. Wider noise drives offsets far out, where rounding errors snowball.
    return np.asarray(random.random(shape, np.float32), dtype)


def _picture(path: Path, value: ir.Value, shape: tuple[int, ...]) -> np.ndarray:
    """Resized to the input, in RGB or grey, and from 0 to 1 unless the input takes integers."""
    declared = declared_shape(value) or ()
    axis = next((axis for axis in (1, 3) if declared[axis] in (1, 3)), None)
    if axis is None:
        raise ModelError(f"input '{value.name}', of shape {value.shape}, does not take an image")
    height, width = shape[2:] if axis == 1 else shape[1:3]
    pixels = np.moveaxis(images.read(path, shape[axis], (width, height))[None], 3, axis)
    if (dtype := _dtype(value)).kind != "f":
        pixels = np.rint(pixels.clip(0, 1) * (65535 if dtype == np.uint16 else 255))
    return np.broadcast_to(pixels, shape).astype(dtype)
