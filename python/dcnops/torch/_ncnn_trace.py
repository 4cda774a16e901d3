"""Traces a model for pnnx, with a placeholder module for each use of our operators."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
import torchvision
from torch import Tensor, nn

from ._checks import untraced
from ._modules import DeformConv2d
from ._ncnn_layers import Layer, blobs_of, layer
from ._ncnn_steps import Steps
from ._node import Node

# pnnx reads TorchScript, whose tracer recent versions of PyTorch offer only under this name.
from ._private import trace

_patching = threading.RLock()


class Run:
    """What a model does with one set of inputs: its layers, their results, and its outputs."""

    def __init__(self, model: nn.Module, inputs: Sequence[Tensor]) -> None:
        self.model, self.inputs = model, inputs
        self.layers: list[Layer] = []
        self.results: list[Tensor] = []

        def record(node: Node, *tensors: Tensor) -> Tensor:
            # At full precision, as in the check: a narrow one magnifies the last bit of its input.
            result = (node.compute if "precision" in node.attributes else node.evaluate)(*tensors)
            if node.op_type != "Swish":
                self.layers.append(layer(node, tensors))
                self.results.append(result.clone())
            return result

        with _operators_as(record, model):
            self.outputs = _tensors(model(*[x.clone() for x in inputs]))

    def trace(self, fp16: bool) -> Any:
        traceable = _Traceable(self, fp16).eval()
        with _operators_as(traceable.stand_in, self.model):
            return trace(traceable, (*self.inputs,), check_trace=False)


class Placeholder(nn.Module):
    """Has a layer's inputs, weights and output shape, in steps that pnnx can run."""

    def __init__(self, weights: bytes, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = shape
        self.is_convolution = bool(weights)
        if weights:  # pnnx copies a kept module's buffers into the .bin file.
            data = torch.frombuffer(bytearray(weights), dtype=torch.float32)
            self.register_buffer("weights", data)

    def forward(self, *blobs: Tensor) -> Tensor:
        # A trace lists a module's inputs in the order of their first use.
        used = torch.stack([tensor.sum() for tensor in (*blobs, *self.buffers())]).sum()
        shape = [blobs[0].size(0), *blobs[1].shape[1:]]
        channels = 1 if self.is_convolution else -1
        shape[channels] = self.shape[channels]
        return used.expand(shape).clone()


class _Traceable(nn.Module):
    def __init__(self, run: Run, fp16: bool) -> None:
        super().__init__()
        self.model = run.model
        self.placeholders = nn.ModuleList(
            Placeholder(layer.stored_weights(fp16), result.shape)
            for layer, result in zip(run.layers, run.results, strict=True)
        )
        # pnnx finds the batch axis only near layers that it knows. This one changes no value, and
        # is dropped from the .param file. It also keeps a constant in its place among the inputs.
        self.mark = nn.ChannelShuffle(1)
        self.uses = zip(self.placeholders, run.results, strict=True)
        self.steps = Steps(self.mark)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        marked = [self._marked(x) for x in inputs]
        with self.steps:
            outputs = _tensors(self.model(*marked))
        return (*map(self._marked, outputs),)

    def _marked(self, x: Tensor) -> Tensor:
        with untraced():
            has_batch = x.dim() > 2 and len(x) == 1
        return self.mark(x) if has_batch else x.clone()

    def stand_in(self, node: Node, *tensors: Tensor) -> Tensor:
        if node.op_type == "Swish":
            x, alpha = tensors[0], node.attributes["alpha"]
            return nn.functional.silu(x) if alpha == 1 else x * torch.sigmoid(x * alpha)
        placeholder, result = next(self.uses)
        output: Tensor = placeholder(*map(self.mark, blobs_of(node, tensors, self.steps)))
        with untraced():  # The rest of the model may branch on the real values.
            output.copy_(result)
        return output


@contextmanager
def _operators_as(operator: Callable[..., Tensor], model: nn.Module) -> Iterator[None]:
    """Sends this thread's uses of our operators, and the model's of torchvision's, there."""
    thread = threading.get_ident()

    def call(node: Node, *tensors: Tensor) -> Tensor:
        return (operator if threading.get_ident() == thread else usual)(node, *tensors)

    with _patching:
        usual = Node.__call__
        # pnnx would convert that class by itself, without its groups and offset groups.
        modules = [m for m in model.modules() if type(m) is torchvision.ops.DeformConv2d]
        try:
            for module in modules:
                module.__class__ = DeformConv2d
            with mock.patch.object(Node, "__call__", call):
                yield
        finally:
            for module in modules:
                module.__class__ = torchvision.ops.DeformConv2d


def _tensors(result: object) -> list[Tensor]:
    if isinstance(result, Mapping):
        result = [*result.values()]
    if isinstance(result, list | tuple):
        return [tensor for item in result for tensor in _tensors(item)]
    return [result] if isinstance(result, Tensor) else []
