"""Stand-ins for other projects' operators: their signatures, computed by dcnops."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dcnops._native import rules
from dcnops._native.rules import IntOrPair

from ._checks import on_shapes, sizes
from ._functions import SpatialShapes, dcn_v3, dcn_v4, deform_conv2d, deformable_attention
from ._private import untraced

Operator = Callable[..., Any]


class _Running(threading.local):
    def __init__(self) -> None:
        # The precision and class of the swapped layer that this thread is in, or None. It is no
        # default of the class, since torch.compile would compile again once that had been set.
        self.layer: Any = None


running = _Running()


class AutogradLike:
    """Takes the place of a torch.autograd.Function. The oldest of those are called, not applied."""

    def __init__(self, operator: Operator) -> None:
        self.apply = operator

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply(*args, **kwargs)


def torchvision_function(*args: Any, **kwargs: Any) -> Tensor:
    return deform_conv2d(*args, **kwargs, precision=running.layer[0] if running.layer else "full")


def torchvision_kernel(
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
    return modulated_conv(input, offset, used_mask, weight, bias, *window, groups, offset_groups)


def modulated_conv(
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
    return torchvision_function(input, offset, weight, bias, stride, padding, dilation, mask)


def mmcv_modulated_conv(
    input: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """This kernel never checks the size of the offsets, and DyHead passes a larger level's."""
    window = on_shapes(rules.window, (), sizes("weight", weight, 4)[2:], stride, padding, dilation)
    rows, columns = rules.output_size(window, *sizes("input", input, 4)[2:])

    def as_read(name: str, tensor: Tensor) -> Tensor:
        _, channels, height, width = sizes(name, tensor, 4)
        if height < rows or width < columns or height + width == rows + columns:
            return tensor
        # The first values of each image, which is no crop. From the shape, to stay dynamic.
        size = [window.positions(axis, input.shape[2 + axis]) for axis in (0, 1)]
        first = tensor.flatten(1).narrow(1, 0, channels * size[0] * size[1])
        return first.reshape(tensor.shape[0], channels, *size)

    tensors = input, as_read("offset", offset), as_read("mask", mask), weight, bias
    return modulated_conv(*tensors, stride, padding, dilation, groups, deform_groups)


def plain_conv(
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
    return modulated_conv(input, offset, None, weight, None, *window, groups, deform_groups)


def centernet_conv(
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
    return modulated_conv(input, offset, mask, weight, bias, *window, 1, deformable_groups)


def old_centernet_conv(
    stride: int, padding: int, dilation: int = 1, deformable_groups: int = 1
) -> Callable[..., Tensor]:
    """PyTorch 0.4's style, where the settings make an object that takes the tensors."""
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    return partial(centernet_conv, **window, deformable_groups=deformable_groups)


def grouped_options(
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


def without_im2col_step(settings: Sequence[Any]) -> list[Any]:
    """The CUDA functions take that tuning knob between offset_scale and remove_center."""
    return [*settings[:11], *settings[12:]]


def dcn_v3_core(
    input: Tensor, offset: Tensor, mask: Tensor, *settings: Any, **named: Any
) -> Tensor:
    return dcn_v3(input, offset, mask, **grouped_options(input, *settings, **named))


def dcn_v3_kernel(input: Tensor, offset: Tensor, mask: Tensor, *settings: Any) -> Tensor:
    return dcn_v3_core(input, offset, mask, *without_im2col_step(settings))


def dcn_v4_kernel(input: Tensor, offset_mask: Tensor, *settings: Any) -> Tensor:
    return dcn_v4(input, offset_mask, **grouped_options(input, *without_im2col_step(settings)))


def attention_core(
    value: Tensor,
    value_spatial_shapes: SpatialShapes,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    value_spatial_shapes_hw: SpatialShapes | None = None,
) -> Tensor:
    """Some projects join the levels and points of the weights, but not those of the locations."""
    samples = sizes("sampling_locations", sampling_locations, 5, 6)[3:-1]
    if len(samples) == 2 and len(sizes("attention_weights", attention_weights)) == 4:
        attention_weights = attention_weights.reshape(*attention_weights.shape[:3], *samples)
    shapes = value_spatial_shapes if value_spatial_shapes_hw is None else value_spatial_shapes_hw
    return deformable_attention(value, shapes, None, sampling_locations, attention_weights)


def attention_core_v2(
    value: Tensor,
    value_spatial_shapes: SpatialShapes,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    num_points_list: Sequence[int],
    method: str = "default",
) -> Tensor:
    """RT-DETRv2's, with a count of points for each level. A discrete x ends at the height."""
    tensors = value, value_spatial_shapes, sampling_locations, attention_weights
    return _by_method(*tensors, num_points_list, method, limits=(0, 0))


def transformers_core_v2(
    value: Tensor,
    value_spatial_shapes: SpatialShapes,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    num_points_list: Sequence[int],
    method: str = "default",
) -> Tensor:
    """The same, but a discrete x ends at the width."""
    tensors = value, value_spatial_shapes, sampling_locations, attention_weights
    return _by_method(*tensors, num_points_list, method, limits=(1, 0))


def _by_method(
    value: Tensor,
    shapes: SpatialShapes,
    locations: Tensor,
    weights: Tensor,
    points: Sequence[int],
    method: str,
    limits: Sequence[int],
) -> Tensor:
    """A discrete sample is a bilinear one at the centre of its pixel."""
    if method == "discrete":
        levels = torch.as_tensor(shapes, device=locations.device)
        sides = levels[[level for level, count in enumerate(points) for _ in range(count)]]
        pixels = (locations * sides.flip(1) + 0.5).detach().float().floor()
        locations = (pixels.clamp(min=0).minimum(sides[:, [*limits]] - 1) + 0.5) / sides.flip(1)
    return deformable_attention(value, shapes, None, locations, weights, points=points)


def laid_out(core: Operator, layout: str | None) -> Operator:
    adapter = {"planes": on_planes, "levels": on_levels}.get(layout or "")
    return partial(adapter, core) if adapter else core


def on_planes(core: Operator, /, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """For a value of [N,M,D,T], as LW-DETR and RF-DETR have."""
    return core(value.permute(0, 3, 1, 2), *args, **kwargs)


def on_levels(core: Operator, /, value: Sequence[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """For a value of [N,M,D,H*W] for each level, as D-FINE has."""
    return core(torch.cat([level.permute(0, 3, 1, 2) for level in value], 1), *args, **kwargs)


def transformers_attention(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_spatial_shapes_list: SpatialShapes,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    """The original reads the list alone, and some of its callers have nothing else."""
    return attention_core(value, value_spatial_shapes_list, sampling_locations, attention_weights)


def transformers_forward(_module: object, /, *args: Any) -> Tensor:
    return transformers_attention(*args)


def attention_kernel(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    im2col_step: int,
) -> Tensor:
    return deformable_attention(value, shapes, starts, locations, weights)


def flash_attention_kernel(
    value: Tensor, shapes: Tensor, starts: Tensor, packed: Tensor, im2col_step: int, points: int = 8
) -> Tensor:
    """Each head's row holds its locations, and then its logits."""
    samples = sizes("spatial_shapes", shapes, 2)[0] * points
    locations, logits = packed.split([samples * 2, samples], 3)
    locations = locations.reshape(*packed.shape[:3], samples, 2)
    return deformable_attention(value, shapes, starts, locations, logits, softmax=True)


def _expect_channels(name: str, tensor: Tensor, axis: int, channels: int) -> None:
    shape = sizes(name, tensor, 4)
    rules.expect_shape(name, shape, *shape[:axis], channels, *shape[axis + 1 :])
