// Sampling of a few planes, where they lie: all three steps at once, vectorised across pixels. With
// so few channels, making taps and moving data would be most of the work.
#pragma once

#include <cstdint>

#include "dcnops/detail/kernel/sample/taps.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// A vector of samples. Each reads a 2 x 2 block, which is moved into the map at an edge.
struct BlockTaps {
  alignas(64) std::uint32_t at[lanes];
  Floats<> factors[4];
  Floats<> down, across;  // how far the block has moved
  bool has_moved;
};

/// Turns two pixels of a moved block into the sample's corners, which are 0 outside the map.
DCNOPS_INLINE void restore_corners(Floats<> moved, Floats<>& low, Floats<>& high) noexcept {
  using V = Floats<>;
  const V first = low;
  low = select(moved == V(0), first, select(moved == V(-1), high, V(0)));
  high = select(moved == V(0), high, select(moved == V(1), first, V(0)));
}

/// The first pixel of a run's vector. The last vector overlaps the one before it.
DCNOPS_INLINE std::int64_t pixel_of(const PlaneRun& run, std::int64_t vector) noexcept {
  return smaller(vector * lanes, run.pixels - lanes);
}

template <class GridT>
DCNOPS_NOINLINE void find_blocks(const PlaneRun& given, Range vectors, BlockTaps* taps) noexcept {
  using V = Floats<>;
  const PlaneRun run = given;  // a copy, which the taps cannot alias
  const Point& point = run.point;
  const Confinement rows(run.border, point.y.size), columns(run.border, point.x.size);
  const V last_row(static_cast<float>(point.y.size - 2));
  const V last_column(static_cast<float>(point.x.size - 2));
  const auto row_step = static_cast<std::uint32_t>(run.input_row);
  const auto last_block =
      static_cast<std::uint32_t>((point.y.size - 2) * run.input_row + point.x.size - 2);
  for (std::int64_t i = vectors.first; i < vectors.first + vectors.count; ++i, ++taps) {
    const GridT* const from = static_cast<const GridT*>(run.grid) + 2 * pixel_of(run, i);
    const Pairs<lanes> grid = load_adjacent_pairs(from);
    const V y = rows(mul_add(grid.second, V(point.y.scale), V(point.y.shift)));
    const V x = columns(mul_add(grid.first, V(point.x.scale), V(point.x.shift)));
    const V top = floor(y), left = floor(x);
    const V row = lesser(greater(top, V(0)), last_row);
    const V column = lesser(greater(left, V(0)), last_column);
    // The cap holds even under -ffast-math.
    store_capped(taps->at, as_unsigned(truncate(row)) * row_step + as_unsigned(truncate(column)),
                 last_block);
    const V lower = y - top, right = x - left;
    taps->factors[0] = (V(1) - lower) * (V(1) - right);
    taps->factors[1] = (V(1) - lower) * right;
    taps->factors[2] = lower * (V(1) - right);
    taps->factors[3] = lower * right;
    taps->down = row - top;
    taps->across = column - left;
    taps->has_moved = any(row != top || column != left);
  }
}

template <class T>
DCNOPS_NOINLINE void blend_blocks(const PlaneRun& given, Range vectors, const BlockTaps* taps,
                                  std::int64_t channel) noexcept {
  const PlaneRun run = given;
  const T* const plane = static_cast<const T*>(run.input) + channel * run.input_plane;
  T* const output = static_cast<T*>(run.output) + channel * run.output_plane;
  // A warp soon samples the rows below, in too loose an order for the hardware to see.
  const auto ahead = reinterpret_cast<std::uintptr_t>(plane) +
                     static_cast<std::uintptr_t>(run.input_row) * 8 * sizeof(T);
  for (std::int64_t i = vectors.first; i < vectors.first + vectors.count; ++i, ++taps) {
    prefetch(ahead + taps->at[0] * sizeof(T));
    if constexpr (lanes > 8) prefetch(ahead + taps->at[lanes / 2] * sizeof(T));
    auto [upper, lower] = load_blocks<lanes>(plane, run.input_row, taps->at);
    if (taps->has_moved) {
      restore_corners(taps->across, upper.first, upper.second);
      restore_corners(taps->across, lower.first, lower.second);
      restore_corners(taps->down, upper.first, lower.first);
      restore_corners(taps->down, upper.second, lower.second);
    }
    // In the order of the other gathers, and so with their bits.
    Floats<> sum = mul_add(upper.first, taps->factors[0], Floats<>(0));
    sum = mul_add(upper.second, taps->factors[1], sum);
    sum = mul_add(lower.first, taps->factors[2], sum);
    store_to(output + pixel_of(run, i), mul_add(lower.second, taps->factors[3], sum));
  }
}

template <class T>
void sample_few_planes(const PlaneRun& run) noexcept {
  constexpr std::int64_t at_once = 16;
  BlockTaps taps[at_once];
  const std::int64_t all = divide_up(run.pixels, lanes);
  for (std::int64_t first = 0; first < all; first += at_once) {
    const Range vectors{first, smaller(at_once, all - first)};
    run.grid_type == type_of<T> ? find_blocks<T>(run, vectors, taps)
                                : find_blocks<float>(run, vectors, taps);
    for (std::int64_t c = 0; c < run.planes; ++c) blend_blocks<T>(run, vectors, taps, c);
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
