"""Layers that call their operators as other projects' do, by the same names and argument orders.

An operator that is a CUDA extension there raises here, so a test passes only if swap replaced it.
"""

import torch
from torch import nn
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
