// A narrow product: a register tile sums codes, and their scales turn the sums into floats.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/move/queue.hpp"
#include "dcnops/detail/kernel/product/tiles.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

#if DCNOPS_FLAG_VECTORS

/// A panel has from `LeastVectors` to `PanelVectors` vectors of outputs. Both are powers of two.
template <class RegisterTile, Encoding E, int PanelVectors, int LeastVectors = 1>
class EncodedProduct {
  static constexpr int width = RegisterTile::width;
  static constexpr int step = RegisterTile::step_bytes / value_bytes(E);
  using V = Floats<width>;

  /// Rows [row, pixels) of the outputs from `first` on. The last row may be one past the pixels.
  template <int Vectors, int Height>
  DCNOPS_NOINLINE static void multiply_rows(const PanelOperands& p, std::int64_t first,
                                            int row) noexcept {
    const int pixels = round_up(p.pixels, 2);
    const int steps = divide_up(p.depth, step);
    const auto* const scales = reinterpret_cast<const float*>(p.weights) + first;
    const std::byte* const weights = p.weights + 8 * p.width + first * RegisterTile::group_bytes;
    // The tiles share the upcoming block evenly, so that the requests never pile up.
    const auto ahead_step =
        static_cast<std::uintptr_t>(RegisterTile::step_bytes * p.width * Height / pixels);
    for (; row + Height <= pixels; row += Height) {
      p.queue->fetch(larger(steps, 16) * Height * Vectors / 16 + 1);
      const float* const columns = p.columns + row * encoded_stride;
      const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(p.upcoming) +
                                   ahead_step * static_cast<std::uintptr_t>(row / Height * steps);
      V totals[static_cast<std::size_t>(Height)][static_cast<std::size_t>(Vectors)];
      RegisterTile::sum(
          {reinterpret_cast<const std::byte*>(columns), weights, p.width, ahead, ahead_step}, steps,
          totals);
      const Rows<const float> initial{p.initial.at(row, first), p.initial.stride};
      const Rows<float> sums{p.sums + row * p.width + first, p.width};
      for_each_sum(totals, [&](V total, int r, int v) DCNOPS_INLINE_LAMBDA {
        const float* const row_scale = columns + r * encoded_stride + encoded_depth;
        V sum = load<width>(initial.at(r, v * width));
        if constexpr (value_bytes(E) == 1)
          sum = mul_add(load<width>(scales + sums.stride + v * width), V(row_scale[1]), sum);
        store_to<width>(sums.at(r, v * width),
                        mul_add(total * load<width>(scales + v * width), V(row_scale[0]), sum));
      });
    }
    if constexpr (Height > 2) {
      if (row < pixels) multiply_rows<Vectors, 2>(p, first, row);
    }
  }

  template <int Vectors>
  DCNOPS_INLINE static void multiply_from(const PanelOperands& p, int first) noexcept {
    for (; p.width - first >= Vectors * width; first += Vectors * width) {
      multiply_rows<Vectors, smaller(RegisterTile::accumulators / Vectors,
                                     RegisterTile::max_height)>(p, first, 0);
    }
    if constexpr (Vectors > LeastVectors) multiply_from<Vectors / 2>(p, first);
  }

  static void multiply(const PanelOperands& p) noexcept { multiply_from<PanelVectors>(p, 0); }

 public:
  static constexpr Product describe(ProductId id, Features needs, int speed) noexcept {
    return {.id = id,
            .encoding = E,
            .needs = needs,
            .speed = speed,
            .lanes = LeastVectors * width,
            .panel_outputs = PanelVectors * width,
            .max_depth = encoded_depth,
            .group = RegisterTile::group_bytes / value_bytes(E),
            .step = step,
            .encode = encode < E == Encoding::byte_pairs ? Encoding::bytes : E,
            width >,
            .multiply = multiply};
  }
};

#endif

}  // namespace dcnops::detail::inline DCNOPS_TARGET
