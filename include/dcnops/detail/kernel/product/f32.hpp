// The full product, vectorised across outputs. A block of its weights is [depth][width] floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "dcnops/detail/base/numbers.hpp"
#include "dcnops/detail/contract/product.hpp"
#include "dcnops/detail/kernel/move/queue.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::f32 {

/// Columns are multiplied once this many have been gathered. Small panels keep their weights in
/// the first-level cache. Those of AVX-512 outgrow it at any useful depth, and gain from long
/// loops.
inline constexpr int max_depth = kernel_isa == Isa::avx512 ? 576 : 192;
inline constexpr int column_stride = detail::column_stride(max_depth);

/// Vectors of outputs in a full panel.
inline constexpr int panel_vectors = kernel_isa == Isa::neon                              ? 3
                                     : kernel_isa == Isa::avx2 || kernel_isa == Isa::sse2 ? 2
                                                                                          : 4;

/// Pixels per register tile: as many as leave room for the weights and a broadcast.
constexpr int register_rows(int vectors) noexcept {
  const int accumulators = kernel_isa == Isa::avx512 ? 24 : kernel_isa == Isa::neon ? 18 : 12;
  return smaller(accumulators / vectors, kernel_isa == Isa::neon ? 8 : 12);
}

/// Multiply-adds for each prefetched line. A shallower layer still fetches its outputs.
inline constexpr int products_per_line = 48;

/// Adds one row of weights, times `Height` samples, to a register tile. `Lane` says which lane of
/// `samples` to use; without it they are single numbers, a row of columns apart.
template <int... Lane, class Sums, class Sample>
DCNOPS_INLINE void add_products(Sums& sums, const float* weights, const Sample* samples) noexcept {
  constexpr int vectors = std::extent_v<Sums, 1>;
  Floats<> w[std::extent_v<Sums, 1>];
  DCNOPS_UNROLL
  for (int v = 0; v < vectors; ++v) w[v] = load(weights + v * lanes);
  DCNOPS_UNROLL
  for (int r = 0; r < int{std::extent_v<Sums, 0>}; ++r) {
    DCNOPS_UNROLL
    for (int v = 0; v < vectors; ++v) {
      if constexpr (sizeof...(Lane) == 0) {
        sums[r][v] = mul_add(w[v], Floats<>(samples[r * column_stride]), sums[r][v]);
      } else {
        sums[r][v] = mul_add_lane<Lane...>(w[v], samples[r], sums[r][v]);
      }
    }
  }
}

template <class Sums>
DCNOPS_INLINE void add_four_columns(Sums& sums, const float* weights,
                                    const float* column) noexcept {
  constexpr std::ptrdiff_t outputs = int{std::extent_v<Sums, 1>} * lanes;
  if constexpr (kernel_isa == Isa::neon) {  // one load serves them all
    Floats<> samples[std::extent_v<Sums, 0>];
    DCNOPS_UNROLL
    for (int r = 0; r < int{std::extent_v<Sums, 0>}; ++r)
      samples[r] = load(column + r * column_stride);
    add_products<0>(sums, weights, samples);
    add_products<1>(sums, weights + outputs, samples);
    add_products<2>(sums, weights + 2 * outputs, samples);
    add_products<3>(sums, weights + 3 * outputs, samples);
  } else {
    DCNOPS_UNROLL
    for (int i = 0; i < 4; ++i) add_products(sums, weights + i * outputs, column + i);
  }
}

template <int Height, int Vectors>
DCNOPS_INLINE void multiply_rows(const PanelOperands& product, std::int64_t row,
                                 int pixels) noexcept {
  using V = Floats<>;
  constexpr int outputs = Vectors * lanes;
  V sums[static_cast<std::size_t>(Height)][static_cast<std::size_t>(Vectors)];
  const float* initial = product.initial.at(row, 0);
  DCNOPS_UNROLL
  for (int r = 0; r < Height; ++r, initial += product.initial.stride) {
    DCNOPS_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[r][v] = load(initial + v * lanes);
  }

  const float* column = product.columns + row * column_stride;
  const float* const end = column + product.depth;
  const float* weights = reinterpret_cast<const float*>(product.weights);
  if constexpr (lanes > 1 && Height == register_rows(Vectors)) {  // the others only do leftovers
    // The rows share the upcoming weights evenly, so that the requests never pile up.
    const auto row_bytes = outputs * sizeof(float) * Height / static_cast<unsigned>(pixels);
    std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(product.upcoming) +
                           row_bytes * static_cast<std::uintptr_t>(row / Height * product.depth);
    for (const float* const last = end - product.depth % 4; column != last;
         column += 4, weights += 4 * outputs, ahead += 4 * row_bytes) {
      prefetch(ahead);
      add_four_columns(sums, weights, column);
    }
  }
  for (; column != end; ++column, weights += outputs) add_products(sums, weights, column);

  float* const out = product.sums + row * outputs;
  DCNOPS_UNROLL
  for (int r = 0; r < Height; ++r) {
    DCNOPS_UNROLL
    for (int v = 0; v < Vectors; ++v) store_to(out + r * outputs + v * lanes, sums[r][v]);
  }
}

/// Rows [row, pixels), in register tiles of falling height.
template <int Vectors, int Height = register_rows(Vectors)>
DCNOPS_NOINLINE void multiply_from(const PanelOperands product, int row, int pixels) noexcept {
  for (; row + Height <= pixels; row += Height) {
    product.queue->fetch(
        larger(product.depth, products_per_line) * Height * Vectors / products_per_line + 1);
    multiply_rows<Height, Vectors>(product, row, pixels / Height * Height);
  }
  if constexpr (Height > 1) {
    if (row < pixels) multiply_from<Vectors, (Height > 4 ? 4 : Height / 2)>(product, row, pixels);
  }
}

template <int Vectors = panel_vectors>
DCNOPS_INLINE void multiply_width(const PanelOperands& product) noexcept {
  if (product.width == Vectors * lanes) return multiply_from<Vectors>(product, 0, product.pixels);
  if constexpr (Vectors > 1) multiply_width<Vectors - 1>(product);
}

/// A copy of the packed weights may lie anywhere, and some CPUs take twice as long over a
/// misaligned load. So a block that fits the first-level cache is aligned first, if enough pixels
/// use it.
inline void multiply(const PanelOperands& product) noexcept {
  PanelOperands aligned = product;
  if (max_depth * panel_vectors * lanes * 4 <= spare_bytes && product.pixels >= tile_pixels / 2 &&
      reinterpret_cast<std::uintptr_t>(product.weights) % sizeof(Floats<>) != 0) {
    const auto* const from = reinterpret_cast<const float*>(product.weights);
    auto* const to = reinterpret_cast<float*>(product.spare);
    for (int i = 0; i < product.depth * product.width; i += lanes) store_to(to + i, load(from + i));
    aligned.weights = product.spare;
  }
  multiply_width(aligned);
}

inline constexpr Product product{.id = ProductId::float32,
                                 .lanes = lanes,
                                 .panel_outputs = panel_vectors * lanes,
                                 .max_depth = max_depth,
                                 .multiply = multiply};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::f32
