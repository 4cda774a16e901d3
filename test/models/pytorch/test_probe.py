"""A fork that keeps an operator's name and changes its maths keeps its result, with a warning."""

import functools
import importlib
import sys
import warnings
from unittest.mock import MagicMock

import forks
import pytest
import torch
import torchvision
from dcnops.torch import swap
from routes import kernel_calls
from torch import nn
from torch.testing import assert_close

SHAPES = [(4, 5), (2, 3)]
pytestmark = pytest.mark.filterwarnings("error:swap")


@torch.no_grad()
def kernels_after_swap(layer, *inputs):
    expected = layer(*inputs)
    with kernel_calls() as calls:
        assert_close(swap(layer)(*inputs), expected, atol=1e-4, rtol=1e-4)
    return len(calls)


def attend(value, shapes, where, shares, align_corners=False):
    shapes = [[*map(int, level)] for level in shapes]
    levels = value.permute(0, 2, 3, 1).split([height * width for height, width in shapes], 3)
    joined = where.flatten(3, 4), shares.flatten(3)
    return forks.sample_levels(levels, shapes, *joined, where.shape[4], align_corners)


def attention_inputs(points=4):
    where = 1.4 * torch.rand(2, 7, 2, 2, points, 2) - 0.2
    return torch.randn(2, 26, 2, 4), SHAPES, where, torch.rand(2, 7, 2, 2, points)


class MultiScaleDeformableAttention(nn.Module):
    align_corners = False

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
        tensors = value, value_spatial_shapes_list, sampling_locations, attention_weights
        return attend(*tensors, self.align_corners)


def test_a_module_is_probed_with_its_own_attributes():
    value, shapes, *rest = attention_inputs()
    inputs = value, torch.tensor(shapes), shapes, None, *rest, 64
    same, other = MultiScaleDeformableAttention(), MultiScaleDeformableAttention()
    other.align_corners = True
    assert kernels_after_swap(same, *inputs) == 1
    with pytest.warns(UserWarning, match=r"MultiScaleDeformableAttention \(it gives other"):
        assert kernels_after_swap(other, *inputs) == 0
    same.align_corners = True
    with pytest.warns(UserWarning, match="at one layer's settings"):
        assert torch.equal(same(*inputs), other(*inputs))


class Calling(nn.Module):
    def __init__(self, operator):
        super().__init__()
        self.operator = operator

    def forward(self, *arguments):
        return self.operator(*arguments)


def fork(change):
    def ms_deform_attn_core_pytorch(value, shapes, where, shares):
        where, shares = change(where, shares)
        return attend(value, shapes, where, shares)

    return ms_deform_attn_core_pytorch


@pytest.mark.parametrize(
    ("change", "report"),
    [
        (lambda where, shares: (where.clamp(-0.05, 1.05), shares), "other results"),
        (lambda where, shares: (where + 0.002, shares), "other results"),
        (lambda where, shares: (where, shares.relu()), "other results"),
        (lambda where, shares: (where, shares.neg_().neg()), "other results"),
        (lambda where, shares: (where, shares / (shares.shape[4] / 3)), "one layer's settings"),
        (lambda where, shares: (where, shares.view(2, 7, 2, 2, 4)), "cannot be checked"),
    ],
    ids=["clamp", "shift", "relu", "in place", "by the points", "one shape only"],
)
def test_a_changed_attention_function(change, report):
    layer, inputs = Calling(fork(change)), attention_inputs()
    expected = layer(*inputs[:3], inputs[3].clone())
    with pytest.warns(UserWarning, match=report):
        assert torch.equal(swap(layer)(*inputs), expected)


def test_a_function_is_called_by_its_own_keywords():
    *inputs, where, shares = attention_inputs()
    operator = functools.partial(fork(lambda *same: same), shares=shares, where=where)
    assert kernels_after_swap(Calling(operator), *inputs) == 1


def test_a_module_may_swap_as_it_is_imported(tmp_path, monkeypatch):
    """Its operator imports it too, for which any other thread would wait for ever."""
    (tmp_path / "eager_fork.py").write_text(
        "import test_probe as t\n"
        "layer = t.swap(t.Calling(t.fork(lambda *same: __import__('eager_fork') and same)))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert kernels_after_swap(importlib.import_module("eager_fork").layer, *attention_inputs()) == 1
    del sys.modules["eager_fork"]


def grouped_inputs(scale):
    tensors = torch.randn(1, 5, 7, 6), 2 * torch.randn(1, 5, 7, 36), torch.rand(1, 5, 7, 18)
    return *tensors, 3, 3, 1, 1, 1, 1, 1, 1, 2, 3, scale


def test_dcn_v3_s_core_is_probed_at_each_layer_s_settings():
    @functools.wraps(forks.dcnv3_core_pytorch)
    def unscaled(*arguments):
        return forks.dcnv3_core_pytorch(*arguments[:-1], 1.0)

    layer = Calling(unscaled)
    assert kernels_after_swap(layer, *grouped_inputs(1.0)) == 1
    with pytest.warns(UserWarning, match="dcnv3_core_pytorch at one layer's settings"):
        assert kernels_after_swap(layer, *grouped_inputs(2.0)) == 0
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # It warns once.
        layer(*grouped_inputs(2.0))


def autograd_function(kernel, change=lambda offset: offset):
    class DeformConvFunction(torch.autograd.Function):
        @staticmethod
        def forward(ctx, input, offset, weight):
            output = input.new_empty(len(input), len(weight), *offset.shape[2:])
            kernel(output, input, change(offset), weight)
            return output

    return Calling(DeformConvFunction.apply)


def built(output, *tensors):
    output.copy_(torchvision.ops.deform_conv2d(*tensors))


@pytest.mark.parametrize("kernel", [built, MagicMock(), MagicMock(side_effect=RuntimeError)])
def test_the_python_around_an_extension_is_probed(kernel):
    tensors = torch.randn(1, 4, 5, 6), torch.randn(1, 18, 3, 4), torch.randn(2, 4, 3, 3)
    assert_close(swap(autograd_function(kernel))(*tensors), torchvision.ops.deform_conv2d(*tensors))
    with pytest.warns(UserWarning, match="DeformConvFunction in Calling"):
        swap(autograd_function(kernel, torch.tanh))
