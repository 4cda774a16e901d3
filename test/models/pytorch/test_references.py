"""The indirect ways in which swap finds a layer's operator."""

import functools
import pickle

import pytest
import torch
import torchvision
from dcnops.torch import swap
from routes import kernel_calls
from torch import nn
from torch.testing import assert_close


def convolve(*tensors):
    return torchvision.ops.deform_conv2d(*tensors)


def plainly_decorated(function):
    return lambda *arguments: function(*arguments)


class Decorated(nn.Module):
    @plainly_decorated
    def forward(self, *tensors):
        return convolve(*tensors)


class Helpers:
    @staticmethod
    def run(*tensors):
        return convolve(*tensors)


class ThroughAClass(nn.Module):
    def forward(self, *tensors):
        return Helpers.run(*tensors)


bound = functools.partial(convolve)


class ThroughAPartial(nn.Module):
    def forward(self, *tensors):
        return bound(*tensors)


class DeformConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input, offset, weight):
        raise NotImplementedError("it needs a GPU")


class InAClassAttribute(nn.Module):
    operator = DeformConvFunction.apply

    def forward(self, *tensors):
        return self.operator(*tensors)


@pytest.mark.parametrize("layer", [Decorated, ThroughAClass, ThroughAPartial, InAClassAttribute])
def test_the_operator_is_found(layer):
    tensors = torch.randn(1, 4, 5, 6), torch.randn(1, 18, 3, 4), torch.randn(2, 4, 3, 3)
    swapped = swap(layer())
    if layer is not Decorated:  # whose forward has no name to be pickled by
        swapped = pickle.loads(pickle.dumps(swapped))
    with kernel_calls() as calls:
        assert_close(swapped(*tensors), convolve(*tensors))
    assert len(calls) == 1
    assert swapped(tensors[0].requires_grad_(), *tensors[1:]).requires_grad
