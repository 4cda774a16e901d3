"""The operators that no peer has, written with GridSample as their users write them."""

import torch
from layers import Layer
from torch import Tensor
from torch.nn.functional import grid_sample, silu


class Form(torch.nn.Module):
    """Takes the tensors of `make_inputs`. Which order of the points sums faster depends on the
    engine, so `points_first` offers both."""

    def __init__(self, layer: Layer, points_first: bool) -> None:
        super().__init__()
        self.layer = layer
        self.points_first = points_first
        if layer.op in ("v3", "v4"):
            ho, wo = layer.output_size
            pixels = torch.cartesian_prod(torch.arange(ho), torch.arange(wo)).flip(1) * layer.stride
            cells = torch.cartesian_prod(*2 * [torch.arange(layer.k) - layer.k // 2])
            self.scale = 2 / torch.tensor([layer.w, layer.h])
            self.base = (pixels[:, None, None] + cells + 0.5) * self.scale - 1

    def forward(self, x: Tensor, *rest: Tensor) -> Tensor:
        if self.layer.op == "swish":
            return silu(x)
        if self.layer.op == "sample":
            return grid_sample(x, *rest, align_corners=False)
        return self.attention(x, *rest) if self.layer.op == "attention" else self.dcn(x, *rest)

    def dcn(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        n, groups, points = self.layer.n, self.layer.groups, self.layer.k**2
        if mask is None:
            packed = offset[..., : 3 * groups * points].reshape(n, -1, groups, 3 * points)
            offset, mask = packed.split([2 * points, points], 3)
        maps = x.permute(0, 3, 1, 2).reshape(n * groups, -1, self.layer.h, self.layer.w)
        grid = self.base + offset.reshape(n, -1, groups, points, 2) * self.scale
        y = self.weighted_sum(maps, grid, mask.reshape(n, -1, groups, points))
        return y.reshape(n, -1, *self.layer.output_size).permute(0, 2, 3, 1).contiguous()

    def attention(self, x: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
        layer = self.layer
        maps = x.split([h * w for h, w in layer.levels], 1)
        grid = 2 * locations - 1
        first, second, third = (
            self.weighted_sum(
                maps[i].permute(0, 2, 3, 1).reshape(layer.n * layer.groups, -1, *size),
                grid[:, :, :, i],
                weights[:, :, :, i],
            )
            for i, size in enumerate(layer.levels)
        )
        return (first + second + third).reshape(layer.n, layer.c, -1).transpose(1, 2).contiguous()

    def weighted_sum(self, maps: Tensor, grid: Tensor, weights: Tensor) -> Tensor:
        """maps is [N*G, D, H, W], grid [N, Q, G, P, 2], weights [N, Q, G, P]; gives [N*G, D, Q]."""
        order = (0, 2, 3, 1) if self.points_first else (0, 2, 1, 3)
        samples = grid_sample(maps, grid.permute(*order, 4).flatten(0, 1), align_corners=False)
        weighted = samples * weights.permute(order).flatten(0, 1)[:, None]
        return weighted.sum(2 if self.points_first else 3)
