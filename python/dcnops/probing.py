"""Runs a model with the plug-in, and looks at its intermediate values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import onnx

from dcnops import loading, running, saving

Key = TypeVar("Key")


def evaluate(
    model: onnx.ModelProto, feeds: running.Arrays, extra: Iterable[str] = (), optimize: bool = False
) -> dict[str, Any]:
    """The outputs, and the values of the main graph that are named in `extra`."""
    probe = loading.parse(model)
    present = {output.name for output in model.graph.output}
    probe.graph.output.extend(onnx.ValueInfoProto(name=n) for n in sorted({*extra} - present))
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    cast = {
        name: array.astype(onnx.helper.tensor_dtype_to_np_dtype(types[name]), copy=False)
        for name, array in feeds.items()
    }
    options = running.session_options(plugin=True, optimize=optimize)
    with saving.serialized(probe) as source:
        return running.run(running.open_session(source, options), cast)


def batches(sizes: Mapping[Key, int]) -> Iterator[list[Key]]:
    """As many keys at a time as memory comfortably holds the bytes of."""
    batch, total = list[Key](), 0
    for key, size in sizes.items():
        if batch and total + size > running.physical_memory() // 16:
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += size
    if batch:
        yield batch
