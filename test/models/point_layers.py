"""Layers that sample by gathers, with the rules that their projects have at the border."""

import io
import itertools

import onnx
import torch
from torch import nn
from transformers.models.d_fine.modeling_d_fine import multi_scale_deformable_attention_v2


def _line(count, *shape, step=1):
    return (torch.arange(count) * step).view(shape)


class AnyShape(nn.Module):
    """LDConv and AKConv. Corners and points are clamped, which doubles the outer pixels."""

    def __init__(self, channels, points=5, stride=1):
        super().__init__()
        self.points, self.stride = points, stride
        self.offsets = nn.Conv2d(channels, 2 * points, 3, stride, 1)
        self.mix = nn.Conv2d(channels, channels, (points, 1), (points, 1), bias=False)
        self.finish = nn.Sequential(nn.BatchNorm2d(channels), nn.SiLU())

    def forward(self, x):
        (batch, channels, height, width), moves = x.shape, self.offsets(x).permute(0, 2, 3, 1)
        rows, columns, cells = moves.shape[1], moves.shape[2], torch.arange(self.points)
        y = moves[..., : self.points] + cells // 2 + _line(rows, -1, 1, 1, step=self.stride)
        x_at = moves[..., self.points :] + cells % 2 + _line(columns, -1, 1, step=self.stride)
        total = 0
        for (row, a), (column, b) in itertools.product(
            self._sides(y, height), self._sides(x_at, width)
        ):
            index = (row * width + column).unsqueeze(1).expand(-1, channels, -1, -1, -1)
            pixels = x.flatten(2).gather(2, index.reshape(batch, channels, -1))
            pixels = pixels.view(batch, channels, rows, columns, self.points)
            total = total + (a * b).unsqueeze(1) * pixels
        return self.finish(self.mix(total.transpose(3, 4).flatten(2, 3)))

    @staticmethod
    def _sides(at, size):
        low, high = (corner.clamp(0, size - 1).long() for corner in (at.floor(), at.floor() + 1))
        at = at.clamp(0, size - 1)
        return (low, 1 + (low.float() - at)), (high, 1 - (high.float() - at))


class Snake(nn.Module):
    """DSCNet's: a line of points that bends along one axis. Its forks clamp the corners of the
    shares to the last pixel, or to one past it."""

    def __init__(self, channels, points=9, is_upright=False, past=1):
        super().__init__()
        self.points, self.is_upright, self.past = points, is_upright, past
        self.offsets = nn.Conv2d(channels, points, 3, padding=1)
        kernel = (1, points) if is_upright else (points, 1)
        self.mix = nn.Conv2d(channels, channels, kernel, kernel)

    def forward(self, x):
        (batch, channels, height, width), half = x.shape, self.points // 2
        steps = list(self.offsets(x).tanh().unbind(1))
        steps[half] = torch.zeros_like(steps[half])
        for k, side in itertools.product(range(1, half), (1, -1)):
            steps[half + side * k] = steps[half + side * (k - 1)] + steps[half + side * k]
        moves = [torch.stack(steps, 1), (_line(self.points, -1, 1, 1) - half).float()]
        down, across = moves[::-1] if self.is_upright else moves
        order = (0, 2, 3, 1) if self.is_upright else (0, 2, 1, 3)
        y, x_at = (
            (move + line).expand(batch, self.points, height, width).permute(order).reshape(-1)
            for move, line in ((down, _line(height, -1, 1)), (across, _line(width, -1)))
        )
        table, total = x.permute(0, 2, 3, 1).reshape(-1, channels), 0
        first = (torch.arange(batch) * height * width)[:, None].expand(
            -1, self.points * height * width
        )
        for (row, a), (column, b) in itertools.product(
            self._sides(y, height), self._sides(x_at, width)
        ):
            total = total + table[first.reshape(-1) + row * width + column] * (a * b).unsqueeze(-1)
        shape = (height, -1) if self.is_upright else (-1, width)
        return self.mix(total.view(batch, *shape, channels).permute(0, 3, 1, 2))

    def _sides(self, at, size):
        low = at.floor().int()
        near, far = (corner.clamp(0, size - 1 + self.past).float() for corner in (low, low + 1))
        return (low.clamp(0, size - 1), far - at), ((low + 1).clamp(0, size - 1), at - near)


class Warp(nn.Module):
    """RIFE's, for hosts without GridSample: the border is repeated."""

    def __init__(self, channels):
        super().__init__()
        self.flow = nn.Conv2d(channels, 2, 1)

    def forward(self, x):
        (batch, channels, height, width), flow = x.shape, 3 * self.flow(x)
        y, x_at = flow[:, 1] + _line(height, -1, 1), flow[:, 0] + _line(width, -1)
        total = 0
        for (row, a), (column, b) in itertools.product(
            self._sides(y, height), self._sides(x_at, width)
        ):
            index = (row * width + column).view(batch, 1, -1).expand(-1, channels, -1)
            total = total + x.flatten(2).gather(2, index).view_as(x) * (a * b).unsqueeze(1)
        return total

    @staticmethod
    def _sides(at, size):
        low = at.floor()
        return [
            (low.long().clamp(0, size - 1), 1 - (at - low)),
            ((low.long() + 1).clamp(0, size - 1), at - low),
        ]


class Discrete(nn.Module):
    """D-FINE's attention with the method "discrete", over a pyramid of its input."""

    def __init__(self, channels, queries=11, heads=2, points=(3, 6, 3)):
        super().__init__()
        self.heads, self.points, self.method = heads, list(points), "discrete"
        self.queries = nn.Parameter(torch.randn(queries, channels))
        self.where = nn.Linear(channels, heads * sum(points) * 3)

    def forward(self, x):
        levels = [x[:, :, :: 2**k, :: 2**k] for k in range(len(self.points))]
        value = torch.cat([level.flatten(2) for level in levels], 2).transpose(1, 2)
        return self.attend(value, [tuple(level.shape[2:]) for level in levels])

    def attend(self, value, shapes):
        made = self.where(self.queries + value[:, :1]).unflatten(2, (self.heads, -1, 3))
        return multi_scale_deformable_attention_v2(
            value.unflatten(2, (self.heads, -1)),
            shapes,
            0.5 + 0.6 * made[..., :2],
            made[..., 2].softmax(-1),
            self.points,
            self.method,
        )


def exported(layer, x, dynamic=False):
    file, axes = io.BytesIO(), {"image": {0: "n", 2: "h", 3: "w"}} if dynamic else None
    options = {"input_names": ["image"], "dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(layer, (x,), file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())
