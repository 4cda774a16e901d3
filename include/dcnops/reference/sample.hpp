// Bilinear sampling, on which every other operator builds.
#pragma once

#include <cmath>

#include "dcnops/reference/activation.hpp"

namespace dcnops::reference {

/// Applies the border to one coordinate. False means that the sample is 0.
inline bool confine(Border border, double& at, Index extent) {
  const auto size = static_cast<double>(extent);
  if (border == Border::zero) return at > -1 && at < size;
  if (border == Border::clamp_inside && !(at >= 0 && at < size)) return false;
  at = clip(at, 0, size - 1);
  return !std::isnan(at);
}

/// The value at (y, x) of a map whose pixels `pixel(row, column)` gives.
template <class Pixel>
Sum bilinear(Border border, Size2 size, double y, double x, Pixel pixel) {
  Sum sum;
  if (!confine(border, y, size.h) || !confine(border, x, size.w)) return sum;
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      const auto r = static_cast<Index>(row);
      const auto c = static_cast<Index>(column);
      if (r < 0 || r >= size.h || c < 0 || c >= size.w) continue;
      const double value = pixel(r, c);
      sum.add((1 - std::abs(y - row)) * (1 - std::abs(x - column)), {value, std::abs(value)});
    }
  }
  return sum;
}

template <class T, Layout L>
Sum bilinear(Border border, const View<T, L>& input, Index n, Index c, double y, double x) {
  return bilinear(border, {input.shape.h, input.shape.w}, y, x,
                  [&](Index row, Index column) { return at(input, n, c, row, column); });
}

inline double to_pixels(Coordinates unit, double at, Index extent) {
  const auto size = static_cast<double>(extent);
  if (unit == Coordinates::normalized) return ((at + 1) * size - 1) / 2;
  if (unit == Coordinates::normalized_align_corners) return (at + 1) * (size - 1) / 2;
  return at;
}

template <class T, Layout L, class OffsetT>
Output sample(const SampleTensors<T, L, OffsetT>& t, const SampleParams& params,
              Border border = Border::zero) {
  return tabulate(t.output.shape, [&](Index n, Index c, Index ho, Index wo) {
    const double x = to_pixels(params.coordinates, at(t.grid, n, 0, ho, wo), t.input.shape.w);
    const double y = to_pixels(params.coordinates, at(t.grid, n, 1, ho, wo), t.input.shape.h);
    return bilinear(border, t.input, n, c, y, x);
  });
}

}  // namespace dcnops::reference
