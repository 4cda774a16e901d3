"""DCNv1 and DCNv2 make their offsets in the kernel, unless that would skip something."""

import pytest
import torch
from dcnops.torch import DCNv1, DCNv2
from routes import kernel_calls
from support import randomized
from torch import nn
from torch.testing import assert_close


def kernel_of(layer):
    """Its name, once it has given what PyTorch gives."""
    x = torch.randn(2, 8, 13, 9)
    with torch.no_grad(), kernel_calls() as calls:
        output = layer(x)
    assert_close(output, layer(x).detach(), atol=5e-5, rtol=5e-5)
    ((name, _),) = calls
    return name


@pytest.mark.parametrize("kind", [DCNv1, DCNv2])
@pytest.mark.parametrize("window", [(3, 1, 1), (3, (2, 1), (0, 1)), (1,)])
def test_one_kernel_follows_its_offset_weights(kind, window):
    layer = randomized(kind(8, 6, *window, groups=2, deform_groups=4))
    assert kernel_of(layer) == "dcnops::deform_module"
    layer.conv_offset.weight.data.mul_(-1)
    layer.conv_offset.bias = None
    assert kernel_of(layer) == "dcnops::deform_module"


CHANGES = {
    "hook": lambda conv: conv.register_forward_hook(lambda _, x, y: y / 2),
    "pre-hook": lambda conv: conv.register_forward_pre_hook(lambda _, x: -x[0]),
    "forward": lambda conv: setattr(conv, "forward", lambda x: -nn.Conv2d.forward(conv, x)),
    "parametrized": nn.utils.parametrizations.weight_norm,
    "padding mode": lambda conv: setattr(conv, "padding_mode", "reflect"),
    "window": lambda conv: vars(conv).update(padding=(2, 2), dilation=(2, 2)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_offset_convolution_is_called(change):
    layer = randomized(DCNv2(8, 6, 3, padding=1))
    CHANGES[change](layer.conv_offset)
    assert kernel_of(layer) == "dcnops::deform_conv2d"


def test_a_global_hook_sees_the_offset_convolution():
    layer, seen = randomized(DCNv2(8, 6, 3, padding=1)), []
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        kernel_of(layer)
    assert seen.count(layer.conv_offset) == 2
