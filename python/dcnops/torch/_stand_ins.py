"""Stand-ins for other projects' operators: their signatures, computed by dcnops."""

import inspect
from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import deform_conv2d as torchvision_function

from ._checks import IntOrPair, expect_shape, sizes, untraced
from ._compute import TORCHVISION_KERNEL
from ._functions import SpatialShapes, dcn_v3, dcn_v4, deform_conv2d, deformable_attention


def _torchvision_kernel(
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> Tensor:
    window = (stride_h, stride_w), (pad_h, pad_w), (dilation_h, dilation_w)
    used_mask = mask if use_mask else None
    return _modulated_conv(input, offset, used_mask, weight, bias, *window, groups, offset_groups)


def _modulated_conv(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    # deform_conv2d infers both counts from the shapes. These callers state them, and their kernels
    # would ignore surplus channels.
    _, group_channels, rows, columns = sizes("weight", weight, 4)
    with untraced():
        _expect_channels("input", input, 1, int(groups) * group_channels)
        _expect_channels("offset", offset, 1, int(deform_groups) * rows * columns * 2)
    return deform_conv2d(input, offset, weight, bias, stride, padding, dilation, mask)


def _plain_conv(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    deform_groups: int = 1,
    *_tuning: object,
) -> Tensor:
    window = (stride, padding, dilation)
    return _modulated_conv(input, offset, None, weight, None, *window, groups, deform_groups)


def _centernet_conv(
    input: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: IntOrPair,
    padding: IntOrPair,
    dilation: IntOrPair,
    deformable_groups: int,
) -> Tensor:
    window = (stride, padding, dilation)
    return _modulated_conv(input, offset, mask, weight, bias, *window, 1, deformable_groups)


def _old_centernet_conv(
    stride: int, padding: int, dilation: int = 1, deformable_groups: int = 1
) -> Callable[..., Tensor]:
    """PyTorch 0.4's style, where the settings make an object that takes the tensors."""
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    return partial(_centernet_conv, **window, deformable_groups=deformable_groups)


def _grouped_options(
    input: Tensor,
    kernel_h: int,
    kernel_w: int,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    group: int,
    group_channels: int,
    offset_scale: float,
    remove_center: int = 0,
) -> dict[str, Any]:
    _expect_channels("input", input, 3, group * group_channels)
    return {
        "kernel_size": (kernel_h, kernel_w),
        "stride": (stride_h, stride_w),
        "padding": (pad_h, pad_w),
        "dilation": (dilation_h, dilation_w),
        "groups": group,
        "offset_scale": offset_scale,
        "remove_center": bool(remove_center),
    }


def _without_im2col_step(settings: tuple[Any, ...]) -> tuple[Any, ...]:
    """The CUDA functions take that tuning knob between offset_scale and remove_center."""
    return settings[:11] + settings[12:]


def _dcn_v3_core(
    input: Tensor, offset: Tensor, mask: Tensor, *settings: Any, **named: Any
) -> Tensor:
    return dcn_v3(input, offset, mask, **_grouped_options(input, *settings, **named))


def _dcn_v3_kernel(input: Tensor, offset: Tensor, mask: Tensor, *settings: Any) -> Tensor:
    return _dcn_v3_core(input, offset, mask, *_without_im2col_step(settings))


def _dcn_v4_kernel(input: Tensor, offset_mask: Tensor, *settings: Any) -> Tensor:
    return dcn_v4(input, offset_mask, **_grouped_options(input, *_without_im2col_step(settings)))


def _attention_core(
    value: Tensor,
    value_spatial_shapes: SpatialShapes,
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    return deformable_attention(
        value, value_spatial_shapes, None, sampling_locations, attention_weights
    )


def _attention_kernel(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, _step: int
) -> Tensor:
    return deformable_attention(value, shapes, starts, locations, weights)


def _flash_attention_kernel(
    value: Tensor, shapes: Tensor, starts: Tensor, packed: Tensor, _step: int, points: int = 8
) -> Tensor:
    """Each head's row holds its locations, and then its logits."""
    samples = sizes("spatial_shapes", shapes, 2)[0] * points
    locations, logits = packed.split([samples * 2, samples], 3)
    locations = locations.reshape(*packed.shape[:3], samples, 2)
    return deformable_attention(value, shapes, starts, locations, logits, softmax=True)


def _expect_channels(name: str, tensor: Tensor, axis: int, channels: int) -> None:
    shape = sizes(name, tensor, 4)
    shape[axis] = channels
    expect_shape(name, tensor, shape)


# Those projects are copied into others rather than installed, so their operators go by name.
_AUTOGRAD_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "DeformConv2dFunction": _plain_conv,  # mmcv
    "ModulatedDeformConv2dFunction": _modulated_conv,  # mmcv
    "MultiScaleDeformableAttnFunction": _attention_kernel,  # mmcv
    "DeformConvFunction": _plain_conv,  # BasicSR
    "ModulatedDeformConvFunction": _modulated_conv,  # BasicSR
    "_DCNv2": _centernet_conv,  # CharlesShang's DCNv2
    "DCNv3Function": _dcn_v3_kernel,  # InternImage
    "DCNv4Function": _dcn_v4_kernel,  # DCNv4
    "FlashDeformAttnFunction": _flash_attention_kernel,  # DCNv4
    "MSDeformAttnFunction": _attention_kernel,  # Deformable DETR
}
_PYTHON_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "multi_scale_deformable_attn_pytorch": _attention_core,  # mmcv, Ultralytics
    "ms_deform_attn_core_pytorch": _attention_core,  # Deformable DETR
    "dcnv3_core_pytorch": _dcn_v3_core,  # InternImage
}


def stand_in(value: object) -> object | None:
    """What replaces `value`, if it is a known operator with the known order of arguments."""
    if value is torchvision_function:
        return deform_conv2d
    if value is TORCHVISION_KERNEL:
        return _torchvision_kernel
    if isinstance(value, FunctionType):
        return _if_compatible(_PYTHON_FUNCTIONS.get(value.__name__), value, skip=0)
    owner = autograd_function(value)
    if owner is None:
        return None
    if owner.__name__ == "DCNv2Function" and "__init__" in vars(owner):  # CenterNet
        return _if_compatible(_old_centernet_conv, owner.__init__, skip=1)
    apply = _if_compatible(_AUTOGRAD_FUNCTIONS.get(owner.__name__), owner.forward, skip=1)
    return SimpleNamespace(apply=apply) if apply and value is owner else apply


def autograd_function(value: object) -> Any:
    """The torch.autograd.Function that `value` is, or is the `apply` of. Otherwise None."""
    owner = value
    if isinstance(value, MethodType | BuiltinMethodType) and value.__name__ == "apply":
        owner = value.__self__
    return owner if isinstance(owner, type) and issubclass(owner, torch.autograd.Function) else None


def _if_compatible(
    ours: Callable[..., Any] | None, theirs: Callable[..., Any], skip: int
) -> Callable[..., Any] | None:
    """Forks keep an operator's name while they add or reorder its arguments."""
    if ours is None:
        return None
    names = list(inspect.signature(theirs).parameters)[skip:]
    try:
        bound = inspect.signature(ours).bind_partial(*names).arguments
    except TypeError:
        return None
    shared = [name for name in names if name in inspect.getfullargspec(ours).args]
    return ours if all(bound.get(name) == name for name in shared) else None
