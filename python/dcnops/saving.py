"""Writes a model whole or not at all."""

import contextlib
import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx

from dcnops.errors import ModelError
from dcnops.loading import tensors

# protobuf's limit is 2 GB; the margin is for the graph.
MAX_EMBEDDED_BYTES = 2**31 - 2**27
_SMALL_TENSOR_BYTES = 1024


def fits_one_file(model: onnx.ModelProto) -> bool:
    return sum(tensor.ByteSize() for tensor in tensors(model)) <= MAX_EMBEDDED_BYTES


@contextlib.contextmanager
def serialized(model: onnx.ModelProto) -> Iterator[bytes | Path]:
    """The model's bytes or, if it is too large for that, a temporary file as `save` writes it."""
    if fits_one_file(model):
        yield model.SerializeToString()
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        save(model, path := Path(folder, "model.onnx"))
        yield path


def save(model: onnx.ModelProto, path: Path) -> None:
    """Writes one file if the model fits. Otherwise its weights move out of it, into a second."""
    new_weights = None
    try:
        if path.exists() and not path.is_file():
            raise ModelError(f"cannot write {path}: it is not a regular file")
        if not fits_one_file(model):
            new_weights = _save_weights(model, path)
        _write(path, [model.SerializeToString()])
    except OSError as error:
        if new_weights:
            new_weights.unlink()
        raise ModelError(f"cannot write {path}: {error.strerror}") from None


def _save_weights(model: onnx.ModelProto, path: Path) -> Path | None:
    """Returns the weight file, unless it was there before."""
    large = [tensor for tensor in tensors(model) if len(tensor.raw_data) > _SMALL_TENSOR_BYTES]
    # Named by content, so that the previous model keeps its weights until it is replaced itself.
    digest = hashlib.sha256()
    for tensor in large:
        digest.update(tensor.raw_data)
    file = path.with_name(f"{path.name}.{digest.hexdigest()[:12]}.data")
    existed = file.exists()
    _write(file, (tensor.raw_data for tensor in large))
    offset = 0
    for tensor in large:
        length = len(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, file.name, offset, length)
        tensor.ClearField("raw_data")
        offset += length
    return None if existed else file


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    temporary = path.with_name(f".dcnops-{secrets.token_hex(8)}.tmp")
    unnamed = _open_unnamed(path.parent)
    try:
        with temporary.open("xb") if unnamed is None else os.fdopen(unnamed, "wb") as stream:
            stream.writelines(chunks)
            stream.flush()
            os.fsync(stream.fileno())
            if unnamed is not None:
                # A directory descriptor makes Python call linkat, which follows the link.
                os.link(f"/proc/self/fd/{unnamed}", temporary, src_dir_fd=unnamed)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _open_unnamed(folder: Path) -> int | None:
    """A file that vanishes if the process is killed, where the system offers such files."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
