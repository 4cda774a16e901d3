"""The functions of other projects' compiled extensions, with their arguments in their order."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from . import _stand_ins
from ._functions import dcn_v4
from ._stand_ins import Operator, attention_kernel, dcn_v3_kernel, flash_attention_kernel


def dcn_v2_forward(
    input: Tensor, weight: Tensor, bias: Tensor, offset: Tensor, mask: Tensor, *settings: int
) -> Tensor:
    _kernel, stride, padding, dilation = (settings[i : i + 2] for i in range(0, 8, 2))
    window = (stride, padding, dilation)
    return _stand_ins.centernet_conv(input, offset, mask, weight, bias, *window, settings[8])


def dcn_v2_backward(*arguments: Any) -> list[Tensor]:
    input, weight, bias, offset, mask = _gradients(dcn_v2_forward, arguments, 5)
    return [input, offset, mask, weight, bias]


def dcn_v2_psroi_pooling(*_: object) -> NoReturn:
    raise NotImplementedError("dcnops stands in for DCNv2's convolution, but not for its pooling")


def dcnv4_forward(input: Tensor, offset_mask: Tensor, *settings: Any) -> Tensor:
    *shared, _d_stride, _block_thread, softmax = settings
    options = _stand_ins.grouped_options(input, *_stand_ins.without_im2col_step(shared))
    return dcn_v4(input, offset_mask, **options, softmax=softmax)


def flash_deform_attn_forward(*arguments: Any) -> Tensor:
    *shared, _d_stride, _block_thread = arguments
    return flash_attention_kernel(*shared)


def _gradients(forward: Operator, arguments: Sequence[Any], place: int) -> list[Tensor]:
    """Of each floating-point tensor. `arguments` are forward's, with the output's at `place`."""
    inputs = [*arguments[:place], *arguments[place + 1 :]]
    varied = [i for i, x in enumerate(inputs) if isinstance(x, Tensor) and x.is_floating_point()]
    for index in varied:
        inputs[index] = inputs[index].detach().requires_grad_()
    with torch.enable_grad():
        output = forward(*inputs)
    return [*torch.autograd.grad(output, [inputs[index] for index in varied], arguments[place])]


DCN_V2 = {
    "dcn_v2_forward": dcn_v2_forward,
    "dcn_v2_backward": dcn_v2_backward,
    "dcn_v2_psroi_pooling_forward": dcn_v2_psroi_pooling,
    "dcn_v2_psroi_pooling_backward": dcn_v2_psroi_pooling,
}
DCN_V3 = {
    "dcnv3_forward": dcn_v3_kernel,
    "dcnv3_backward": lambda *arguments: _gradients(dcn_v3_kernel, arguments, 14),
}
DCN_V4 = {
    "dcnv4_forward": dcnv4_forward,
    "dcnv4_backward": lambda *arguments: _gradients(dcnv4_forward, arguments, 14),
    "flash_deform_attn_forward": flash_deform_attn_forward,
    "flash_deform_attn_backward": lambda *all: _gradients(flash_deform_attn_forward, all, 4),
}
ATTENTION = {
    "ms_deform_attn_forward": attention_kernel,
    "ms_deform_attn_backward": lambda *arguments: _gradients(attention_kernel, arguments, 5),
}
