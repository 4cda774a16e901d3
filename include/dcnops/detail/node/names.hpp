// For engines that cannot list a node's attributes, as ONNX Runtime and OpenVINO.
#pragma once

#include "dcnops/core/target.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

/// Each name that our nodes, their dialects or their standard relatives use.
inline constexpr const char* known_names[] = {
    // clang-format off
    "kernel", "kernel_shape", "kernel_size", "kernel_h", "kernel_w",
    "stride", "strides", "stride_h", "stride_w",
    "dilation", "dilations", "dilation_h", "dilation_w",
    "pad", "pads", "padding", "pad_h", "pad_w", "padding_h", "padding_w", "auto_pad",
    "group", "groups", "group_channels", "channels", "out_channels",
    "offset_group", "offset_groups", "deform_group", "deform_groups", "deformable_group",
    "deformable_groups",
    "offset_scale", "remove_center", "softmax", "mask_logits", "points", "bias",
    "border", "layout", "data_format", "activation", "activation_alpha", "activation_beta",
    "alpha", "beta", "precision", "box_scale", "align_corners",
    // No node takes these.
    "info", "pads_begin", "pads_end", "output_padding", "padding_mode", "mode",
    "bilinear_interpolation_pad", "center_feature_scale", "use_mask", "no_bias", "with_bias",
    "num_heads", "num_levels", "num_points",
    // clang-format on
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
