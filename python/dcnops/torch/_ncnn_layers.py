"""Restates our nodes as ncnn layers. docs/ncnn.md lists the parameters' ids."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from dcnops._schema import PRECISIONS

from ._checks import untraced
from ._ncnn_steps import Steps
from ._node import Node

_FLOAT32_TAG = struct.pack("<I", 0)
_FLOAT16_TAG = struct.pack("<I", 0x01306B47)
_CONVOLUTION_BLOBS = {"DeformableConv": 2, "DCNv2": 3}


@dataclass(frozen=True)
class Layer:
    type: str
    params: dict[int, Any]
    weights: bytes = b""
    bias: bytes = b""

    def stored_weights(self, fp16: bool) -> bytes:
        if not self.weights:
            return b""
        if not fp16:
            return _FLOAT32_TAG + self.weights + self.bias
        halves = np.frombuffer(self.weights, "<f4").astype("<f2").tobytes()
        return _FLOAT16_TAG + halves + bytes(-len(halves) % 4) + self.bias

    def params_text(self) -> list[str]:
        def text(key: int, value: Any) -> str:
            if isinstance(value, list):
                return f"{-23300 - key}={len(value)},{','.join(map(str, value))}"
            return f"{key}={value:.8e}" if isinstance(value, float) else f"{key}={value}"

        return [text(*item) for item in sorted(self.params.items())]


def layer(node: Node, inputs: Sequence[Tensor]) -> Layer:
    if node.op_type in _CONVOLUTION_BLOBS:
        return _convolution(node.attributes, *inputs[_CONVOLUTION_BLOBS[node.op_type] :])
    if node.op_type.startswith("DeformableAttention"):
        return _attention(node.attributes, *inputs[:4])
    return Layer(f"dcnops.{node.op_type}", _aggregation(node.attributes))


def blobs_of(node: Node, inputs: Sequence[Tensor], steps: Steps) -> Sequence[Tensor]:
    """The layer's inputs. The node's others are in its parameters or its weights."""
    if not node.op_type.startswith("DeformableAttention"):
        image, *rest = inputs[: _CONVOLUTION_BLOBS.get(node.op_type)]
        # ncnn uses a single frame for the whole batch, and has no constants with a batch.
        return [image, *[steps.frames.get(tensor, tensor) for tensor in rest]]
    value, shapes, _, where, weights, *references = inputs
    if references:
        where = _locations(node.attributes, shapes, where, *references)
    with untraced():
        tensors = [(tensor, tensor.shape) for tensor in (value, where, weights)]
    return [steps.rows(tensor, shape) for tensor, shape in tensors]


def _locations(
    attributes: dict[str, Any], shapes: Tensor, offsets: Tensor, references: Tensor
) -> Tensor:
    """As [N,Q,M,S,2], in steps that `Steps.rows` can restate for ncnn's own layers."""
    with untraced():
        points = _points(attributes, shapes, offsets)
        levels = [level for level, count in enumerate(points) for _ in range(count)]
        rows = levels if references.shape[2] > 1 else [0]
        is_box = references.shape[3] == 4
        box_scales = [[attributes.get("box_scale", 0) / points[level]] for level in levels]
        scales = offsets.new_tensor(box_scales) if is_box else 1 / shapes[levels].flip(1)
        shape = (len(offsets), -1, offsets.shape[2], len(levels), 2)
    anchors, shifts = references.unsqueeze(2)[:, :, :, rows], offsets.reshape(shape) * scales
    return anchors[..., :2] + shifts * anchors[..., 2:] if is_box else anchors + shifts


def _points(attributes: dict[str, Any], shapes: Tensor, where: Tensor) -> list[int]:
    """Those of each level. Locations of [N,Q,M,L,P,2] have no attribute for that."""
    return attributes.get("points") or [where.shape[4]] * len(shapes)


def _window(*pairs: Sequence[int]) -> dict[int, Any]:
    """From the (height, width) of the kernel, the dilation, the stride and the padding."""
    params: dict[int, Any] = {}
    for key, (height, width) in enumerate(pairs, 1):
        params |= {key: width, key + 10: height}
    return params


def _convolution(attributes: dict[str, Any], weight: Tensor, bias: Tensor | None = None) -> Layer:
    params = _window(*(attributes[k][:2] for k in ("kernel_shape", "dilations", "strides", "pads")))
    params |= {0: len(weight), 5: int(bias is not None), 6: weight.numel()}
    ours = {7: attributes["group"], 8: attributes["offset_group"]}
    if "precision" in attributes:
        ours[22] = PRECISIONS.index(attributes["precision"])
    data = [_bytes(tensor) for tensor in (weight, bias) if tensor is not None]
    if ours == {7: 1, 8: 1}:  # Stock ncnn runs this one too.
        return Layer("DeformableConv2D", params, *data)
    return Layer("dcnops.DeformConv", params | ours, *data)


def _aggregation(attributes: dict[str, Any]) -> dict[int, Any]:
    names = ("kernel", "dilation", "stride", "pad")
    keys = {7: "group", 18: "softmax", 19: "offset_scale", 20: "remove_center"}
    params = _window(*((attributes[f"{name}_h"], attributes[f"{name}_w"]) for name in names))
    return params | {key: attributes[name] for key, name in keys.items()}


def _attention(
    attributes: dict[str, Any], value: Tensor, shapes: Tensor, starts: Tensor, where: Tensor
) -> Layer:
    points = _points(attributes, shapes, where)
    levels = zip(shapes.tolist(), starts.tolist(), points, strict=True)
    table = [number for shape, start, count in levels for number in (*shape, start, count)]
    params = {7: value.shape[2], 18: attributes["softmax"], 21: table}
    return Layer("dcnops.DeformableAttention", params)


def _bytes(tensor: Tensor) -> bytes:
    data: bytes = tensor.detach().cpu().numpy().astype("<f4").tobytes()
    return data
