"""Runs a DCNv1 or DCNv2 layer and its offset convolution as one kernel."""

from typing import Any

import torch
from torch import Tensor, nn

from dcnops._native import rules
from dcnops._native.library import Refused
from dcnops._schema import module_pays

from ._checks import check_precision
from ._functions import is_channels_last
from ._native import flat, obstacle
from ._node import is_recorded
from ._private import is_hooked


def in_one_kernel(layer: Any, input: Tensor, has_mask: bool) -> Tensor | None:
    """None where that is no faster, or would skip anything that a call of `conv_offset` does."""
    conv = layer.conv_offset
    if type(conv) is not nn.Conv2d or is_hooked(conv) or conv.padding_mode != "zeros":
        return None
    weight, steps = layer.weight, (layer.stride, layer.padding, layer.dilation)
    tensors = (input, conv.weight, conv.bias, weight, layer.bias)
    given = [tensor for tensor in tensors if tensor is not None]
    if obstacle(given) or is_recorded() or torch.is_autocast_enabled("cpu"):
        return None
    if any(tensor.dtype != torch.float32 for tensor in given):  # 16 bits would round the offsets
        return None
    window = rules.window(weight.shape[2:], *steps)
    made = (2 + has_mask) * layer.deform_groups * window.points
    theirs = (conv.stride, conv.padding, conv.dilation, conv.groups, *conv.weight.shape)
    if theirs != (*steps, 1, made, input.shape[1], *window.kernel) or not module_pays(window, made):
        return None
    if any(window.positions(axis, input.shape[2 + axis]) < 1 for axis in range(2)):
        return None
    settings = (flat(window), layer.deform_groups, has_mask, check_precision(layer.precision))
    channels_last = is_channels_last(input) and is_channels_last(weight)
    try:
        return torch.ops.dcnops.deform_module.default(*tensors, *settings, channels_last)
    except Refused:  # The two layers then run, or name the cause.
        return None
