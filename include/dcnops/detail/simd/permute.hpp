// Moves values between the lanes of a vector.
#pragma once

#include <cstdint>

#include "dcnops/detail/simd/vector.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Lane i of the result is lane `order[i]` of `values`. `order` is aligned as a vector.
template <class V>
DCNOPS_INLINE V permute(V values, [[maybe_unused]] const std::uint32_t* order) noexcept {
#if DCNOPS_FLAG_VECTORS
  if constexpr (sizeof values > sizeof(float)) {
    const auto indices = xsimd::batch<std::uint32_t, typename V::arch_type>::load_aligned(order);
#if DCNOPS_X86 && XSIMD_WITH_AVX2
    if constexpr (sizeof values == 32) {  // xsimd takes four instructions
      return _mm256_permutevar8x32_ps(values, indices);
    }
#elif defined(__wasm_simd128__)  // xsimd goes through memory
    return wasm_i8x16_swizzle(values, indices * 0x04040404U + 0x03020100U);
#endif
    return xsimd::swizzle(values, indices);
  }
#endif
  return values;
}

#if XSIMD_WITH_AVX2
/// Keeps Clang from turning each shuffle of `x` into a load of its own.
template <class Register>
DCNOPS_INLINE Register loaded_once(Register x) noexcept {
#ifdef __clang__
  __asm__("" : "+x"(x));
#endif
  return x;
}
#endif

/// Fills each of `Count` vectors with one of as many adjacent floats. With `Shuffle`, four wide
/// vectors share one load.
template <int Width, int Count, bool Shuffle>
DCNOPS_INLINE void splat_each(const float* from, Floats<Width>* to) noexcept {
#if XSIMD_WITH_AVX2
  if constexpr (Shuffle && Width == 8 && Count == 4) {
    const __m256 four = loaded_once(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(from)));
    to[0] = _mm256_shuffle_ps(four, four, 0x00);
    to[1] = _mm256_shuffle_ps(four, four, 0x55);
    to[2] = _mm256_shuffle_ps(four, four, 0xaa);
    to[3] = _mm256_shuffle_ps(four, four, 0xff);
    return;
  }
#endif
#if XSIMD_WITH_AVX512F
  if constexpr (Shuffle && Width == 16 && Count == 4) {
    const __m512 four = _mm512_broadcast_f32x4(loaded_once(_mm_loadu_ps(from)));
    to[0] = _mm512_shuffle_ps(four, four, 0x00);
    to[1] = _mm512_shuffle_ps(four, four, 0x55);
    to[2] = _mm512_shuffle_ps(four, four, 0xaa);
    to[3] = _mm512_shuffle_ps(four, four, 0xff);
    return;
  }
#endif
  DCNOPS_UNROLL
  for (int i = 0; i < Count; ++i) to[i] = Floats<Width>(from[i]);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
