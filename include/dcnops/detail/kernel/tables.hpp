// This translation unit's kernels, as the tables that the drivers call through.
#pragma once

#include <cstdint>

#include "dcnops/detail/kernel/conv.hpp"
#include "dcnops/detail/kernel/sum.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline void transpose_to_float(const void* from, bool is_half, std::int64_t from_stride,
                               std::int64_t rows, std::int64_t columns, float* to,
                               std::int64_t to_stride) noexcept {
  const auto transpose = [&]<class From>(const From* typed) {
    transpose_block<Into::planes, From, float>({typed, from_stride}, {to, to_stride}, columns, rows);
  };
  is_half ? transpose(static_cast<const half*>(from)) : transpose(static_cast<const float*>(from));
}

template <class Kernels>
struct Table;

template <class T>
struct Table<SumKernels<T>> {
  static constexpr SumKernels<T> kernels{
      .isa = kernel_isa,
      .copy_to_slabs = copy_to_slabs<T>,
      .sum = {sum_samples<T, false>, sizeof(SumScratch)},
  };
};

template <class T>
struct Table<ConvKernels<T>> {
  static constexpr ConvKernels<T> kernels{
      .isa = kernel_isa,
      .copy_to_slabs = copy_to_slabs<T>,
      .dense = {convolve<T>, sizeof(ConvScratch)},
      .depthwise = {sum_samples<T, true>, sizeof(SumScratch)},
      .lanes = lanes,
      .panel_outputs = panel_outputs,
      .panel_sum_bytes = sizeof(float) * tile_pixels * panel_outputs,
      .transpose = transpose_to_float,
  };
};

template <class T>
struct Table<ActivationKernels<T>> {
  static constexpr ActivationKernels<T> kernels{.isa = kernel_isa, .activate = activate<T>};
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
