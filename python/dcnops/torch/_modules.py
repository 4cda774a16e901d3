"""Layers with the constructor arguments and checkpoint keys of the projects that defined them."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torchvision.ops import Permute

from dcnops._native.rules import IntOrPair, one_of, quotient

from . import _compute
from ._checks import check_precision, sizes
from ._functions import (
    SpatialShapes,
    dcn_v3,
    dcn_v4,
    deform_conv2d,
    deformable_attention,
    deformable_attention_from_offsets,
    shapes_tensor,
    swish,
)
from ._older_keys import rename_in_parents_of, rename_older_keys
from ._private import RenamesKeys, is_exported_to_onnx
from ._whole import in_one_kernel


class DeformConv2d(torchvision.ops.DeformConv2d):
    """torchvision's layer: the caller gives the offset and, for DCNv2, the mask."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: IntOrPair = 1,
        padding: IntOrPair = 0,
        dilation: IntOrPair = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        precision: str = "full",
    ) -> None:
        window = (kernel_size, stride, padding, dilation)
        super().__init__(in_channels, out_channels, *window, groups, bias)
        self.precision = check_precision(precision)

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        tensors = (input, offset, self.weight, self.bias)
        window = (self.stride, self.padding, self.dilation)
        return deform_conv2d(*tensors, *window, mask, precision=self.precision)


class _SelfSteeredConv(DeformConv2d, RenamesKeys):
    """Predicts its offsets with `conv_offset`, which starts at zero.

    `deformable_groups` is mmcv's older name for `deform_groups`, and `im2col_step` tunes its CUDA
    kernel.
    """

    _values_per_point: int
    _has_bias_by_default: bool
    # mmcv's ConvModule reads these from its convolution.
    transposed = False
    output_padding = (0,)
    rename_keys = staticmethod(rename_older_keys)

    def __new__(cls, *_args: Any, **_kwargs: Any) -> Any:
        rename_in_parents_of(_SelfSteeredConv)  # Not on import, and also for an unpickled layer.
        return super().__new__(cls)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: IntOrPair = 1,
        padding: IntOrPair = 0,
        dilation: IntOrPair = 1,
        groups: int = 1,
        deform_groups: int = 1,
        bias: bool | str | None = None,
        im2col_step: int = 32,
        *,
        deformable_groups: int | None = None,
        precision: str = "full",
    ) -> None:
        window = (kernel_size, stride, padding, dilation)
        bias = self._has_bias_by_default if bias is None else bool(bias)
        super().__init__(in_channels, out_channels, *window, groups, bias, precision=precision)
        if deformable_groups is not None:
            if deform_groups not in (1, deformable_groups):
                raise ValueError(
                    f"{deform_groups=} contradicts its other name, {deformable_groups=}"
                )
            deform_groups = deformable_groups
        quotient("in_channels", in_channels, "deform_groups", deform_groups)
        self.deform_groups = deform_groups
        points = deform_groups * math.prod(self.kernel_size)
        self.conv_offset = nn.Conv2d(in_channels, points * self._values_per_point, *window)
        self.init_offset()

    # mmcv's and MMDetection's models call these two by name.
    def init_offset(self) -> None:
        _zero(self.conv_offset)

    def init_weights(self) -> None:
        self.reset_parameters()
        self.init_offset()

    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        _expect_channels(input, "N,C,H,W", self.in_channels)
        has_mask = self._values_per_point == 3
        if (output := in_one_kernel(self, input, has_mask)) is not None:
            return output
        if not has_mask:
            return super().forward(input, self.conv_offset(input))
        points = self.conv_offset.out_channels // 3
        offset, logits = self.conv_offset(input).split([2 * points, points], 1)
        return super().forward(input, offset, logits.sigmoid())


class DCNv1(_SelfSteeredConv):
    """A drop-in for nn.Conv2d, as mmcv's DeformConv2dPack. No bias by default."""

    _values_per_point = 2
    _has_bias_by_default = False


class DCNv2(_SelfSteeredConv):
    """A drop-in for nn.Conv2d, as mmcv's ModulatedDeformConv2dPack. A bias by default."""

    _values_per_point = 3
    _has_bias_by_default = True


class _GroupedLayer(nn.Module):
    """What DCNv3 and DCNv4 share: a window that keeps the map's size, and the centre gate."""

    def __init__(
        self,
        channels: int,
        kernel_size: int,
        stride: int,
        pad: int,
        dilation: int,
        group: int,
        offset_scale: float,
        center_feature_scale: bool,
        remove_center: bool,
    ) -> None:
        super().__init__()
        quotient("channels", channels, "group", group)
        if stride != 1 or 2 * pad != dilation * (kernel_size - 1):
            raise ValueError(
                f"{type(self).__name__} predicts one offset per input pixel, so it needs stride 1 "
                f"and 2 * pad = dilation * (kernel_size - 1), not {stride=}, {pad=}, {dilation=} "
                f"and {kernel_size=}"
            )
        self.group = group
        self.points = group * (kernel_size**2 - bool(remove_center))
        self.options: dict[str, Any] = {
            "kernel_size": kernel_size,
            "padding": pad,
            "dilation": dilation,
            "groups": group,
            "offset_scale": offset_scale,
            "remove_center": remove_center,
        }
        self.center_feature_scale = center_feature_scale
        if center_feature_scale:
            self.center_feature_scale_proj_weight = nn.Parameter(torch.zeros(group, channels))
            self.center_feature_scale_proj_bias = nn.Parameter(torch.zeros(group))

    def _gate(self, sampled: Tensor, center: Tensor, features: Tensor) -> Tensor:
        """Blends each group's samples with the pixel's own value."""
        if not self.center_feature_scale:
            return sampled
        weight = self.center_feature_scale_proj_weight
        rows = torch.arange(self.group, device=weight.device).repeat_interleave(
            sizes("weight", weight)[1] // self.group, dim=0
        )
        share = nn.functional.linear(features, weight, self.center_feature_scale_proj_bias)
        return sampled + share.sigmoid().index_select(3, rows) * (center - sampled)


class DCNv3(_GroupedLayer):
    """InternImage's layer: [N,H,W,C] -> [N,H,W,C].

    `use_dcn_v4_op` chooses between two equal CUDA kernels there, and changes nothing here.
    """

    def __init__(
        self,
        channels: int = 64,
        kernel_size: int = 3,
        dw_kernel_size: int | None = None,
        stride: int = 1,
        pad: int = 1,
        dilation: int = 1,
        group: int = 4,
        offset_scale: float = 1.0,
        act_layer: str = "GELU",
        norm_layer: str = "LN",
        center_feature_scale: bool = False,
        remove_center: bool = False,
        use_dcn_v4_op: bool = False,
    ) -> None:
        window = (kernel_size, stride, pad, dilation)
        super().__init__(
            channels, *window, group, offset_scale, center_feature_scale, remove_center
        )
        activations = {"GELU": nn.GELU(), "ReLU": nn.ReLU(), "SiLU": nn.SiLU()}
        norms = {
            "LN": nn.Sequential(Permute([0, 2, 3, 1]), nn.LayerNorm(channels, eps=1e-6)),
            "BN": nn.Sequential(nn.BatchNorm2d(channels), Permute([0, 2, 3, 1])),
        }
        self.dw_conv = nn.Sequential(
            _depthwise(channels, dw_kernel_size or kernel_size),
            _choose("norm_layer", norm_layer, norms),
            _choose("act_layer", act_layer, activations),
        )
        self.offset = nn.Linear(channels, self.points * 2)
        self.mask = nn.Linear(channels, self.points)
        self.input_proj = nn.Linear(channels, channels)
        self.output_proj = nn.Linear(channels, channels)
        self._reset_parameters()

    # InternImage's models call this by name.
    def _reset_parameters(self) -> None:
        _zero(self.offset, self.mask)
        _xavier(self.input_proj, self.output_proj)

    def forward(self, input: Tensor) -> Tensor:
        _expect_channels(input, "N,H,W,C", self.input_proj.in_features)
        value = self.input_proj(input)
        features = self.dw_conv(input.permute(0, 3, 1, 2))
        offset, logits = self.offset(features), self.mask(features)
        sampled = dcn_v3(value, offset, logits, softmax=True, **self.options)
        return self.output_proj(self._gate(sampled, value, features))


class DCNv4(_GroupedLayer):
    """The DCNv4 project's layer, on [N,H,W,C] or [N,H*W,C]. The output has the input's shape."""

    def __init__(
        self,
        channels: int = 64,
        kernel_size: int = 3,
        stride: int = 1,
        pad: int = 1,
        dilation: int = 1,
        group: int = 4,
        offset_scale: float = 1.0,
        dw_kernel_size: int | None = None,
        center_feature_scale: bool = False,
        remove_center: bool = False,
        output_bias: bool = True,
        without_pointwise: bool = False,
        **_ignored: object,  # as by the original
    ) -> None:
        window = (kernel_size, stride, pad, dilation)
        super().__init__(
            channels, *window, group, offset_scale, center_feature_scale, remove_center
        )
        self.offset_mask_dw = _depthwise(channels, dw_kernel_size) if dw_kernel_size else None
        self.offset_mask = nn.Linear(channels, 8 * math.ceil(self.points * 3 / 8))
        self.without_pointwise = without_pointwise
        projection = nn.Identity if without_pointwise else nn.Linear
        self.value_proj = projection(channels, channels)
        self.output_proj = projection(channels, channels, bias=output_bias)
        self._reset_parameters()

    # FlashInternImage's models call this by name.
    def _reset_parameters(self) -> None:
        _zero(self.offset_mask)
        if not self.without_pointwise:
            _xavier(self.value_proj, self.output_proj)

    def forward(self, input: Tensor, shape: Sequence[int] | None = None) -> Tensor:
        """`shape` is the (H, W) of a flattened input. Without it, the map is taken to be square."""
        extents = sizes("input", input, 3, 4)
        layout = "N,H,W,C" if len(extents) == 4 else "N,H*W,C"
        _expect_channels(input, layout, self.offset_mask.in_features)
        if len(extents) == 4:
            return self._forward_map(input)
        if shape is None:
            side = math.isqrt(extents[1])
            if side**2 != extents[1]:
                raise ValueError(f"{extents[1]} pixels are not a square: pass shape=(H, W)")
            shape = (side, side)
        return self._forward_map(input.reshape(-1, *shape, extents[2])).flatten(1, 2)

    def _forward_map(self, input: Tensor) -> Tensor:
        value = self.value_proj(input)
        if self.offset_mask_dw is not None:
            input = self.offset_mask_dw(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        sampled = dcn_v4(value, self.offset_mask(input), **self.options)
        return self.output_proj(self._gate(sampled, value, sampled))


class DeformableAttention(nn.Module):
    """Deformable DETR's MSDeformAttn, which DCNv4's FlashDeformAttn shares its keys with."""

    def __init__(
        self, d_model: int = 256, n_levels: int = 4, n_heads: int = 8, n_points: int = 4
    ) -> None:
        super().__init__()
        self.head_channels = quotient("d_model", d_model, "n_heads", n_heads)
        self.n_levels, self.n_heads, self.n_points = n_levels, n_heads, n_points
        self.sampling_offsets = nn.Linear(d_model, n_heads * n_levels * n_points * 2)
        self.attention_weights = nn.Linear(d_model, n_heads * n_levels * n_points)
        self.value_proj = nn.Linear(d_model, d_model)
        self.output_proj = nn.Linear(d_model, d_model)
        self._reset_parameters()

    # Deformable DETR's transformer calls this by name.
    @torch.no_grad()
    def _reset_parameters(self) -> None:
        _zero(self.sampling_offsets, self.attention_weights)
        _xavier(self.value_proj, self.output_proj)
        # Each head starts along its own direction, with its points one pixel apart.
        angles = torch.arange(self.n_heads) * (math.tau / self.n_heads)
        steps = nn.functional.normalize(torch.stack([angles.cos(), angles.sin()], 1), p=math.inf)
        rays = steps.view(-1, 1, 1, 2) * torch.arange(1, self.n_points + 1).view(-1, 1)
        self.sampling_offsets.bias.view(self.n_heads, self.n_levels, -1, 2).copy_(rays)

    def forward(
        self,
        query: Tensor,
        reference_points: Tensor,
        input_flatten: Tensor,
        input_spatial_shapes: SpatialShapes,
        input_level_start_index: Tensor | None = None,
        input_padding_mask: Tensor | None = None,
    ) -> Tensor:
        """query [N,Q,C] attends to input_flatten [N,T,C], except where the mask [N,T] is true.

        reference_points are points [N,Q,L,2] or boxes [N,Q,L,4] as (x, y, w, h), from 0 to 1.
        """
        value = self.value_proj(input_flatten)
        if input_padding_mask is not None:
            value = value.masked_fill(input_padding_mask.unsqueeze(2), 0)
        shapes = shapes_tensor(input_spatial_shapes, value.device)
        samples = (self.n_heads, self.n_levels, self.n_points)
        offsets = _split_channels(self.sampling_offsets(query), *samples, 2)
        logits = _split_channels(self.attention_weights(query), *samples)
        heads = _split_channels(value, self.n_heads, self.head_channels)
        levels = (heads, shapes, input_level_start_index)
        if (width := sizes("reference_points", reference_points, 4)[3]) not in (2, 4):
            raise ValueError(f"reference_points must end in 2 or 4 values, not {width}")
        if is_exported_to_onnx():
            # As the node that every release of the plug-in runs. `convert` folds the arithmetic.
            points = [self.n_points] * self.n_levels
            wide = [x.float() if x.itemsize < 4 else x for x in (offsets, reference_points)]
            where = _compute.locations(wide[0], wide[1], shapes, points, box_scale=0.5)
            sampled = deformable_attention(*levels, where, logits, softmax=True)
        else:
            anchors = reference_points.expand(-1, query.shape[1], -1, -1)
            tensors = (*levels, offsets, logits, anchors)
            sampled = deformable_attention_from_offsets(*tensors, softmax=True)
        return self.output_proj(sampled)


class Swish(nn.Module):
    """input * sigmoid(alpha * input)."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return swish(input, self.alpha)


def _expect_channels(input: Tensor, layout: str, channels: int) -> None:
    axes, shape = layout.split(","), sizes("input", input)
    if len(shape) != len(axes) or shape[axes.index("C")] != channels:
        raise ValueError(f"input must be [{layout}] with C = {channels}, but has shape {shape}")


def _split_channels(tokens: Tensor, *extents: int) -> Tensor:
    # Not unflatten, after which TorchScript's exporter no longer knows the rank.
    return tokens.reshape(tokens.shape[0], tokens.shape[1], *extents)


def _depthwise(channels: int, kernel_size: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, kernel_size, padding=kernel_size // 2, groups=channels)


def _choose(argument: str, name: str, choices: dict[str, nn.Module]) -> nn.Module:
    return choices[one_of(argument, name, [*choices])]


def _zero(*layers: nn.Module) -> None:
    for layer in layers:
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)


def _xavier(*layers: nn.Module) -> None:
    for layer in layers:
        nn.init.xavier_uniform_(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
