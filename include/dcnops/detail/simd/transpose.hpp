// Transposes a square of vectors on its way into the registers.
#pragma once

#include "dcnops/detail/simd/half.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

template <int Width>
DCNOPS_INLINE void transpose_square(Floats<Width>* rows) noexcept {
#if XSIMD_WITH_AVX512F
  if constexpr (Width == 16) {  // xsimd 14.2 swaps the lanes one by one
    __m512 a[16];
    __m512 b[16];
    DCNOPS_UNROLL
    for (int i = 0; i < 16; i += 2) {
      a[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
      a[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
    }
    DCNOPS_UNROLL
    for (int i = 0; i < 16; i += 4) {
      b[i] = _mm512_shuffle_ps(a[i], a[i + 2], 0x44);
      b[i + 1] = _mm512_shuffle_ps(a[i], a[i + 2], 0xee);
      b[i + 2] = _mm512_shuffle_ps(a[i + 1], a[i + 3], 0x44);
      b[i + 3] = _mm512_shuffle_ps(a[i + 1], a[i + 3], 0xee);
    }
    DCNOPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const __m512 even_top = _mm512_shuffle_f32x4(b[i], b[i + 4], 0x88);
      const __m512 odd_top = _mm512_shuffle_f32x4(b[i], b[i + 4], 0xdd);
      const __m512 even_bottom = _mm512_shuffle_f32x4(b[i + 8], b[i + 12], 0x88);
      const __m512 odd_bottom = _mm512_shuffle_f32x4(b[i + 8], b[i + 12], 0xdd);
      rows[i] = _mm512_shuffle_f32x4(even_top, even_bottom, 0x88);
      rows[i + 4] = _mm512_shuffle_f32x4(odd_top, odd_bottom, 0x88);
      rows[i + 8] = _mm512_shuffle_f32x4(even_top, even_bottom, 0xdd);
      rows[i + 12] = _mm512_shuffle_f32x4(odd_top, odd_bottom, 0xdd);
    }
  } else
#endif
      if constexpr (Width > 1) {
    transpose(rows, rows + Width);
  }
}

/// Loads the columns of a square whose rows are `stride` apart.
template <int Width, class T>
DCNOPS_INLINE void load_columns(const T* from, std::int64_t stride, Floats<Width>* to) noexcept {
#if XSIMD_WITH_AVX2
  if constexpr (Width == 8) {  // loading half vectors does the costly shuffles across the halves
    DCNOPS_UNROLL
    for (int c = 0; c < 8; c += 4) {
      __m256 r[4];
      DCNOPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        r[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(load<4>(from + i * stride + c)),
                                    load<4>(from + (i + 4) * stride + c), 1);
      }
      const __m256 low[] = {_mm256_unpacklo_ps(r[0], r[1]), _mm256_unpacklo_ps(r[2], r[3])};
      const __m256 high[] = {_mm256_unpackhi_ps(r[0], r[1]), _mm256_unpackhi_ps(r[2], r[3])};
      to[c] = _mm256_shuffle_ps(low[0], low[1], 0x44);
      to[c + 1] = _mm256_shuffle_ps(low[0], low[1], 0xee);
      to[c + 2] = _mm256_shuffle_ps(high[0], high[1], 0x44);
      to[c + 3] = _mm256_shuffle_ps(high[0], high[1], 0xee);
    }
  } else
#endif
  {
    DCNOPS_UNROLL
    for (int i = 0; i < Width; ++i) to[i] = load<Width>(from + i * stride);
    transpose_square<Width>(to);
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
