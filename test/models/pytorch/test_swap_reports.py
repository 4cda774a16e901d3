"""What swap leaves alone, and the reason that it gives."""

import warnings

import forks
import pytest
import torch
import torchvision
from dcnops.torch import DCNv2, swap
from support import OnPyramid, randomized
from torch import nn
from torch.jit._script import script
from torch.nn.functional import grid_sample
from torch.testing import assert_close


@pytest.fixture
def x():
    return torch.randn(2, 16, 10, 14)


class _DCNv2(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input, weight, bias, offset, mask):
        return input


class Reordered(nn.Module):
    def forward(self, x):
        return _DCNv2.apply(x, x, x, x, x)


def test_a_known_name_with_other_arguments_is_reported_and_left(x):
    with pytest.warns(UserWarning, match="does not know: _DCNv2 in Reordered"):
        assert_close(swap(Reordered())(x), x)


def test_a_model_without_sites_is_reported():
    with pytest.warns(UserWarning, match="no deformable layer in Linear"):
        swap(nn.Linear(1, 1))
    with pytest.raises(TypeError, match="not OrderedDict"):
        swap(nn.Linear(1, 1).state_dict())


class DeformRoIPoolFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input):
        return input


class Pooling(nn.Module):
    def forward(self, x):
        return DeformRoIPoolFunction.apply(x)


def multi_scale_deformable_attn_pytorch(value, value_spatial_shapes, where, shares):
    shapes = [[*map(int, level)] for level in value_spatial_shapes]
    levels = value.permute(0, 2, 3, 1).split([height * width for height, width in shapes], 3)
    return forks.sample_levels(levels, shapes, where.flatten(3, 4), shares, 3, align_corners=True)


class OtherCorners(forks.Attention):
    def sample(self, value, shapes, starts, where, logits):
        return multi_scale_deformable_attn_pytorch(value, shapes, where, logits.softmax(3))


class Resampling(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv_offset = nn.Conv2d(16, 2, 1)

    def forward(self, x):
        return grid_sample(x, self.conv_offset(x).permute(0, 2, 3, 1), align_corners=False)


class DeformConvByGathers(nn.Conv2d):
    pass


class ByDefaultArgument(nn.Conv2d):
    def __init__(self):
        super().__init__(16, 4, 1)
        self.conv_offset = nn.Conv2d(16, 2, 1)

    def forward(self, x, operator=torchvision.ops.deform_conv2d):
        return operator(x, self.conv_offset(x), self.weight)


@pytest.mark.parametrize(
    ("layer", "report"),
    [
        (Pooling(), r"DeformRoIPoolFunction in Pooling \(no known operator has that name"),
        (OnPyramid(OtherCorners()), r"attn_pytorch in OtherCorners \(it gives other results"),
        (Resampling(), r"Resampling \(it calls grid_sample itself"),
        (DeformConvByGathers(16, 4, 1), r"DeformConvByGathers \(it calls no known operator"),
        (ByDefaultArgument(), r"ByDefaultArgument \(it calls no known operator by name"),
    ],
)
def test_a_layer_that_is_left_is_reported_beside_a_known_one(layer, report, x):
    before = randomized(layer)(x)
    with pytest.warns(UserWarning, match=report):
        swap(nn.ModuleList([forks.MmcvConvV2(), layer]))
    assert torch.equal(layer(x), before)


def test_a_scripted_layer_is_reported():
    with pytest.warns(UserWarning, match="scripted DeformConv2d; try accelerate"):
        swap(nn.Sequential(script(torchvision.ops.DeformConv2d(4, 4, 3)), DCNv2(4, 4, 1)))


def test_containers_and_parts_of_known_layers_are_not_reported():
    layer = forks.MmcvConvV2()
    layer.conv_offset = DeformConvByGathers(16, 54, 3)
    centers = nn.ModuleDict({"offset": nn.Conv2d(8, 2, 1)})  # as in CenterNet's head
    model = type("DCNBackbone", (nn.Sequential,), {})(layer, DCNv2(8, 8, 1), centers)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        swap(swap(model))


def test_swap_draws_no_random_numbers():
    model = forks.RfDetrAttention()
    state = torch.get_rng_state()
    swap(model)
    assert torch.equal(torch.get_rng_state(), state)
