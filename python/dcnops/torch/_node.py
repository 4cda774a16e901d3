"""Runs an operator, on our kernel or in PyTorch. During an ONNX export, records it as one node."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dcnops._native.library import Refused
from dcnops._schema import DOMAIN

from . import _native
from ._private import is_exported_to_onnx, untraced

OPSET = 1
# TorchScript's exporter reads an attribute's type from the end of its name.
_SUFFIXES = {int: "i", list: "i", float: "f", str: "s"}
_ONNX_TYPES = {"Float": 1, "Half": 10}
_LOG = logging.getLogger("dcnops.torch")


def report_fallback(what: str, reason: str) -> None:
    if not torch.compiler.is_dynamo_compiling():  # It would break the graph.
        _LOG.info("%s does not run on dcnops's kernel: %s", what, reason)


@dataclass
class Node:
    """One use of an operator. Its output has the type of its first input."""

    op_type: str
    attributes: dict[str, int | float | str | list[int]]
    # The output's values, from the inputs in the node's order.
    compute: Callable[..., Tensor]
    # The same, from our kernel.
    native: Callable[..., Tensor]
    # The output's shape, from the inputs' shapes. It may pick extents but not calculate with
    # them, because TorchScript's exporter gives None for a dynamic one.
    shape: Callable[..., Sequence[Any]]
    # Which inputs hold integers.
    indices: tuple[int, ...] = ()

    def __call__(self, *inputs: Tensor) -> Tensor:
        dtype = inputs[0].dtype
        if not dtype.is_floating_point:
            raise TypeError(f"{self.op_type} takes floating-point input, not {dtype}")
        if not is_exported_to_onnx():
            return self.evaluate(*inputs)
        if dtype == torch.float64:
            raise TypeError(f"{self.op_type} exports as float32 or float16, not as {dtype}")
        # A node's tensors have one type, and no coordinate may lose bits to it.
        is_half = all(x.dtype == torch.float16 for x in inputs if x.is_floating_point())
        tensors = [_cast(x, torch.float16 if is_half else torch.float32) for x in inputs]
        return _cast(self._record(tensors), dtype)

    def _record(self, tensors: list[Tensor]) -> Tensor:
        if torch.jit.is_tracing():
            return _TorchScriptNode.apply(self, *tensors)
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::{self.op_type}",
            tensors,
            self.attributes,
            dtype=tensors[0].dtype,
            shape=self.shape(*(tensor.shape for tensor in tensors)),
            version=OPSET,
        )

    def evaluate(self, *inputs: Tensor) -> Tensor:
        """Computes in at least float32, as the kernels do: 16 bits are too few for a coordinate."""
        dtype = inputs[0].dtype
        reason = _native.obstacle([t for i, t in enumerate(inputs) if i not in self.indices])
        if reason is None:
            try:
                return _cast(self.native(*map(_native.readable, inputs)), dtype)
            except Refused as error:  # beyond the library's limits
                reason = str(error)
        report_fallback(self.op_type, reason)
        wide = torch.float64 if dtype == torch.float64 else torch.float32
        return _cast(self.compute(*(_cast(tensor, wide) for tensor in inputs)), dtype)


_OWN_CALL = Node.__call__


def is_recorded() -> bool:
    """Whether an export wants nodes: ONNX's, or ncnn's, which takes over the calls of `Node`."""
    return is_exported_to_onnx() or Node.__call__ is not _OWN_CALL


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    # A trace would record even a cast that changes nothing.
    return tensor.to(dtype) if tensor.is_floating_point() and tensor.dtype != dtype else tensor


class _TorchScriptNode(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, node: Node, *inputs: Tensor) -> Tensor:
        with untraced():  # The exporter would try to inline the steps, and fail on some.
            output = node.evaluate(*inputs)
        return output.clone()  # It also insists that the last step be a traced one.

    @staticmethod
    def symbolic(graph: Any, node: Node, *inputs: Any) -> Any:
        attributes = {f"{k}_{_SUFFIXES[type(v)]}": v for k, v in node.attributes.items()}
        # The exporter turns some float steps into double ones, as linspace of a traced extent.
        dtype = _ONNX_TYPES.get(inputs[0].type().scalarType(), _ONNX_TYPES["Float"])
        operands = [
            graph.op("Cast", value, to_i=dtype) if value.type().scalarType() == "Double" else value
            for value in inputs
        ]
        output = graph.op(f"{DOMAIN}::{node.op_type}", *operands, **attributes)
        # Later operators may need the rank or the channel count to export at all.
        shapes = [value.type().varyingSizes() for value in inputs]
        return output.setType(inputs[0].type().with_sizes(list(node.shape(*shapes))))
