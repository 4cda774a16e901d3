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

/// How one turn of the inner loop takes its samples.
enum class Step {
  one_column,    // V8 takes a third longer over a loop that is unrolled
  four_columns,  // each sample is a load that fills a vector
  four_lanes,    // one load brings a pixel's four samples
};

/// The sums that stay in registers, beside the weights and the samples.
struct RegisterTile {
  int vectors;  // of outputs, in a full panel
  int accumulators, max_rows;
  Step step;
};

/// SSE2 pays for each sample with a shuffle, so its tile is one pixel of many outputs.
inline constexpr RegisterTile register_tile = []() -> RegisterTile {
  switch (kernel_isa) {
    case Isa::scalar: return {4, 12, 12, Step::one_column};
    case Isa::sse2: return {8, 8, 4, Step::four_lanes};
    case Isa::neon:
      if (DCNOPS_ARM64) return {3, 18, 8, Step::four_lanes};
      return {2, 8, 4, Step::four_lanes};
    case Isa::avx512: return {4, 24, 12, Step::four_columns};
    case Isa::wasm: return {2, 8, 8, Step::one_column};
    default: return {2, 12, 12, Step::four_columns};
  }
}();

inline constexpr int panel_vectors = register_tile.vectors;

/// Pixels per register tile.
constexpr int register_rows(int vectors) noexcept {
  return smaller(register_tile.accumulators / vectors, register_tile.max_rows);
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
      if constexpr (sizeof...(Lane) != 0) {
        sums[r][v] = mul_add_lane<Lane...>(w[v], samples[r], sums[r][v]);
      } else if constexpr (DCNOPS_NEON32 && lanes > 1) {  // so that every row rounds alike
        sums[r][v] = mul_add_lane<0>(w[v], Floats<>(samples[r * column_stride]), sums[r][v]);
      } else {
        sums[r][v] = mul_add(w[v], Floats<>(samples[r * column_stride]), sums[r][v]);
        keep_in_register(w[v]);
      }
    }
  }
}

template <class Sums>
DCNOPS_INLINE void add_four_columns(Sums& sums, const float* weights,
                                    const float* column) noexcept {
  constexpr std::ptrdiff_t outputs = int{std::extent_v<Sums, 1>} * lanes;
  if constexpr (register_tile.step == Step::four_lanes) {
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
  // Lower tiles only do leftovers.
  if constexpr (register_tile.step != Step::one_column && Height == register_rows(Vectors)) {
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
#ifdef __wasm__
  DCNOPS_AS_WRITTEN
#endif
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
