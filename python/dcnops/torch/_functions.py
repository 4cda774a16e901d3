"""The operators as functions: each checks its arguments and describes its ONNX node."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from . import _compute
from ._checks import IntOrPair, expect_shape, quotient, sizes
from ._node import Node
from ._window import Window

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
) -> Tensor:
    """DCNv2, or DCNv1 without a mask, with the arguments of torchvision.ops.deform_conv2d.

    input is [N,C,H,W], offset [N,OG*K*2,Ho,Wo] as (dy, dx) and mask [N,OG*K,Ho,Wo]. The numbers
    of groups and of offset groups follow from the shapes.
    """
    batch, channels, height, width = sizes("input", input, 4)
    outputs, group_channels, *kernel = sizes("weight", weight, 4)
    window = Window.of(kernel, stride, padding, dilation)
    groups = quotient("input's channels", channels, "weight's second extent", group_channels)
    offset_groups = quotient(
        "offset's channels", sizes("offset", offset, 4)[1], "twice the taps", 2 * window.taps
    )
    quotient("input's channels", channels, "the offset groups", offset_groups)
    quotient("weight's first extent", outputs, "the groups", groups)
    size = window.output_size(height, width)
    expect_shape("offset", offset, [batch, offset_groups * window.taps * 2, *size])
    if mask is not None:
        expect_shape("mask", mask, [batch, offset_groups * window.taps, *size])
    if bias is not None:
        expect_shape("bias", bias, [outputs])

    compute = partial(
        _compute.deform_conv, window=window, groups=groups, offset_groups=offset_groups
    )
    node = Node(
        "DeformableConv" if mask is None else "DCNv2",
        {
            "kernel_shape": [*window.kernel],
            "strides": [*window.stride],
            "pads": [*window.padding, *window.padding],
            "dilations": [*window.dilation],
            "group": groups,
            "offset_group": offset_groups,
        },
        (lambda x, offset, *rest: compute(x, offset, None, *rest)) if mask is None else compute,
        lambda x, offset, *_: (x[0], outputs, offset[2], offset[3]),
    )
    return node(*(tensor for tensor in (input, offset, mask, weight, bias) if tensor is not None))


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
    window = Window.of(kernel_size, stride, padding, dilation)
    points, pixels = _points_and_pixels(input, window, remove_center)
    expect_shape("offset", offset, [*pixels, groups * points * 2])
    expect_shape("mask", mask, [*pixels, groups * points])

    def unpack(offset: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return offset.unflatten(3, (groups, points, 2)), mask.unflatten(3, (groups, points))

    node = _grouped_node(
        "DCNv3", unpack, input, window, groups, offset_scale, remove_center, softmax
    )
    return node(input, offset, mask)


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
    window = Window.of(kernel_size, stride, padding, dilation)
    points, pixels = _points_and_pixels(input, window, remove_center)
    used = groups * points * 3
    row = sizes("offset_mask", offset_mask, 4)[3]
    if row < used:
        raise ValueError(f"offset_mask must have at least {used} channels, but has {row}")
    expect_shape("offset_mask", offset_mask, [*pixels, row])

    def unpack(offset_mask: Tensor) -> tuple[Tensor, Tensor]:
        rows = offset_mask[..., :used].unflatten(3, (groups, points * 3))
        return rows[..., : points * 2].unflatten(4, (points, 2)), rows[..., points * 2 :]

    node = _grouped_node(
        "DCNv4", unpack, input, window, groups, offset_scale, remove_center, softmax
    )
    return node(input, offset_mask)


def _points_and_pixels(input: Tensor, window: Window, remove_center: bool) -> tuple[int, list[int]]:
    batch, height, width, _ = sizes("input", input, 4)
    points = window.taps - bool(remove_center)
    if points == 0:
        raise ValueError("remove_center leaves a 1x1 kernel with no points")
    return points, [batch, *window.output_size(height, width)]


def _grouped_node(
    op_type: str,
    unpack: Callable[..., tuple[Tensor, Tensor]],
    input: Tensor,
    window: Window,
    groups: int,
    offset_scale: float,
    remove_center: bool,
    softmax: bool,
) -> Node:
    channels = sizes("input", input)[3]
    geometry = {
        "kernel": window.kernel,
        "stride": window.stride,
        "pad": window.padding,
        "dilation": window.dilation,
    }
    return Node(
        op_type,
        {
            **{f"{name}_h": height for name, (height, _) in geometry.items()},
            **{f"{name}_w": width for name, (_, width) in geometry.items()},
            "group": int(groups),
            "group_channels": quotient("input's channels", channels, "groups", groups),
            "offset_scale": float(offset_scale),
            "remove_center": int(remove_center),
            "softmax": int(softmax),
        },
        lambda x, *packed: _compute.dcn_v3(
            x,
            *unpack(*packed),
            window=window,
            offset_scale=offset_scale,
            remove_center=remove_center,
            softmax=softmax,
        ),
        lambda x, offset, *_: (x[0], offset[1], offset[2], channels),
    )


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
    batch, _, heads, head_channels = sizes("value", value, 4)
    spatial_shapes = shapes_tensor(spatial_shapes, value.device)
    levels = int(sizes("spatial_shapes", spatial_shapes, 2)[0])
    expect_shape("spatial_shapes", spatial_shapes, [levels, 2])
    if level_start_index is None:
        areas = spatial_shapes[:, 0] * spatial_shapes[:, 1]
        level_start_index = areas.cumsum(0, dtype=areas.dtype) - areas
    expect_shape("level_start_index", level_start_index, [levels])
    _, queries, _, *samples, _ = sizes("sampling_locations", sampling_locations, 5, 6)
    if len(samples) == 2:
        if points is not None:
            raise ValueError("points needs sampling_locations of shape [N,Q,M,S,2]")
        samples[0] = levels
    expect_shape("sampling_locations", sampling_locations, [batch, queries, heads, *samples, 2])
    expect_shape("attention_weights", attention_weights, [batch, queries, heads, *samples])

    total = math.prod(samples)
    if points is None:
        points = [quotient("the points per head", total, "the levels", levels)] * levels
    elif len(points) != levels or sum(points) != total or min(points) < 1:
        raise ValueError(f"points must be {levels} positive counts that sum to {total}: {points}")
    attributes: dict[str, int | float | list[int]] = {"softmax": int(softmax)}
    if len(samples) == 1:
        attributes["points"] = [int(count) for count in points]

    node = Node(
        "DeformableAttention",
        attributes,
        partial(_compute.attention, points=points, softmax=softmax),
        lambda value, _shapes, _starts, locations, _: (
            value[0],
            locations[1],
            heads * head_channels,
        ),
    )
    return node(value, spatial_shapes, level_start_index, sampling_locations, attention_weights)


def shapes_tensor(spatial_shapes: SpatialShapes, device: torch.device) -> Tensor:
    """[L,2] from (H, W) pairs, in a way that keeps traced and symbolic extents dynamic."""
    if isinstance(spatial_shapes, Tensor):
        return spatial_shapes

    def scalar(size: int | Tensor) -> Tensor:
        return size if isinstance(size, Tensor) else torch.scalar_tensor(size, dtype=torch.int64)

    return torch.stack([torch.stack([*map(scalar, level)]) for level in spatial_shapes]).to(device)


def swish(input: Tensor, alpha: float = 1.0) -> Tensor:
    """input * sigmoid(alpha * input)."""
    node = Node("Swish", {"alpha": float(alpha)}, partial(_compute.swish, alpha=alpha), lambda x: x)
    return node(input)
