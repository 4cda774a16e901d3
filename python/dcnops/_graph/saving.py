"""Writes a file whole or not at all."""

import contextlib
import hashlib
import os
import secrets
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.unknown_fields import UnknownFieldSet

from dcnops._errors import ModelError
from dcnops._graph.loading import parse, tensors

# protobuf's limit is 2 GB; the margin is for the graph.
MAX_EMBEDDED_BYTES = 2**31 - 2**27
_SMALL_TENSOR_BYTES = 1024
# A tensor can be mapped from a multiple of the page size; on Windows, of 64 KB.
_PAGE_BYTES, _GRANULE_BYTES, _LARGE_TENSOR_BYTES = 2**12, 2**16, 2**20


def fits_one_file(model: onnx.ModelProto) -> bool:
    sizes = (len(tensor.raw_data) or tensor.ByteSize() for tensor in tensors(model))
    return sum(sizes) <= MAX_EMBEDDED_BYTES


def spare_inputs(inputs: Collection[Path], *outputs: Path) -> None:
    """Refuses an output that is one of the inputs, under any name."""
    for output in filter(os.path.exists, outputs):
        if any(file.exists() and output.samefile(file) for file in inputs):
            raise ModelError(f"cannot write {output}: it is part of the input")


@contextlib.contextmanager
def serialized(model: onnx.ModelProto) -> Iterator[bytes | Path]:
    """The model's bytes or, if it is too large for that, a temporary file as `save` writes it."""
    if fits_one_file(model):
        yield model.SerializeToString()
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        save(parse(model), path := Path(folder, "model.onnx"))
        yield path


def save(model: onnx.ModelProto, path: Path) -> None:
    """Writes one file if the model fits. Otherwise its weights move out of it, into a second."""
    with _replacing(path) as mode, contextlib.ExitStack() as undo:
        if not fits_one_file(model):
            _save_weights(model, path, mode, undo)
        _write(path, _pieces(model), mode)
        undo.pop_all()


def save_bytes(content: bytes, path: Path) -> None:
    with _replacing(path) as mode:
        _write(path, [content], mode)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[int | None]:
    """Gives the mode of the file that is there, and turns the system's errors into ours."""
    try:
        if path.exists() and not path.is_file():
            hint = "; end it with / to write into that folder" if path.is_dir() else ""
            raise ModelError(f"cannot write {path}: it is not a regular file{hint}")
        yield stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from None


def _save_weights(
    model: onnx.ModelProto, path: Path, mode: int | None, undo: contextlib.ExitStack
) -> None:
    large = [tensor for tensor in tensors(model) if len(tensor.raw_data) > _SMALL_TENSOR_BYTES]
    spans, end = [], 0
    for tensor in large:
        length = len(tensor.raw_data)
        gap = -end % (_GRANULE_BYTES if length > _LARGE_TENSOR_BYTES else _PAGE_BYTES)
        spans.append((tensor, gap, end + gap, length))
        end += gap + length

    def content() -> Iterator[bytes]:
        for tensor, gap, _, _ in spans:
            yield from (bytes(gap), tensor.raw_data)

    # Named by content, so that the previous model keeps its weights until it is replaced itself.
    digest = hashlib.sha256()
    for chunk in content():
        digest.update(chunk)
    file = path.with_name(f"{path.name}.{digest.hexdigest()[:12]}.data")
    if not file.exists():
        undo.callback(file.unlink, missing_ok=True)
    _write(file, content(), mode)
    for tensor, _, offset, length in spans:
        onnx.external_data_helper.set_external_data(tensor, file.name, offset, length)
        tensor.ClearField("raw_data")


def _pieces(message: Any) -> Iterator[bytes]:
    """The bytes of `SerializeToString`, which would hold two more copies of all the weights."""
    is_weight = isinstance(message, onnx.TensorProto) and message.HasField("raw_data")
    holds_weights = is_weight or isinstance(message, onnx.ModelProto | onnx.GraphProto)
    if not holds_weights or len(UnknownFieldSet(message)):
        yield message.SerializeToString()
        return
    for field, content in message.ListFields():
        if field.name == "raw_data":
            yield from (_field_header(field.number, len(content)), content)
        elif field.name in ("graph", "initializer", "node"):
            for child in [content] if field.name == "graph" else content:
                yield _field_header(field.number, sum(map(len, _pieces(child))))
                yield from _pieces(child)
        else:
            yield type(message)(**{field.name: content}).SerializeToString()


def _field_header(number: int, length: int) -> bytes:
    """protobuf's key of a field of bytes, whose number is below 16, and its length as a varint."""
    digits = [length >> shift & 127 for shift in range(0, length.bit_length() or 1, 7)]
    return bytes([number << 3 | 2, *(digit | 128 for digit in digits[:-1]), digits[-1]])


def _write(path: Path, chunks: Iterable[bytes], mode: int | None) -> None:
    temporary = path.with_name(f".dcnops-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as stream:
            if mode is not None:
                temporary.chmod(mode)
            stream.writelines(chunks)
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
