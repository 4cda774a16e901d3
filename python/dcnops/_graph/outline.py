"""A model without its initializers, read at a cost that does not grow with their size."""

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from dcnops._graph import loading
from dcnops._schema import DOMAIN

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_VARINT, _BYTES = 0, 2  # protobuf's wire types; models and graphs have fields of no other

Buffer = bytes | mmap.mmap
Operator = tuple[str, str]
"""A domain and an operator's name."""


def read(source: bytes | str | os.PathLike) -> onnx.ModelProto | None:
    """None if `source` cannot be read as an ONNX model."""
    model = onnx.ModelProto()
    try:
        with _mapped(source) as data:
            for number, start, content, end in _fields(data, 0, len(data)):
                if number == _GRAPH:
                    fields = _fields(data, content, end)
                    kept = (data[first:last] for n, first, _, last in fields if n != _INITIALIZER)
                    model.graph.MergeFromString(b"".join(kept))
                else:
                    model.MergeFromString(data[start:end])
    except (DecodeError, IndexError, OSError, ValueError):
        return None
    return model if model.HasField("graph") else None


def mentions(source: bytes | str | os.PathLike, text: str) -> bool:
    """Whether a file of any format holds `text`."""
    with contextlib.suppress(OSError, ValueError), _mapped(source) as data:
        return data.find(text.encode()) >= 0
    return False


def operator_nodes(model: onnx.ModelProto) -> Iterator[tuple[Operator, onnx.NodeProto]]:
    """Every node but those in the bodies of ours, with its operator."""
    for part in (model.graph, *(f for f in model.functions if f.domain != DOMAIN)):
        yield from (((_canonical(n.domain), n.op_type), n) for n in loading.nodes(part))


def operators(model: onnx.ModelProto) -> set[Operator]:
    return {operator for operator, _ in operator_nodes(model)}


def opsets(model: onnx.ModelProto) -> dict[str, int]:
    return {_canonical(entry.domain): entry.version for entry in model.opset_import}


def _canonical(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


@contextlib.contextmanager
def _mapped(source: bytes | str | os.PathLike) -> Iterator[Buffer]:
    if isinstance(source, bytes):
        yield source
        return
    if not Path(source).is_file():  # reading a pipe would leave nothing for ONNX Runtime
        raise FileNotFoundError(source)
    with Path(source).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as m:
        yield m


def _fields(data: Buffer, position: int, limit: int) -> Iterator[tuple[int, int, int, int]]:
    """The number of each field, and where it starts, its content starts, and it ends."""
    while position < limit:
        key, after_key = _varint(data, position)
        length, content = _varint(data, after_key)
        end = content + length if key & 7 == _BYTES else content
        if key & 7 not in (_VARINT, _BYTES) or key < 8 or end > limit:
            raise ValueError("not a field of a model")
        yield key >> 3, position, content, end
        position = end


def _varint(data: Buffer, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        value |= (byte & 127) << shift
        position += 1
        if byte < 128:
            return value, position
    raise ValueError("not a varint")
