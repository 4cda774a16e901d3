"""Restates our nodes as ncnn layers. docs/ncnn.md lists the parameters' ids."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from dcnops.native.library import PRECISIONS

from . import _compute
from ._checks import untraced
from ._node import Node

_FLOAT32_TAG = struct.pack("<I", 0)
_FLOAT16_TAG = struct.pack("<I", 0x01306B47)


@dataclass(frozen=True)
class Layer:
    type: str
    params: dict[int, Any]
    # Which of the node's inputs are blobs. The others are in `params` or `weights`.
    blobs: Sequence[int]
    weights: bytes = b""

    def params_text(self) -> list[str]:
        def text(key: int, value: Any) -> str:
            if isinstance(value, list):
                return f"{-23300 - key}={len(value)},{','.join(map(str, value))}"
            return f"{key}={value:.8e}" if isinstance(value, float) else f"{key}={value}"

        return [text(*item) for item in sorted(self.params.items())]


def layer(node: Node, inputs: Sequence[Tensor], fp16: bool) -> Layer:
    if len(inputs[0]) != 1:
        raise ValueError(f"{node.op_type} exports to ncnn with a batch of 1, not {len(inputs[0])}")
    attributes: dict[str, Any] = node.attributes
    if node.op_type in ("DCNv3", "DCNv4"):
        return Layer(f"dcnops.{node.op_type}", _aggregation(attributes), range(len(inputs)))
    if node.op_type.startswith("DeformableAttention"):
        return _attention(attributes, *inputs[:5])
    blobs = {"DeformableConv": 2, "DCNv2": 3}[node.op_type]
    return _convolution(attributes, blobs, fp16, *inputs[blobs:])


def blobs_of(node: Node, layer: Layer, inputs: Sequence[Tensor]) -> list[Tensor]:
    if node.op_type == "DeformableAttentionFromOffsets":
        return _at_locations(node.attributes, *inputs)
    return [inputs[index] for index in layer.blobs]


def _at_locations(attributes: dict[str, Any], *inputs: Tensor) -> list[Tensor]:
    """The value, locations and weights, as matrices. ncnn's own layers work out the locations.

    pnnx mistakes the axes of slices and broadcasts in five dimensions. But both terms of
    anchor + offset * scale are linear in a query's references, so two Linear layers give them.
    """
    value, shapes, _, offsets, weights, references = inputs
    with untraced():
        width = references.shape[2:].numel()
        # A query for each unit vector, and a last one for zero.
        basis = torch.eye(width + 1, width).view(1, width + 1, *references.shape[2:])
        zeros = torch.zeros(1, width + 1, *offsets.shape[2:])
        settings = (basis, shapes, attributes["points"], attributes.get("box_scale", 0.0))
        anchors = _compute.locations(zeros, *settings)[0].flatten(1)
        scales = _compute.locations(zeros + 1, *settings)[0].flatten(1) - anchors
        to_anchor = anchors[:-1].T.contiguous()
        to_scale = (scales[:-1] - scales[-1]).T.contiguous(), scales[-1].clone()
        columns = [tensor.shape[2:].numel() for tensor in (value, offsets, weights)]

    rows = references.flatten(2)
    locations = linear(rows, to_anchor) + offsets.flatten(2) * linear(rows, *to_scale)
    tensors = zip((value, locations, weights), columns, strict=True)
    return [tensor.reshape(-1, count) for tensor, count in tensors]


def _window(*pairs: Sequence[int]) -> dict[int, Any]:
    """From the (height, width) of the kernel, the dilation, the stride and the padding."""
    params: dict[int, Any] = {}
    for key, (height, width) in enumerate(pairs, 1):
        params |= {key: width, key + 10: height}
    return params


def _convolution(
    attributes: dict[str, Any], blobs: int, fp16: bool, weight: Tensor, bias: Tensor | None = None
) -> Layer:
    params = _window(*(attributes[k][:2] for k in ("kernel_shape", "dilations", "strides", "pads")))
    params |= {0: len(weight), 5: int(bias is not None), 6: weight.numel()}
    ours = {7: attributes["group"], 8: attributes["offset_group"]}
    if "precision" in attributes:
        ours[22] = PRECISIONS.index(attributes["precision"])
    data = _FLOAT16_TAG + _bytes(weight, "<f2") if fp16 else _FLOAT32_TAG + _bytes(weight, "<f4")
    if bias is not None:
        data += _bytes(bias, "<f4")
    if ours == {7: 1, 8: 1}:  # Stock ncnn runs this one too.
        return Layer("DeformableConv2D", params, range(blobs), data)
    return Layer("dcnops.DeformConv", params | ours, range(blobs), data)


def _aggregation(attributes: dict[str, Any]) -> dict[int, Any]:
    names = ("kernel", "dilation", "stride", "pad")
    keys = {7: "group", 18: "softmax", 19: "offset_scale", 20: "remove_center"}
    params = _window(*((attributes[f"{name}_h"], attributes[f"{name}_w"]) for name in names))
    return params | {key: attributes[name] for key, name in keys.items()}


def _attention(
    attributes: dict[str, Any],
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    _weights: Tensor,
) -> Layer:
    if locations.dim() != 5:
        raise ValueError(
            "ncnn's blobs have at most four dimensions besides the batch, so sampling_locations "
            f"must be [N,Q,M,S,2], not {list(locations.shape)}"
        )
    points = attributes.get("points") or [locations.shape[3] // len(shapes)] * len(shapes)
    levels = zip(shapes.tolist(), starts.tolist(), points, strict=True)
    table = [number for shape, start, count in levels for number in (*shape, start, count)]
    params = {7: value.shape[2], 18: attributes["softmax"], 21: table}
    return Layer("dcnops.DeformableAttention", params, (0, 3, 4))


def _bytes(tensor: Tensor, dtype: str) -> bytes:
    data: bytes = tensor.detach().cpu().numpy().astype(dtype).tobytes()
    return data + bytes(-len(data) % 4)
