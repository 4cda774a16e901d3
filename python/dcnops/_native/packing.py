"""Keeps a convolution's packed weights for as long as the weights themselves live.

Weights change in place without notice: PyTorch's `weight.data.mul_()` does not even move the
version counter. So each call compares a fingerprint of their bytes, which costs one read of them.
"""

import weakref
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


def packed(host: Host, operator: Any, weight: Array, bias: Array) -> Packed:
    owner = host.owner(weight)
    if (entries := _cache.get(id(owner))) is None:
        entries = _cache[id(owner)] = {}
        weakref.finalize(owner, _cache.pop, id(owner), None)
    key = operator, host.address(weight)
    content = _fingerprint(host, weight), None if bias is None else _fingerprint(host, bias)
    entry = entries.get(key)
    if entry is None or entry[0] != content:
        # Into new memory, since another thread may still be reading the old.
        entry = entries[key] = content, _pack(host, operator, weight, bias)
    return entry[1]


def _fingerprint(host: Host, array: Array) -> tuple[Any, ...]:
    form = host.form(array)
    return form, library().dcnops_fingerprint(host.address(array), span(form))


def _pack(host: Host, operator: Any, weight: Array, bias: Array) -> Packed:
    if bias is not None and bias.dtype != weight.dtype:
        weight, bias = host.widened(weight), host.widened(bias)
    weight, bias = host.dense(weight), None if bias is None else host.dense(bias)
    storage = np.empty(library().dcnops_packed_bytes(operator), np.uint8)
    result = Packed(storage.ctypes.data, storage.size, storage)
    arguments = (*_bytes(host, weight), *_bytes(host, bias), result.address, result.bytes)
    checked(library().dcnops_pack, operator, TYPES[weight.itemsize], *arguments)
    return result


def _bytes(host: Host, array: Array) -> tuple[int | None, int]:
    return (None, 0) if array is None else (host.address(array), array.nbytes)
