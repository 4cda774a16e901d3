// Cuts a grid into bands of rows that sample few rows of the input, as a warp's do. The copy of
// those stays cached, where one of the whole map would go to main memory and back.
#pragma once

#include <cstdint>

#include "dcnops/detail/contract/slices.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

struct Band {
  Range output, input;  // rows
};

/// The least and the greatest of some values. A NaN samples no row, and does not count.
struct Extremes {
  float low = 1e30F, high = -1e30F;

  template <class T>
  void add(const T* values, std::int64_t step, std::int64_t count) noexcept {
    Extremes e = *this;  // a copy, which the values cannot alias
    for (std::int64_t i = 0; i < count; ++i) {
      const auto value = static_cast<float>(values[i * step]);
      e = {smaller(e.low, value), larger(e.high, value)};
    }
    *this = e;
  }
};

/// The rows of every corner, and one more at each end for the kernels' rounding.
inline Range sampled_rows(const PointAxis& axis, const Extremes& grid) noexcept {
  const auto row = [&](double value) {
    const double y = smaller(larger(value * axis.scale + axis.shift, 0.0), 1e9);
    return smaller(larger<std::int64_t>(static_cast<std::int64_t>(y), 0), axis.size - 1);
  };
  const std::int64_t first = larger<std::int64_t>(row(grid.low) - 1, 0);
  return {first, larger<std::int64_t>(smaller(row(grid.high) + 3, axis.size) - first, 1)};
}

/// The longest band from row `top` that samples at most `max_rows`. If such bands would copy the
/// input twice over, it is all the rest.
inline Band find_band(const Job& job, std::int64_t image, std::int64_t top,
                      std::int64_t max_rows) noexcept {
  Point point{};
  job.pattern.describe(job, 0, 1, &point);
  const Field& grid = job.pattern.offsets;
  const Strides& s = grid.strides;
  const std::int64_t first = image * s.n + grid.channel_index(point.y.channel);
  Band band{{top, 0}, {}};
  Extremes extremes;
  for (std::int64_t y = top; y < grid.shape.h; ++y) {
    const std::int64_t index = first + y * s.h;
    if (grid.format.type == Type::float16)
      extremes.add(static_cast<const half*>(grid.data) + index, s.w, grid.shape.w);
    else
      extremes.add(static_cast<const float*>(grid.data) + index, s.w, grid.shape.w);
    const Range rows = sampled_rows(point.y, extremes);
    if (rows.count > max_rows) {
      const bool pays = 2 * band.output.count * point.y.size > band.input.count * grid.shape.h;
      return pays ? band : Band{{top, grid.shape.h - top}, {0, point.y.size}};
    }
    band = {{top, y + 1 - top}, rows};
  }
  return band;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
