"""Pickled models with each kind of swapped layer, and with each of our own.

A file holds what `stored` returned at the commit that it is named after, or since swapped layers
are "marked". Never edit one, nor the layers below, which the files name. Add a file instead.
"""

import pickle
from functools import partial
from pathlib import Path
from unittest import mock

import dcnops.torch as ops
import pytest
import torch
import torchvision
from torch import nn
from torch.nn.functional import grid_sample

SHAPES = [(3, 5), (2, 4)]


def attend(levels, shapes, where, shares):
    """Over levels of [N,M,D,H*W], with `where` as [N,Q,M,S,2]."""
    grids = (2 * where - 1).transpose(1, 2).flatten(0, 1).chunk(len(shapes), 2)
    samples = [
        grid_sample(level.flatten(0, 1).unflatten(2, [*map(int, shape)]), grid, align_corners=False)
        for level, shape, grid in zip(levels, shapes, grids, strict=True)
    ]
    sums = (torch.cat(samples, 3) * shares.flatten(3).transpose(1, 2).flatten(0, 1)[:, None]).sum(3)
    return sums.reshape(len(where), -1, where.shape[1]).transpose(1, 2)


def ms_deform_attn_core_pytorch(planes, shapes, where, shares):
    levels = planes.split([int(height * width) for height, width in shapes], 3)
    return attend(levels, shapes, where.flatten(3, -2), shares)


def multi_scale_deformable_attn_pytorch(value, shapes, where, shares):
    levels = value.permute(0, 2, 3, 1).split([int(height * width) for height, width in shapes], 3)
    return attend(levels, shapes, where.flatten(3, -2), shares)


def deformable_attention_core_func_v2(
    value,
    value_spatial_shapes,
    sampling_locations,
    attention_weights,
    num_points_list,
    method="default",
):
    return attend(value, value_spatial_shapes, sampling_locations, attention_weights)


class MultiScaleDeformableAttention(nn.Module):
    def forward(
        self,
        value,
        value_spatial_shapes,
        value_spatial_shapes_list,
        level_start_index,
        sampling_locations,
        attention_weights,
        im2col_step,
    ):
        levels = value.permute(0, 2, 3, 1).split([h * w for h, w in value_spatial_shapes_list], 3)
        where = sampling_locations.flatten(3, 4)
        return attend(levels, value_spatial_shapes_list, where, attention_weights)


class Attention(nn.Module):
    """`core` is a module, or a function in an attribute that takes its value in the given form."""

    def __init__(self, core, form):
        super().__init__()
        self.sampling_offsets, self.core, self.form = nn.Linear(6, 16), core, form

    def forward(self, tokens):
        shapes, query, value = torch.tensor(SHAPES), tokens[:, :5], tokens.view(1, 23, 2, 3)
        offsets = self.sampling_offsets(query).view(1, 5, 2, 2, 2, 2)
        where = query[:, :, None, None, None, :2].sigmoid() + offsets / shapes.flip(1)[:, None]
        shares, planes = query[..., :4].reshape(1, 5, 1, 2, 2), value.permute(0, 2, 3, 1)
        shares = shares.expand(1, 5, 2, 2, 2)
        if self.form == "module":
            return self.core(value, shapes, SHAPES, None, where, shares, 64)
        if self.form == "levels":
            joined = where.flatten(3, 4), shares.flatten(3)
            return self.core(planes.split([15, 8], 3), SHAPES, *joined, [2, 2])
        return self.core(planes if self.form == "planes" else value, shapes, where, shares)


class DeformConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input, offset, weight):
        raise NotImplementedError("it needs a GPU")


class Conv(nn.Module):
    def __init__(self, operator):
        super().__init__()
        self.weight, self.operator = nn.Parameter(torch.zeros(3, 4, 1, 1)), operator

    def forward(self, x):
        operator = getattr(self.operator, "apply", self.operator)
        return operator(x, x[:, :2], self.weight)


class BaseModel(nn.Module):
    """As Ultralytics' models, which `stored` passes it off as."""

    def __init__(self):
        super().__init__()
        self.block = nn.Sequential()
        self.block.conv, self.block.bn = ops.DCNv2(4, 4, 1), nn.BatchNorm2d(4)

    def fuse(self):
        return [name for name, module in self.named_modules() if hasattr(module, "bn")]

    def forward(self, x):
        return self.block(x)


def stored(*, with_swapped=True):
    """Each layer, with its inputs and its output."""
    torch.manual_seed(0)
    x, pixels, tokens = torch.randn(1, 4, 3, 5), torch.randn(1, 3, 5, 4), torch.randn(1, 23, 6)
    levels = torch.tensor(SHAPES), torch.tensor([0, 15])
    cases = [
        (ops.DCNv1(4, 2, 1), x),
        (ops.DCNv3(4, group=2, center_feature_scale=True), pixels),
        (ops.DCNv4(4, group=2, dw_kernel_size=3), pixels),
        (ops.DeformableAttention(6, 2, 2, 2), tokens, torch.rand(1, 23, 2, 2), tokens, *levels),
        (ops.Swish(1.5), x),
    ]
    if with_swapped:
        hooked = Conv(DeformConvFunction)
        hooked.forward = partial(hooked.forward)  # only in "marked"
        cases += [
            (Attention(MultiScaleDeformableAttention(), "module"), tokens),
            (Attention(multi_scale_deformable_attn_pytorch, "tokens"), tokens),
            (Attention(ms_deform_attn_core_pytorch, "planes"), tokens),
            (Attention(partial(deformable_attention_core_func_v2), "levels"), tokens),
            (Conv(torchvision.ops.deform_conv2d), x),
            (Conv(DeformConvFunction), x),
            (Conv(DeformConvFunction.apply), x),
            (torchvision.ops.DeformConv2d(4, 2, 1), x, x[:, :2]),
            (BaseModel(), x),
            (hooked, x),
        ]
    model = nn.ModuleList(layer for layer, *_ in cases).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter.normal_(0, 0.5)
    with mock.patch.object(BaseModel, "__module__", "ultralytics.nn.tasks"):
        ops.swap(model)
    return [(layer, inputs, layer(*inputs)) for layer, *inputs in cases]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("release", ["d2f70d0", "87d67f8", "marked"])
def test_each_layer_runs_on_our_kernel_also_when_swapped_or_stored_again(release):
    file = Path(__file__).with_name(f"test_torch_swapped_{release}.pt")
    for layer, inputs, expected in torch.load(file, weights_only=False):
        for step in (lambda same: same, lambda m: pickle.loads(pickle.dumps(m)), ops.swap):
            layer = step(layer)
            layer.load_state_dict(layer.state_dict())
            with torch.profiler.profile() as profile:
                torch.testing.assert_close(layer(*inputs), expected, atol=1e-4, rtol=1e-4)
            assert any(event.name.startswith("dcnops::") for event in profile.events())
            assert not isinstance(layer, BaseModel) or not layer.fuse()
