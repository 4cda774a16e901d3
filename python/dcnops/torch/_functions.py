"""The operators as functions: each checks its arguments and describes its ONNX node."""

# Older versions of torch.compile cannot evaluate the annotations of an inner function.
from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from dcnops._native import rules
from dcnops._native.rules import IntOrPair
from dcnops._schema import Window

from . import _compute
from ._checks import check_precision, check_tensors, on_shapes, sizes
from ._native import flat
from ._node import Node

SpatialShapes: TypeAlias = Tensor | Sequence[Sequence[int]]


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    mask: Tensor | None = None,
    *,
    precision: str = "full",
) -> Tensor:
    """DCNv2, or DCNv1 without a mask, with the arguments of torchvision.ops.deform_conv2d.

    input is [N,C,H,W], offset [N,OG*K*2,Ho,Wo] as (dy, dx) and mask [N,OG*K,Ho,Wo]. The numbers
    of groups and of offset groups follow from the shapes. `precision` may be bits16 or bits8, which
    permit narrower and faster products.
    """
    check_precision(precision)
    named = {"input": input, "offset": offset, "mask": mask, "weight": weight, "bias": bias}
    check_tensors("mask bias", **named)
    for name, tensor in named.items():
        if tensor is not None and not tensor.is_floating_point():
            raise TypeError(f"{name} must hold floating-point numbers, not {tensor.dtype}")
    tensors = (*named.values(),)
    window, groups, offset_groups = on_shapes(rules.convolution, tensors, stride, padding, dilation)
    outputs = sizes("weight", weight)[0]

    def in_order(x: Tensor, offset: Tensor, *rest: Tensor) -> tuple[Tensor | None, ...]:
        """All five, from those that the node has."""
        return x, offset, *[None] * (mask is None), *rest, *[None] * (bias is None)

    def native(*inputs: Tensor) -> Tensor:
        # torchvision's output is contiguous, and models count on it unless they were converted.
        channels_last = is_channels_last(input) and is_channels_last(weight)
        settings = (flat(window), precision, channels_last)
        return torch.ops.dcnops.deform_conv2d.default(*in_order(*inputs), *settings)

    node = Node(
        "DeformableConv" if mask is None else "DCNv2",
        {
            **window.as_lists(),
            "group": groups,
            "offset_group": offset_groups,
            **({} if precision == "full" else {"precision": precision}),
        },
        lambda *inputs: _compute.deform_conv(
            *in_order(*inputs), window=window, groups=groups, offset_groups=offset_groups
        ),
        native,
        lambda x, offset, *_: (x[0], outputs, offset[2], offset[3]),
    )
    return node(*[tensor for tensor in tensors if tensor is not None])


def is_channels_last(tensor: Tensor) -> bool:
    """By the strides, which also tell a converted 1x1 kernel from a contiguous one."""
    return bool(tensor.stride(1) == 1 and tensor.stride(3) != 1)


def dcn_v3(
    input: Tensor,
    offset: Tensor,
    mask: Tensor,
    *,
    kernel_size: IntOrPair,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    offset_scale: float = 1.0,
    remove_center: bool = False,
    softmax: bool = False,
) -> Tensor:
    """InternImage's DCNv3 operator.

    input is [N,H,W,C], offset [N,Ho,Wo,G*P*2] as (dx, dy) and mask [N,Ho,Wo,G*P]. The P points run
    down the kernel's columns. `softmax` normalises each group's mask first.
    """
    check_tensors(input=input, offset=offset, mask=mask)
    window = on_shapes(rules.window, (), kernel_size, stride, padding, dilation)
    return _aggregate(input, offset, mask, window, groups, offset_scale, remove_center, softmax)


def dcn_v4(
    input: Tensor,
    offset_mask: Tensor,
    *,
    kernel_size: IntOrPair,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    offset_scale: float = 1.0,
    remove_center: bool = False,
    softmax: bool = False,
) -> Tensor:
    """The DCNv4 operator: `dcn_v3` with one packed tensor.

    offset_mask is [N,Ho,Wo,L]. Each group holds its 2P offsets and then its P weights. Whatever
    follows the last group is padding.
    """
    check_tensors(input=input, offset_mask=offset_mask)
    window = on_shapes(rules.window, (), kernel_size, stride, padding, dilation)
    settings = (window, groups, offset_scale, remove_center, softmax)
    return _aggregate(input, offset_mask, None, *settings)


def _aggregate(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    window: Window,
    groups: int,
    offset_scale: float,
    remove_center: bool,
    softmax: bool,
) -> Tensor:
    """DCNv3, or DCNv4 without a mask."""
    points = on_shapes(rules.aggregation, (input, offset, mask), window, groups, remove_center)
    channels = sizes("input", input)[3]

    def compute(x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            rows = offset[..., : groups * points * 3].unflatten(3, (groups, points * 3))
            offset, mask = (
                rows[..., : points * 2].unflatten(4, (points, 2)),
                rows[..., points * 2 :],
            )
        else:
            offset, mask = (
                offset.unflatten(3, (groups, points, 2)),
                mask.unflatten(3, (groups, points)),
            )
        return _compute.dcn_v3(x, offset, mask, window, offset_scale, remove_center, softmax)

    def native(x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        kernel = torch.ops.dcnops.dcn_v4 if mask is None else torch.ops.dcnops.dcn_v3
        settings = (int(groups), float(offset_scale), bool(remove_center), bool(softmax))
        return kernel.default(x, offset, mask, flat(window), *settings)

    node = Node(
        "DCNv4" if mask is None else "DCNv3",
        {
            **window.by_axis(),
            "group": int(groups),
            "group_channels": int(channels // groups),
            "offset_scale": float(offset_scale),
            "remove_center": int(remove_center),
            "softmax": int(softmax),
        },
        compute,
        native,
        lambda x, offset, *_: (x[0], offset[1], offset[2], channels),
    )
    return node(input, offset) if mask is None else node(input, offset, mask)


def deformable_attention(
    value: Tensor,
    spatial_shapes: SpatialShapes,
    level_start_index: Tensor | None,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    *,
    points: Sequence[int] | None = None,
    softmax: bool = False,
) -> Tensor:
    """Multi-scale deformable attention: value [N,T,M,D] -> [N,Q,M*D].

    spatial_shapes holds each level's (H, W). Without level_start_index, the levels follow one
    another. Locations are (x, y), with 0 and 1 at a level's outer edges: [N,Q,M,L,P,2] with weights
    [N,Q,M,L,P], or [N,Q,M,S,2] with weights [N,Q,M,S], where `points` gives each level's share of
    S (by default, equal ones). `softmax` normalises each head's weights first.
    """
    check_tensors(sampling_locations=sampling_locations)
    tensors = (sampling_locations, attention_weights, None)
    return _attend(value, spatial_shapes, level_start_index, *tensors, points, softmax, 0.0)


def deformable_attention_from_offsets(
    value: Tensor,
    spatial_shapes: SpatialShapes,
    level_start_index: Tensor | None,
    sampling_offsets: Tensor,
    attention_weights: Tensor,
    reference_points: Tensor,
    *,
    points: Sequence[int] | None = None,
    softmax: bool = False,
    box_scale: float = 0.5,
) -> Tensor:
    """`deformable_attention`, which works out the locations itself.

    reference_points is [N or 1, Q, L or 1, 2 or 4]. From a point (x, y), a location is
    point + offset / (W, H) of its level. From a box (x, y, w, h), it is
    (x, y) + offset * (w, h) * box_scale / the level's points.
    """
    check_tensors(sampling_offsets=sampling_offsets, reference_points=reference_points)
    tensors = (sampling_offsets, attention_weights, reference_points)
    return _attend(value, spatial_shapes, level_start_index, *tensors, points, softmax, box_scale)


def _attend(
    value: Tensor,
    spatial_shapes: SpatialShapes,
    starts: Tensor | None,
    locations: Tensor,
    weights: Tensor,
    references: Tensor | None,
    points: Sequence[int] | None,
    softmax: bool,
    box_scale: float,
) -> Tensor:
    """With references, the locations are offsets."""
    check_tensors(
        "level_start_index", value=value, level_start_index=starts, attention_weights=weights
    )
    shapes = shapes_tensor(spatial_shapes, value.device)
    for name, table in (("spatial_shapes", shapes), ("level_start_index", starts)):
        if table is not None and table.is_floating_point():
            raise TypeError(f"{name} must hold integers, not {table.dtype}")
    tensors = (value, shapes, starts, locations, weights, references)
    counts = on_shapes(rules.attention, tensors, points)
    if starts is None:
        areas = shapes[:, 0] * shapes[:, 1]
        starts = areas.cumsum(0, dtype=areas.dtype) - areas
    _, _, heads, head_channels = sizes("value", value)

    def compute(*inputs: Tensor) -> Tensor:
        value, shapes, starts, where, weights = inputs[:5]
        if references is not None:
            where = _compute.locations(where, inputs[5], shapes, counts, box_scale)
        tensors = (value, shapes, starts, where, weights)
        return _compute.attention(*tensors, points=counts, softmax=softmax)

    def native(*inputs: Tensor) -> Tensor:
        value, shapes, starts, where, weights, anchors = (*inputs, None)[:6]
        tensors = (value, where, weights, anchors, shapes, starts)
        settings = (counts, bool(softmax), float(box_scale))
        return torch.ops.dcnops.deformable_attention.default(*tensors, *settings)

    attributes: dict[str, Any] = {"softmax": int(softmax)}
    if len(sizes("locations", locations)) == 5:
        attributes["points"] = counts
    if references is not None and sizes("reference_points", references)[3] == 4:
        attributes["box_scale"] = float(box_scale)
    node = Node(
        "DeformableAttention" if references is None else "DeformableAttentionFromOffsets",
        attributes,
        compute,
        native,
        lambda value, _shapes, _starts, where, *_: (value[0], where[1], heads * head_channels),
        indices=(1, 2),
    )
    inputs = (value, shapes, starts, locations, weights)
    return node(*inputs) if references is None else node(*inputs, references)


def shapes_tensor(spatial_shapes: SpatialShapes, device: torch.device) -> Tensor:
    """[L,2] from (H, W) pairs, in a way that keeps traced and symbolic extents dynamic."""
    if isinstance(spatial_shapes, Tensor):
        return spatial_shapes
    if not torch.jit.is_tracing() and not torch.compiler.is_compiling():
        return torch.tensor([[*map(int, level)] for level in spatial_shapes], device=device)

    def scalar(size: int | Tensor) -> Tensor:
        return size if isinstance(size, Tensor) else torch.scalar_tensor(size, dtype=torch.int64)

    return torch.stack([torch.stack([*map(scalar, level)]) for level in spatial_shapes]).to(device)


def swish(input: Tensor, alpha: float = 1.0) -> Tensor:
    """input * sigmoid(alpha * input)."""
    check_tensors(input=input)
    node = Node(
        "Swish",
        {"alpha": float(alpha)},
        partial(_compute.swish, alpha=alpha),
        lambda x: torch.ops.dcnops.swish.default(x, float(alpha)),
        lambda x: x,
    )
    return node(input)
