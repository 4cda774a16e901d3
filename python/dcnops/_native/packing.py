"""Keeps a convolution's packed weights for as long as the weights themselves live.

Weights change in place without notice: PyTorch's `weight.data.mul_()` does not even move the
version counter. So each call compares a fingerprint of their bytes, which costs one read of them.
"""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .library import checked, library
from .views import TYPES, Array, Host, span


class Packed(NamedTuple):
    address: int
    bytes: int
    storage: Any


# By the id of the weights' owner; then by the operator and the weights' place in the owner.
_cache: dict[int, dict[Any, tuple[Any, Packed]]] = {}


def packed(host: Host, operator: Any, filter: Sequence[Array]) -> Packed:
    weight = filter[-2]
    owner = host.owner(weight)
    if (entries := _cache.get(id(owner))) is None:
        entries = _cache[id(owner)] = {}
        weakref.finalize(owner, _cache.pop, id(owner), None)
    key = operator, host.address(weight)
    content = [None if array is None else _fingerprint(host, array) for array in filter]
    entry = entries.get(key)
    if entry is None or entry[0] != content:
        # Into new memory, since another thread may still be reading the old.
        entry = entries[key] = content, _pack(host, operator, filter)
    return entry[1]


def _fingerprint(host: Host, array: Array) -> tuple[Any, ...]:
    form = host.form(array)
    return form, library().dcnops_fingerprint(host.address(array), span(form))


def _pack(host: Host, operator: Any, filter: Sequence[Array]) -> Packed:
    if len({array.dtype for array in filter if array is not None}) > 1:
        filter = [None if array is None else host.widened(array) for array in filter]
    filter = [None if array is None else host.dense(array) for array in filter]
    storage = np.empty(library().dcnops_packed_bytes(operator), np.uint8)
    result = Packed(storage.ctypes.data, storage.size, storage)
    spans = [number for array in filter for number in _bytes(host, array)]
    pack = library().dcnops_pack if len(filter) == 2 else library().dcnops_pack_module
    checked(pack, operator, TYPES[filter[0].itemsize], *spans, result.address, result.bytes)
    return result


def _bytes(host: Host, array: Array) -> tuple[int | None, int]:
    return (None, 0) if array is None else (host.address(array), array.nbytes)
