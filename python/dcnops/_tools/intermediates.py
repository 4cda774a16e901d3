"""Runs a model with the plug-in, and looks at its intermediate values."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import onnx

from dcnops._graph import loading, saving
from dcnops._ort import cpu_session

Key = TypeVar("Key")
Runner = Callable[[cpu_session.Arrays], dict[str, Any]]


def evaluate(
    model: onnx.ModelProto,
    feeds: cpu_session.Arrays,
    extra: Iterable[str] = (),
    optimize: bool = False,
) -> dict[str, Any]:
    """The outputs, and the values of the main graph that are named in `extra`."""
    with opened(model, extra, optimize) as run:
        return run(feeds)


@contextlib.contextmanager
def opened(
    model: onnx.ModelProto, extra: Iterable[str] = (), optimize: bool = False
) -> Iterator[Runner]:
    """`evaluate` for several inputs, in one session."""
    probe = loading.parse(model)
    present = {output.name for output in model.graph.output}
    probe.graph.output.extend(onnx.ValueInfoProto(name=n) for n in sorted({*extra} - present))
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}

    def cast(feeds: cpu_session.Arrays) -> cpu_session.Arrays:
        return {
            name: array.astype(onnx.helper.tensor_dtype_to_np_dtype(types[name]), copy=False)
            for name, array in feeds.items()
        }

    options = cpu_session.session_options(plugin=True, optimize=optimize)
    with saving.serialized(probe) as source:
        session = cpu_session.open_session(source, options)
        yield lambda feeds: cpu_session.run(session, cast(feeds))


def batches(sizes: Mapping[Key, int]) -> Iterator[list[Key]]:
    """As many keys at a time as memory comfortably holds the bytes of."""
    batch, total = list[Key](), 0
    for key, size in sizes.items():
        if batch and total + size > cpu_session.physical_memory() // 16:
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += size
    if batch:
        yield batch
