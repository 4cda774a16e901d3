// This translation unit's kernels, as the tables that the drivers call through.
#pragma once

#include <cstdint>

#include "dcnops/detail/kernel/move/slabs.hpp"
#include "dcnops/detail/kernel/product/f32.hpp"
#include "dcnops/detail/kernel/product/products.hpp"
#include "dcnops/detail/kernel/reduce/clustered.hpp"
#include "dcnops/detail/kernel/reduce/conv.hpp"
#include "dcnops/detail/kernel/reduce/few_planes.hpp"
#include "dcnops/detail/kernel/reduce/planar.hpp"
#include "dcnops/detail/kernel/reduce/sum.hpp"
#include "dcnops/detail/kernel/reduce/winograd.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline void transpose_to_float(const void* from, Type type, std::int64_t from_stride,
                               std::int64_t rows, std::int64_t columns, float* to,
                               std::int64_t to_stride) noexcept {
  const auto transpose = [&]<class From>(const From* typed) {
    transpose_block<Into::planes, From, float>({typed, from_stride}, {to, to_stride}, columns,
                                               rows);
  };
  type == Type::float16 ? transpose(static_cast<const half*>(from))
                        : transpose(static_cast<const float*>(from));
}

template <class T>
void activate_untyped(const void* from, void* to, std::int64_t count,
                      const ActivationSpec& job) noexcept {
  activate(static_cast<const T*>(from), static_cast<T*>(to), count, job);
}

template <class Kernels, class T>
struct Table;

template <class T>
struct Table<SumKernels, T> {
  static constexpr SumKernels kernels{
      .isa = kernel_isa,
      .copy_to_slabs = copy_to_slabs<T>,
      .sum = {sum_samples<T, false>, sizeof(SumScratch), 0},
      .planar = {sum_planes<T>, sizeof(SumScratch), 0},
      .few_planes = sample_few_planes<T>,
  };
};

template <class T>
struct Table<ConvKernels, T> {
  static constexpr ConvKernels kernels{
      .isa = kernel_isa,
      .copy_to_slabs = copy_to_slabs<T>,
      .dense = {convolve<T>, sizeof(ConvScratch), 0},
      .depthwise = {sum_samples<T, true>, sizeof(SumScratch), 0},
      .clustered = {convolve_clusters<T>, sizeof(SumScratch), 0},
      .planar = {sum_planes<T>, sizeof(SumScratch), 0},
      .lanes = lanes,
      .float_product = &f32::product,
      .transpose = transpose_to_float,
  };
};

template <class T>
struct Table<OffsetKernels, T> {
  static constexpr OffsetKernels kernels{
      .isa = kernel_isa,
      .direct = make_offsets_directly<T>,
      .winograd = winograd::make_offsets<T>,
      .scratch_bytes = sizeof(OffsetScratch),
      .output_bytes = sizeof(float) * larger(direct_pixels, Winograd::cells* Winograd::batch),
  };
};

template <class T>
struct Table<ActivationKernels, T> {
  static constexpr ActivationKernels kernels{.isa = kernel_isa, .activate = activate_untyped<T>};
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
