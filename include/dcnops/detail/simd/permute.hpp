// Reorders a vector's lanes by indices that are known only at run time.
#pragma once

#include <cstdint>

#include "dcnops/detail/simd/vector.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Lane i of the result is lane `order[i]` of `values`.
template <class V>
DCNOPS_INLINE V permute(V values, [[maybe_unused]] const std::uint32_t* order) noexcept {
#ifndef XSIMD_NO_SUPPORTED_ARCHITECTURE
  if constexpr (sizeof values > sizeof(float)) {
    const auto indices = xsimd::batch<std::uint32_t, typename V::arch_type>::load_aligned(order);
#if XSIMD_WITH_AVX2
    if constexpr (sizeof values == 32) {  // xsimd takes four instructions
      return _mm256_permutevar8x32_ps(values, indices);
    }
#endif
    return xsimd::swizzle(values, indices);
  }
#endif
  return values;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
