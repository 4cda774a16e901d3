// The settings of each operator. docs/api.md gives the maths.
#pragma once

#include <cstdint>
#include <optional>

#include "dcnops/core/target.hpp"

namespace dcnops {

/// What a sample near or beyond the edge of the map gives.
enum class Border {
  zero,          ///< pixels outside are 0: torchvision, mmcv, ONNX, DCNv3, attention
  clamp,         ///< the coordinate moves to the edge: GridSample's `border`
  clamp_inside,  ///< 0 outside [0, size), else as `clamp`: OpenVINO's default, MXNet's DCNv1
};

/// Calls `function.operator()<border>()`, for a border that is known only at run time. An
/// operator's type does not depend on its border, so `function` can return one.
template <class Function>
DCNOPS_INLINE constexpr auto with_border(Border border, Function function) {
  if (border == Border::clamp) return function.template operator()<Border::clamp>();
  if (border == Border::clamp_inside) return function.template operator()<Border::clamp_inside>();
  return function.template operator()<Border::zero>();
}

/// Applied to an operator's output. Those with parameters read them from `activation_alpha` and
/// `activation_beta`; giving one that the activation does not use is an error.
enum class Activation {
  none,
  relu,
  leaky_relu,  ///< alpha: the slope, 0.01 by default
  clip,        ///< to [alpha, beta], unbounded by default
  sigmoid,
  swish,       ///< x * sigmoid(alpha x), alpha 1 by default
  hard_swish,  ///< x * clip(alpha x + beta, 0, 1), by default 1/6 and 1/2
  mish,
};

struct Size2 {
  std::int64_t h = 1, w = 1;
};

struct Padding {
  std::int64_t top = 0, left = 0, bottom = 0, right = 0;
};

/// The narrowest product that a convolution may use. Its tensors stay float or half, and it takes
/// the fastest product that is allowed and suits its weights, which may be the full one.
/// docs/precision.md has the errors.
enum class Precision { full, bits16, bits8 };

/// DCNv1 and DCNv2. The kernel size is that of the weights.
struct DeformConvParams {
  Size2 stride{};
  Padding padding{};
  Size2 dilation{};
  std::int64_t groups = 1;
  std::int64_t offset_groups = 1;
  bool mask_is_logits = false;  ///< apply a sigmoid to the mask
  Activation activation = Activation::none;
  std::optional<float> activation_alpha{};
  std::optional<float> activation_beta{};
  Precision precision = Precision::full;
};

/// DCNv3 and DCNv4.
struct DcnV3Params {
  Size2 kernel{3, 3};
  Size2 stride{};
  Padding padding{};
  Size2 dilation{};
  std::int64_t groups = 1;
  float offset_scale = 1;  ///< scales the regular grid as well as the offsets
  bool remove_center = false;
  bool softmax = false;  ///< apply a softmax to each group's mask
  Activation activation = Activation::none;
  std::optional<float> activation_alpha{};
  std::optional<float> activation_beta{};
};

struct DeformAttentionParams {
  std::int64_t heads = 1;
  bool softmax = false;  ///< apply a softmax to each head's weights, over all levels
  /// Set if the references are boxes. An offset then counts in units of the box's size, times this,
  /// over its level's points. From a point, it counts in its level's pixels.
  std::optional<float> box_scale{};
};

/// One feature map within attention's value tensor.
struct Level {
  std::int64_t h = 0, w = 0;
  std::int64_t start = 0;   ///< the index of its first token
  std::int64_t points = 0;  ///< samples per query and head
};

/// The unit of a sampling grid.
enum class Coordinates {
  pixel,                     ///< pixel centres lie at whole numbers
  normalized,                ///< -1 and 1 are the map's outer edges: align_corners = 0
  normalized_align_corners,  ///< -1 and 1 are the outer pixels' centres: align_corners = 1
};

struct SampleParams {
  Coordinates coordinates = Coordinates::pixel;
};

}  // namespace dcnops
