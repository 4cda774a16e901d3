"""The operators' values, in differentiable PyTorch that runs on any device."""

from collections.abc import Sequence

import torch
import torchvision  # noqa: F401  Registers its operators.
from torch import Tensor
from torch.nn.functional import grid_sample

from dcnops._native import rules
from dcnops._schema import Window

from ._checks import sizes
from ._private import check_as_it_runs

# Looked up once, because a swapped module points this name back at dcnops while it runs.
TORCHVISION_KERNEL = torch.ops.torchvision.deform_conv2d
_FAR_OUTSIDE = 1e9


def deform_conv(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    window: Window,
    groups: int,
    offset_groups: int,
) -> Tensor:
    if not torch.jit.is_tracing():  # A trace is for a converter, which should see the bare kernel.
        offset = offset.nan_to_num(_FAR_OUTSIDE)  # The kernel would make an address of a NaN.
    return TORCHVISION_KERNEL(
        x,
        weight,
        offset,
        x.new_zeros(x.shape[0], 1) if mask is None else mask,
        x.new_zeros(weight.shape[0]) if bias is None else bias,
        *window.strides,
        *window.pads[:2],
        *window.dilations,
        groups,
        offset_groups,
        mask is not None,
    )


def dcn_v3(
    x: Tensor,
    offset: Tensor,
    mask: Tensor,
    window: Window,
    offset_scale: float,
    remove_center: bool,
    softmax: bool,
) -> Tensor:
    """offset is [N,Ho,Wo,G,P,2] and mask is [N,Ho,Wo,G,P]."""
    batch, rows, columns, groups, _ = mask.shape
    points = window.scaled_points(offset_scale, remove_center)

    def coordinate(axis: int, pixels: Tensor) -> Tensor:
        starts = torch.stack([x.new_full((), point[1 - axis]) for point in points])
        origin = pixels * window.strides[axis] + (0.5 - window.pads[axis])
        return (origin + (starts + offset_scale * offset[..., 1 - axis])) / x.shape[1 + axis]

    v = coordinate(0, torch.arange(rows, dtype=x.dtype, device=x.device).view(-1, 1, 1, 1))
    u = coordinate(1, torch.arange(columns, dtype=x.dtype, device=x.device).view(-1, 1, 1))
    weights = mask.softmax(-1) if softmax else mask
    y = _sample(
        x.unflatten(3, (groups, -1)), torch.stack([u, v], -1).flatten(1, 2), weights.flatten(1, 2)
    )
    return y.reshape(batch, rows, columns, x.shape[3])


def attention(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    locations: Tensor,
    weights: Tensor,
    *,
    points: Sequence[int],
    softmax: bool,
) -> Tensor:
    locations, weights = locations.flatten(3, -2), weights.flatten(3)
    if softmax:
        weights = weights.softmax(-1)
    levels = zip(
        spatial_shapes.tolist(),
        level_start_index.tolist(),
        locations.split(points, 3),
        weights.split(points, 3),
        strict=True,
    )
    parts = [
        _sample(_level(value, start, height, width), *sampling)
        for (height, width), start, *sampling in levels
    ]
    return sum(parts[1:], parts[0]).flatten(2)


def locations(
    offsets: Tensor, references: Tensor, shapes: Tensor, points: Sequence[int], box_scale: float
) -> Tensor:
    """Attention's, from offsets of [N,Q,M,L,P,2] or [N,Q,M,S,2], in their shape."""
    is_split = len(sizes("sampling_offsets", offsets)) == 6

    def for_each_point(rows: Tensor, axis: int) -> Tensor:
        """`rows` has one for each level along `axis`, or one for all."""
        if is_split:
            return rows.unsqueeze(axis + 1)
        if sizes("rows", rows)[axis] == 1:
            return rows
        levels = zip(rows.split(1, axis), points, strict=True)
        return torch.cat([row for row, count in levels for _ in range(count)], axis)

    anchors = for_each_point(references.unsqueeze(2), 3)
    if sizes("reference_points", references)[3] == 2:
        return anchors + offsets / for_each_point(shapes.flip(1).to(offsets.dtype), 0)
    scales = offsets.new_tensor([[box_scale / count] for count in points])
    return anchors[..., :2] + offsets * anchors[..., 2:] * for_each_point(scales, 0)


def swish(x: Tensor, *, alpha: float) -> Tensor:
    gate = torch.sigmoid(alpha * x)
    return x.masked_fill(gate == 0, 0) * gate  # Or else an infinity times 0 would give NaN.


def _level(value: Tensor, start: int, height: int, width: int) -> Tensor:
    tokens = sizes("value", value)[1]
    if torch.compiler.is_compiling():  # The numbers are symbols, and are checked as the graph runs.
        for condition in (height > 0, width > 0, start >= 0, start + height * width <= tokens):
            check_as_it_runs(condition)
    else:
        rules.level(height, width, start, tokens)
    return value.narrow(1, start, height * width).unflatten(1, (height, width))


def _sample(image: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    """Sums bilinear samples of image [N,H,W,G,D] into [N,Q,G,D].

    locations [N,Q,G,P,2] are (x, y), with 0 and 1 at the outer edges. weights are [N,Q,G,P].
    """
    batch, _, _, groups, _ = image.shape
    grid = 2 * locations.transpose(1, 2).flatten(0, 1) - 1
    # A NaN or infinite location counts for 0, like any other outside the image.
    grid = torch.where(grid.abs() < 3, grid, -3.0)
    samples = grid_sample(image.permute(0, 3, 4, 1, 2).flatten(0, 1), grid, align_corners=False)
    total = (samples * weights.transpose(1, 2).flatten(0, 1).unsqueeze(1)).sum(-1)
    return total.unflatten(0, (batch, groups)).permute(0, 3, 1, 2).contiguous()
