"""Makes sparse weights dense, as ONNX Runtime does when it loads them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from dcnops._errors import ModelError

_MAX_ELEMENTS = 2**29  # in all, as a small file must not unfold into a huge model


def make_dense(parts: Sequence[Any]) -> None:
    """`parts` are all the messages of a model."""
    stored = [part for part in parts if isinstance(part, onnx.SparseTensorProto)]
    if sum(abs(math.prod(tensor.dims)) for tensor in stored) > _MAX_ELEMENTS:
        raise ModelError("the sparse tensors are too large to be made dense")
    for part in parts if stored else ():
        if isinstance(part, onnx.GraphProto):
            part.initializer.extend(map(_dense, part.sparse_initializer))
            part.ClearField("sparse_initializer")
        elif isinstance(part, onnx.AttributeProto) and part.name == "sparse_value":
            part.CopyFrom(onnx.helper.make_attribute("value", _dense(part.sparse_tensor)))


def _dense(tensor: onnx.SparseTensorProto) -> onnx.TensorProto:
    try:
        if onnx.TensorProto.EXTERNAL in (tensor.values.data_location, tensor.indices.data_location):
            raise ValueError
        values, indices = map(onnx.numpy_helper.to_array, (tensor.values, tensor.indices))
        array = np.zeros(tuple(tensor.dims), values.dtype)
        if len(indices) != len(values) or (indices < 0).any():
            raise IndexError
        if indices.ndim == 2:  # a row of coordinates for each value
            indices = np.ravel_multi_index(tuple(indices.T), array.shape)
        array.reshape(-1)[indices] = values
        return onnx.numpy_helper.from_array(array, tensor.values.name)
    except (LookupError, TypeError, ValueError):
        raise ModelError(f"the sparse tensor '{tensor.values.name}' cannot be read") from None
