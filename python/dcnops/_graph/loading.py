"""Reads model files, trusting none of their paths and sizes."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from dcnops._errors import ModelError, summary
from dcnops._graph import sparse
from dcnops._graph.supplied_weights import OWN_WEIGHTS, Weights

Source = onnx.ModelProto | bytes | str | os.PathLike

# Tensors may share bytes of a weight file, but a small file must not unfold into a huge model.
MAX_SHARING = 16
_NUMBER_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data")


def load(source: Source, weights: Weights = OWN_WEIGHTS) -> onnx.ModelProto:
    """A private copy of the model, with its sparse weights dense and its external ones read in.

    Those that `weights` supplies stay external.
    """
    model = parse(source)
    parts = list(_parts(model))
    for part in parts:
        _check_text(part)
    stored = [
        t
        for t in parts
        if isinstance(t, onnx.TensorProto)
        and t.data_location == t.EXTERNAL
        and not weights.supplies(t.name, _entries(t).get("location"))
    ]
    spans = [(tensor, *_locate(tensor, source, weights)) for tensor in stored]
    available = sum(file.stat().st_size for file in {file for _, file, _, _ in spans})
    if sum(length for *_, length in spans) > MAX_SHARING * available:
        raise ModelError(f"{label(source)} declares far more weights than its weight files hold")
    for tensor, file, offset, length in spans:
        tensor.raw_data = _read(file, offset, length)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    for part in parts:
        if isinstance(part, onnx.TensorProto) and part.data_location != part.EXTERNAL:
            _check_size(part)
    sparse.make_dense(parts)
    return model


def parse(source: Source) -> onnx.ModelProto:
    """A private copy of the model, without its external weights."""
    model = onnx.ModelProto()
    if isinstance(source, onnx.ModelProto):
        model.CopyFrom(source)
    else:
        try:
            model.ParseFromString(source if isinstance(source, bytes) else _read(Path(source)))
        except DecodeError:
            raise ModelError(f"{label(source)} is truncated, or is not an ONNX model") from None
    if not (model.ir_version and model.graph.output and model.opset_import):
        raise ModelError(f"{label(source)} is empty or truncated, or is not an ONNX model")
    return model


def to_graph(model: onnx.ModelProto) -> ir.Model:
    """The model as an editable graph in topological order. It borrows the proto's tensors."""
    try:
        result = ir.serde.deserialize_model(model)
        result.graph.sort()
    except Exception as error:  # onnx-ir has no common error type
        raise ModelError(f"the model is damaged: {summary(error.__cause__ or error)}") from error
    used = [value for node in result.graph.all_nodes() for value in node.inputs]
    for value in (*used, *result.graph.outputs):
        if value and not (value.producer() or value.is_graph_input() or value.is_initializer()):
            raise ModelError(f"the model is damaged: nothing produces '{value.name}'")
    return result


def input_files(source: Source) -> set[Path]:
    """The model file and its weight files."""
    if isinstance(source, onnx.ModelProto | bytes):
        return set()
    stored = (t for t in tensors(parse(source)) if t.data_location == t.EXTERNAL)
    return {Path(source), *(_locate(tensor, source)[0] for tensor in stored)}


def label(source: Source) -> str:
    return "the model" if isinstance(source, onnx.ModelProto | bytes) else os.fspath(source)


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor: those of attributes, subgraphs, functions and sparse tensors too."""
    return (part for part in _parts(model) if isinstance(part, onnx.TensorProto))


def nodes(
    whole: onnx.ModelProto | onnx.GraphProto | onnx.FunctionProto,
) -> Iterator[onnx.NodeProto]:
    """Every node: those of subgraphs and functions too."""
    if isinstance(whole, onnx.ModelProto):
        for part in (whole.graph, *whole.functions):
            yield from nodes(part)
        return
    for node in whole.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from nodes(attribute.g)


def _parts(message: Any) -> Iterator[Any]:
    yield message
    if isinstance(message, onnx.TensorProto):
        return  # listing a tensor's fields would copy its bytes
    for field, content in message.ListFields():
        if field.message_type is not None:
            for child in [content] if hasattr(content, "ListFields") else content:
                yield from _parts(child)


def _check_text(message: Any) -> None:
    """protobuf hands over a string that is not UTF-8 as bytes."""
    for name in _text_fields(message.DESCRIPTOR):
        content = getattr(message, name)
        if isinstance(content, bytes) and name == "doc_string":  # an exporter's paths, as a rule
            message.doc_string = content.decode(errors="replace")
        elif not isinstance(content, str) and not all(isinstance(each, str) for each in content):
            raise ModelError("the model is damaged: it holds a name that is not text")


@functools.cache
def _text_fields(descriptor: Any) -> list[str]:
    return [field.name for field in descriptor.fields if field.type == field.TYPE_STRING]


def _read(file: Path, offset: int = 0, length: int = -1) -> bytes:
    try:
        if file.exists() and not file.is_file():
            raise ModelError(f"cannot read {file}: it is not a regular file")
        if length < 0 and file.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
            raise ModelError(f"{file} is not an ONNX model: it is larger than 2 GB")
        with file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(length)
    except OSError as error:
        raise ModelError(f"cannot read {file}: {error.strerror}") from None


def _locate(
    tensor: onnx.TensorProto, source: Source, weights: Weights = OWN_WEIGHTS
) -> tuple[Path, int, int]:
    """The file, offset and length of an external tensor."""
    entries = _entries(tensor)
    location = entries.get("location", "")
    subject = f"the weight file '{location}' of tensor '{tensor.name}'"
    if folder := weights.folder_of(location):
        folders = [folder]
    elif isinstance(source, onnx.ModelProto | bytes):
        raise ModelError(f"{subject} is not loaded: pass the model's path instead")
    else:  # Download caches link both the model and its weights into one other folder.
        folders = [Path(source).parent, Path(source).resolve().parent]
    try:
        file = (folders[0] / location).resolve()
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", 0)) or _byte_count(tensor)  # as ONNX Runtime reads 0
        if not any(file.is_relative_to(allowed.resolve()) for allowed in folders):
            raise ModelError(f"{subject} lies outside the model's folder")
        if not file.is_file():
            raise ModelError(f"{subject} is missing")
    except ModelError:
        raise
    except (ValueError, TypeError, OSError, RuntimeError):
        raise ModelError(f"{subject} has an invalid path, offset or length") from None
    size = file.stat().st_size
    if min(offset, length) < 0 or offset + length > size:
        raise ModelError(f"{subject} is truncated: {size} bytes, not {offset + length}")
    return file, offset, length


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _byte_count(tensor: onnx.TensorProto) -> int:
    return (math.prod(tensor.dims) * _bits(tensor) + 7) // 8


def _bits(tensor: onnx.TensorProto) -> int:
    try:
        return ir.DataType(tensor.data_type).bitwidth
    except (ValueError, TypeError):
        raise ModelError(f"tensor '{tensor.name}' has an unknown element type") from None


def _check_size(tensor: onnx.TensorProto) -> None:
    count = math.prod(tensor.dims)
    if tensor.data_type == tensor.STRING:
        consistent = len(tensor.string_data) == count
    elif tensor.HasField("raw_data"):
        consistent = len(tensor.raw_data) == _byte_count(tensor)
    else:
        # Types of two and four bits share an entry, and complex numbers take two.
        entries = _byte_count(tensor) if _bits(tensor) in (2, 4) else count
        entries *= 2 if tensor.data_type in (tensor.COMPLEX64, tensor.COMPLEX128) else 1
        consistent = sum(len(getattr(tensor, field)) for field in _NUMBER_FIELDS) == entries
    if not consistent or min(tensor.dims, default=0) < 0:
        raise ModelError(
            f"tensor '{tensor.name}' does not hold the data of its shape {list(tensor.dims)}"
        )
