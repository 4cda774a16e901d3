// What encoding floats in fewer bits takes, beyond xsimd.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "dcnops/detail/simd/half.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

#if DCNOPS_FLAG_VECTORS

/// Stores a vector as narrower integers, rounded to the nearest and saturated.
template <class Narrow, class V>
DCNOPS_INLINE void store_rounded(std::byte* to, V values) noexcept {
  constexpr std::int32_t count = 1 << 8 * sizeof(Narrow);
  constexpr std::int32_t least = std::is_signed_v<Narrow> ? -count / 2 : 0;
  const V within = lesser(greater(values, V(least)), V(least + count - 1));
  std::int32_t wide[V::size];
  xsimd::nearbyint_as_int(within).store_unaligned(wide);
  Narrow narrow[V::size];
  for (std::size_t i = 0; i < V::size; ++i) narrow[i] = static_cast<Narrow>(wide[i]);
  std::memcpy(to, narrow, sizeof narrow);
}

/// Stores four vectors as bytes, likewise.
template <bool Signed, class V>
DCNOPS_INLINE void store_bytes(std::byte* to, const V (&values)[4]) noexcept {
#if XSIMD_WITH_NEON64
  int16x8_t shorts[2];
  DCNOPS_UNROLL
  for (int i = 0; i < 2; ++i) {
    shorts[i] = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(values[2 * i])),
                                vcvtnq_s32_f32(values[2 * i + 1]));
  }
  const uint8x16_t bytes =
      Signed ? vreinterpretq_u8_s8(vqmovn_high_s16(vqmovn_s16(shorts[0]), shorts[1]))
             : vqmovun_high_s16(vqmovun_s16(shorts[0]), shorts[1]);
  vst1q_u8(reinterpret_cast<std::uint8_t*>(to), bytes);
#elif DCNOPS_X86
  const auto ints = [&](int i) { return xsimd::nearbyint_as_int(values[i]); };
  if constexpr (sizeof(V) == 16) {
    const __m128i low = _mm_packs_epi32(ints(0), ints(1)), high = _mm_packs_epi32(ints(2), ints(3));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                     Signed ? _mm_packs_epi16(low, high) : _mm_packus_epi16(low, high));
  }
  // The wider packs work within each 16 bytes, so a permutation follows.
#if XSIMD_WITH_AVX2
  if constexpr (sizeof(V) == 32) {
    const __m256i low = _mm256_packs_epi32(ints(0), ints(1)),
                  high = _mm256_packs_epi32(ints(2), ints(3));
    const __m256i bytes = Signed ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
    _mm256_storeu_si256(
        reinterpret_cast<__m256i*>(to),
        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
#endif
#if XSIMD_WITH_AVX512BW
  if constexpr (sizeof(V) == 64) {
    const __m512i low = _mm512_packs_epi32(ints(0), ints(1)),
                  high = _mm512_packs_epi32(ints(2), ints(3));
    const __m512i bytes = Signed ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high);
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    _mm512_storeu_si512(to, _mm512_permutexvar_epi32(order, bytes));
  }
#endif
#else
  using Byte = std::conditional_t<Signed, std::int8_t, std::uint8_t>;
  for (std::size_t i = 0; i < 4; ++i) store_rounded<Byte>(to + i * V::size, values[i]);
#endif
}

/// Stores two vectors as int16, likewise.
template <class V>
DCNOPS_INLINE void store_shorts(std::byte* to, V first, V second) noexcept {
#if XSIMD_WITH_NEON64
  const int16x8_t shorts =
      vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(first)), vcvtnq_s32_f32(second));
  vst1q_u8(reinterpret_cast<std::uint8_t*>(to), vreinterpretq_u8_s16(shorts));
#elif DCNOPS_X86
  const auto a = xsimd::nearbyint_as_int(first), b = xsimd::nearbyint_as_int(second);
  if constexpr (sizeof(V) == 16)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm_packs_epi32(a, b));
#if XSIMD_WITH_AVX2
  if constexpr (sizeof(V) == 32) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                        _mm256_permute4x64_epi64(_mm256_packs_epi32(a, b), 0xd8));
  }
#endif
#if XSIMD_WITH_AVX512BW
  if constexpr (sizeof(V) == 64) {
    _mm512_storeu_si512(to, _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
                                                     _mm512_packs_epi32(a, b)));
  }
#endif
#else
  store_rounded<std::int16_t>(to, first);
  store_rounded<std::int16_t>(to + 2 * V::size, second);
#endif
}

template <class V>
DCNOPS_INLINE void store_halves(std::byte* to, V first, V second) noexcept {
  half halves[2 * V::size];
  store_to<V::size>(halves, first);
  store_to<V::size>(halves + V::size, second);
  std::memcpy(to, halves, sizeof halves);
}

/// xsimd's keeps the whole width through every step.
template <class T, class A>
DCNOPS_INLINE T greatest_lane(xsimd::batch<T, A> values) noexcept {
#if XSIMD_WITH_AVX2
  if constexpr (sizeof values > 16) {
    const auto greater = [](__m128i a, __m128i b) {
      return std::is_signed_v<T> ? _mm_max_epi32(a, b) : _mm_max_epu32(a, b);
    };
    __m256i eight;
    if constexpr (sizeof values == 32)
      eight = values;
    else {
      const __m256i low = _mm512_castsi512_si256(values),
                    high = _mm512_extracti64x4_epi64(values, 1);
      eight = std::is_signed_v<T> ? _mm256_max_epi32(low, high) : _mm256_max_epu32(low, high);
    }
    __m128i four = greater(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    four = greater(four, _mm_shuffle_epi32(four, 0x4e));
    return static_cast<T>(_mm_cvtsi128_si32(greater(four, _mm_shuffle_epi32(four, 0xb1))));
  }
#endif
  return xsimd::reduce_max(values);
}

DCNOPS_INLINE float square_root(float x) noexcept { return xsimd::sqrt(Floats<4>(x)).get(0); }

#endif

}  // namespace dcnops::detail::inline DCNOPS_TARGET
