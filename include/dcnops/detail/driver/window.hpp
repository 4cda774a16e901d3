// The sliding window of v1 to v4.
#pragma once

#include <cstdint>

#include "dcnops/detail/driver/limits.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

struct Window {
  Size2 kernel, stride;
  Padding padding;
  Size2 dilation;
};

inline Status check_window(const Window& window) noexcept {
  DCNOPS_TRY(check_extent("kernel.h", window.kernel.h, 1));
  DCNOPS_TRY(check_extent("kernel.w", window.kernel.w, 1));
  DCNOPS_TRY(check_extent("stride.h", window.stride.h, 1));
  DCNOPS_TRY(check_extent("stride.w", window.stride.w, 1));
  DCNOPS_TRY(check_extent("dilation.h", window.dilation.h, 1));
  DCNOPS_TRY(check_extent("dilation.w", window.dilation.w, 1));
  DCNOPS_TRY(check_extent("padding.top", window.padding.top, 0));
  DCNOPS_TRY(check_extent("padding.left", window.padding.left, 0));
  DCNOPS_TRY(check_extent("padding.bottom", window.padding.bottom, 0));
  return check_extent("padding.right", window.padding.right, 0);
}

/// Checks the number of offset channels, for a checked window.
inline Status check_points(const Window& window, std::int64_t groups) noexcept {
  if (capped_product(window.kernel.h * window.kernel.w, 2 * groups) < extent_limit) return {};
  return error(StatusCode::too_large, "offset: must have fewer than ", extent_limit,
               " channels, too few for ", groups, " groups of ", window.kernel, " points");
}

/// The shape of an output of `channels` channels, for a checked window.
inline Result<Shape> slide(const Window& window, const Shape& input,
                           std::int64_t channels) noexcept {
  const Padding& pad = window.padding;
  const Size2 padded{input.h + pad.top + pad.bottom, input.w + pad.left + pad.right};
  const Size2 reach{window.dilation.h * (window.kernel.h - 1) + 1,
                    window.dilation.w * (window.kernel.w - 1) + 1};
  DCNOPS_TRY(check_extent("input height with padding", padded.h, 1));
  DCNOPS_TRY(check_extent("input width with padding", padded.w, 1));
  if (padded.h < reach.h || padded.w < reach.w) {
    return error(StatusCode::shape_mismatch, "input: with its padding it must cover the ", reach,
                 " pixels of the dilated kernel, but is ", padded);
  }
  const Shape output{input.n, channels, (padded.h - reach.h) / window.stride.h + 1,
                     (padded.w - reach.w) / window.stride.w + 1};
  DCNOPS_TRY(check_shape("output", output));
  return output;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
