"""Layers that call their operators as other projects' do, by the same names and argument orders.

An operator that is a CUDA extension there raises here, so a test passes only if swap replaced it.
"""

from functools import partial

import torch
import torchvision
from torch import nn
from torch.autograd import Function
from torch.nn.functional import grid_sample, pad


def dcnv3_core_pytorch(
    input,
    offset,
    mask,
    kernel_h,
    kernel_w,
    stride_h,
    stride_w,
    pad_h,
    pad_w,
    dilation_h,
    dilation_w,
    group,
    group_channels,
    offset_scale,
):
    """DCNv3 by padding and grid_sample, which exports as InternImage's fallback does."""
    padded = pad(input, [0, 0, pad_w, pad_w, pad_h, pad_h])
    batch, height, width, _ = map(int, padded.shape)
    _, rows, columns, _ = map(int, offset.shape)

    def axis(count, stride, kernel, dilation):
        half = dilation * (kernel - 1) // 2
        centers = torch.arange(count) * stride + half + 0.5
        return centers[:, None] + offset_scale * (torch.arange(kernel) * dilation - half)

    ys = axis(rows, stride_h, kernel_h, dilation_h)[:, None, None, :]
    xs = axis(columns, stride_w, kernel_w, dilation_w)[None, :, :, None]
    zeros = torch.zeros(rows, columns, kernel_w, kernel_h)
    base = torch.stack([xs + zeros, ys + zeros], 4).reshape(1, rows, columns, -1)
    size = torch.tensor([width, height] * (group * kernel_h * kernel_w), dtype=torch.float32)
    grid = 2 * (torch.cat([base] * group, 3) / size + offset * offset_scale / size) - 1

    def per_group(tensor, *tail):
        return tensor.reshape(batch, rows * columns, group, *tail).transpose(1, 2).flatten(0, 1)

    planes = padded.reshape(batch, height * width, -1).transpose(1, 2)
    planes = planes.reshape(batch * group, group_channels, height, width)
    samples = grid_sample(planes, per_group(grid, -1, 2), align_corners=False)
    sums = (samples * per_group(mask, -1).unsqueeze(1)).sum(-1)
    return sums.reshape(batch, -1, rows * columns).transpose(1, 2).reshape(batch, rows, columns, -1)


class DCNv3Layer(nn.Module):
    """Has the checkpoint keys of InternImage's layer."""

    def __init__(self, channels, group):
        super().__init__()
        self.settings = (3, 3, 1, 1, 1, 1, 1, 1, group, channels // group, 1.0)
        self.dw_conv = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels),
            nn.Sequential(_ChannelsLast(), nn.LayerNorm(channels, eps=1e-6)),
            nn.GELU(),
        )
        self.offset = nn.Linear(channels, group * 18)
        self.mask = nn.Linear(channels, group * 9)
        self.input_proj = nn.Linear(channels, channels)
        self.output_proj = nn.Linear(channels, channels)

    def forward(self, x):
        features = self.dw_conv(x.permute(0, 3, 1, 2))
        mask = self.mask(features).reshape(*x.shape[:3], -1, 9).softmax(-1)
        mask = mask.reshape(*x.shape[:3], -1)
        return self.output_proj(self.sample(self.input_proj(x), self.offset(features), mask))

    def sample(self, value, offset, mask):
        return dcnv3_core_pytorch(value, offset, mask, *self.settings)


class _ChannelsLast(nn.Module):
    def forward(self, x):
        return x.permute(0, 2, 3, 1)


def _needs_cuda():
    raise RuntimeError("the CUDA extension is not built")


class DeformConv2dFunction(Function):
    @staticmethod
    def forward(
        ctx, input, offset, weight, stride, padding, dilation, groups, deform_groups, bias, step
    ):
        _needs_cuda()


class ModulatedDeformConv2dFunction(Function):
    @staticmethod
    def forward(
        ctx, input, offset, mask, weight, bias, stride, padding, dilation, groups, deform_groups
    ):
        _needs_cuda()


class _DeformConv(Function):
    @staticmethod
    def forward(
        ctx, input, offset, weight, stride, padding, dilation, groups, deformable_groups, step=64
    ):
        _needs_cuda()


class _ModulatedDeformConv(Function):
    @staticmethod
    def forward(
        ctx, input, offset, mask, weight, bias, stride, padding, dilation, groups, deformable_groups
    ):
        _needs_cuda()


class _DCNv2(Function):
    @staticmethod
    def forward(
        ctx, input, offset, mask, weight, bias, stride, padding, dilation, deformable_groups
    ):
        _needs_cuda()


class DCNv2Function(Function):
    def __init__(self, stride, padding, dilation=1, deformable_groups=1):
        _needs_cuda()


class DCNv3Function(Function):
    @staticmethod
    def forward(ctx, input, offset, mask, *settings):
        _needs_cuda()


class DCNv4Function(Function):
    @staticmethod
    def forward(ctx, input, offset_mask, *settings):
        _needs_cuda()


class MSDeformAttnFunction(Function):
    @staticmethod
    def forward(ctx, value, value_spatial_shapes, value_level_start_index, where, shares, step):
        _needs_cuda()


class FlashDeformAttnFunction(Function):
    @staticmethod
    def forward(ctx, value, value_spatial_shapes, value_level_start_index, rows, step, count=8):
        _needs_cuda()


modulated_deform_conv2d = ModulatedDeformConv2dFunction.apply
dcn_v2_conv = _DCNv2.apply


class _Conv(nn.Module):
    """16 -> 8 channels, 3x3, stride 2, two offset groups."""

    per_tap = 3

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(8, 16, 3, 3))
        self.bias = nn.Parameter(torch.zeros(8)) if self.per_tap == 3 else None
        self.conv_offset = nn.Conv2d(16, 18 * self.per_tap, 3, 2, 1)

    def tensors(self, x):
        first, second, logits = self.conv_offset(x).chunk(3, 1)
        return x, torch.cat([first, second], 1), logits.sigmoid(), self.weight, self.bias


class TorchvisionConv(_Conv):
    def forward(self, x):
        x, offset, mask, weight, bias = self.tensors(x)
        return torchvision.ops.deform_conv2d(x, offset, weight, bias, 2, 1, mask=mask)


class TorchvisionKernelConv(_Conv):
    def forward(self, x):
        x, offset, mask, weight, bias = self.tensors(x)
        settings = (2, 2, 1, 1, 1, 1, 1, 2, True)
        return torch.ops.torchvision.deform_conv2d(x, weight, offset, mask, bias, *settings)


class MmcvConvV1(_Conv):
    per_tap = 2

    def forward(self, x):
        settings = ((2, 2), (1, 1), (1, 1), 1, 2, False, 32)
        return DeformConv2dFunction.apply(x, self.conv_offset(x), self.weight, *settings)


class MmcvConvV2(_Conv):
    def forward(self, x):
        return modulated_deform_conv2d(*self.tensors(x), 2, 1, 1, 1, 2)


class Detectron2ConvV1(_Conv):
    per_tap = 2

    def forward(self, x):
        return _DeformConv.apply(x, self.conv_offset(x), self.weight, 2, 1, 1, 1, 2)


class Detectron2ConvV2(_Conv):
    def forward(self, x):
        return _ModulatedDeformConv.apply(*self.tensors(x), 2, 1, 1, 1, 2)


class AttributeConv(_Conv):
    def __init__(self):
        super().__init__()
        self.operator = partial(torchvision.ops.deform_conv2d, stride=2, padding=1)

    def forward(self, x):
        x, offset, mask, weight, bias = self.tensors(x)
        return self.operator(x, offset, weight, bias, mask=mask)


class DyHeadConv(_Conv):
    """Samples the next, smaller level with this level's offsets."""

    def forward(self, x):
        x, *rest = self.tensors(x)
        return modulated_deform_conv2d(x[:, :, ::2, ::2], *rest, 2, 1, 1, 1, 2)


class CenterNetConv(_Conv):
    def forward(self, x):
        return dcn_v2_conv(*self.tensors(x), (2, 2), (1, 1), (1, 1), 2)


class OldCenterNetConv(_Conv):
    def forward(self, x):
        return DCNv2Function(2, 1, 1, 2)(*self.tensors(x))


class CudaDCNv3Layer(DCNv3Layer):
    def sample(self, value, offset, mask):
        return DCNv3Function.apply(value, offset, mask, *self.settings, 256)


class DCNv4Layer(nn.Module):
    """16 channels in two groups, without the centre point."""

    def __init__(self):
        super().__init__()
        self.offset_mask = nn.Linear(16, 48)
        self.value_proj = nn.Linear(16, 16)
        self.output_proj = nn.Linear(16, 16)

    def forward(self, x):
        settings = (3, 3, 1, 1, 1, 1, 1, 1, 2, 8, 0.5, 256, 1)
        return self.output_proj(
            DCNv4Function.apply(self.value_proj(x), self.offset_mask(x), *settings)
        )


class Attention(nn.Module):
    """16 channels, two levels, four heads, three points."""

    def __init__(self):
        super().__init__()
        self.sampling_offsets = nn.Linear(16, 48)
        self.attention_weights = nn.Linear(16, 24)
        self.value_proj = nn.Linear(16, 16)
        self.output_proj = nn.Linear(16, 16)

    def forward(self, query, anchors, tokens, shapes, starts):
        assert (shapes[:, 0] * shapes[:, 1]).sum() == tokens.shape[1]
        batch, queries, _ = query.shape
        value = self.value_proj(tokens).reshape(batch, -1, 4, 4)
        steps = self.sampling_offsets(query).reshape(batch, queries, 4, 2, 3, 2)
        where = anchors[:, :, None, :, None] + steps / shapes.flip(1)[:, None]
        logits = self.attention_weights(query).reshape(batch, queries, 4, 6)
        return self.output_proj(self.sample(value, shapes, starts, where, logits))

    def sample(self, value, shapes, starts, where, logits):
        shares = logits.softmax(3).reshape(where.shape[:-1])
        return MSDeformAttnFunction.apply(value, shapes, starts, where, shares, 64)


class FlashAttention(Attention):
    def sample(self, value, shapes, starts, where, logits):
        rows = torch.cat([where.flatten(3), logits], 3)
        return FlashDeformAttnFunction.apply(value, shapes, starts, rows, 64, 3)


def sample_levels(levels, shapes, where, shares, points, align_corners=False):
    """Attention over levels of [N,M,D,H*W], with `where` as [N,Q,M,S,2]."""
    grids = (2 * where - 1).transpose(1, 2).flatten(0, 1).split(points, 2)
    samples = [
        grid_sample(level.flatten(0, 1).unflatten(2, [*shape]), grid, align_corners=align_corners)
        for level, shape, grid in zip(levels, shapes, grids, strict=True)
    ]
    sums = (torch.cat(samples, 3) * shares.transpose(1, 2).flatten(0, 1).unsqueeze(1)).sum(3)
    return sums.reshape(len(where), -1, where.shape[1]).transpose(1, 2)


def ms_deform_attn_core_pytorch(
    value, value_spatial_shapes, sampling_locations, attention_weights, value_spatial_shapes_hw=None
):
    """RF-DETR's: Deformable DETR's name, but value is [N,M,D,T] and the weights [N,Q,M,L*P]."""
    shapes = value_spatial_shapes_hw or value_spatial_shapes.tolist()
    levels = value.split([height * width for height, width in shapes], 3)
    where, points = sampling_locations.flatten(3, 4), sampling_locations.shape[4]
    return sample_levels(levels, shapes, where, attention_weights, points)


class RfDetrAttention(Attention):
    """With as many heads as channels, the shapes do not show the layout."""

    def sample(self, value, shapes, starts, where, logits):
        planes = value.permute(0, 2, 3, 1)
        return ms_deform_attn_core_pytorch(planes, shapes, where, logits.softmax(3))


def deformable_attention_core_func_v2(
    value,
    value_spatial_shapes,
    sampling_locations,
    attention_weights,
    num_points_list,
    method="default",
):
    """D-FINE's, whose value is split into levels already."""
    if method == "discrete":
        parts = zip(sampling_locations.split(num_points_list, 3), value_spatial_shapes, strict=True)
        centres = []
        for part, (height, width) in parts:
            sides = torch.tensor([width, height])
            centres.append(((part * sides + 0.5).long().clamp(0, height - 1) + 0.5) / sides)
        sampling_locations = torch.cat(centres, 3)
    tensors = value, value_spatial_shapes, sampling_locations, attention_weights
    return sample_levels(*tensors, num_points_list)


class DFineAttention(Attention):
    def __init__(self, method="default"):
        super().__init__()
        self.method = method
        self.core = partial(deformable_attention_core_func_v2, method=method)

    def sample(self, value, shapes, starts, where, logits):
        levels = value.permute(0, 2, 3, 1).split(shapes.prod(1).tolist(), 3)
        return self.core(levels, shapes.tolist(), where.flatten(3, 4), logits.softmax(3), [3, 3])
