// Loads and stores of half, converting to and from float. xsimd has none.
#pragma once

#include <cstdint>

#include "dcnops/core/half.hpp"
#include "dcnops/detail/simd/vector.hpp"

// 32-bit GCC has these conversions only with -mfp16-format.
#if XSIMD_WITH_NEON64 || (XSIMD_WITH_NEON && (__ARM_FP & 2) && defined(__ARM_FP16_FORMAT_IEEE))
#define DCNOPS_NEON_HALVES 1
#else
#define DCNOPS_NEON_HALVES 0
#endif

namespace dcnops::detail::inline DCNOPS_TARGET {

/// `half`'s conversion to float, on the bits of each lane.
template <class Ints>
DCNOPS_INLINE auto widen_half_bits(Ints bits) noexcept {
  const Ints magnitude = bits & 0x7fff;
  const Ints normal = (magnitude << 13) + (112 << 23);
  const Ints large = select(magnitude > 0x7bff, normal | 0x7f800000, normal);
  const Ints subnormal = xsimd::bitwise_cast<std::int32_t>(to_float(magnitude) * 0x1p-24F);
  return from_bits(select(magnitude < 0x400, subnormal, large) | (bits ^ magnitude) << 16);
}

/// `half`'s conversion from float, giving the bits of each lane.
template <class Values>
DCNOPS_INLINE auto narrow_to_half_bits(Values values) noexcept {
  const auto wide = xsimd::bitwise_cast<std::int32_t>(values);
  const auto magnitude = wide & 0x7fffffff;
  using Ints = std::remove_const_t<decltype(magnitude)>;
  // Adding 1/2 makes the hardware round to a multiple of 2^-24, the step of subnormal halves.
  const Ints subnormal =
      xsimd::bitwise_cast<std::int32_t>(from_bits(magnitude) + 0.5F) - 0x3f000000;
  const Ints normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  Ints bits = select(magnitude < (113 << 23), subnormal, normal);
  bits = select(magnitude > 0x477fffff, Ints(0x7c00), bits);
  bits = select(magnitude > 0x7f800000, (magnitude >> 13 & 0x3ff) | 0x7e00, bits);
  return bits | (wide >> 16 & 0x8000);
}

template <int Width = lanes>
DCNOPS_INLINE Floats<Width> load(const half* from) noexcept {
  [[maybe_unused]] const void* const address = from;
  if constexpr (Width == 1) {
#if DCNOPS_FLAG_F16C
    return _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(from->bits)));
#else
    return static_cast<float>(*from);
#endif
#if XSIMD_WITH_AVX512F
  } else if constexpr (Width == 16) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i*>(address)));
#endif
#if DCNOPS_FLAG_F16C
  } else if constexpr (Width == 8) {
    return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(address)));
  } else {
    return _mm_cvtph_ps(_mm_loadu_si64(address));
#elif DCNOPS_NEON_HALVES
  } else {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&from->bits)));
#elif DCNOPS_X86
  } else if constexpr (Width == 4) {
    using Ints = Vector<std::int32_t, Width>;
    return widen_half_bits(Ints(_mm_unpacklo_epi16(_mm_loadu_si64(address), _mm_setzero_si128())));
#if XSIMD_WITH_AVX2
  } else {
    using Ints = Vector<std::int32_t, Width>;
    const __m128i bits = _mm_loadu_si128(static_cast<const __m128i*>(address));
    return widen_half_bits(Ints(_mm256_cvtepu16_epi32(bits)));
#endif
#elif DCNOPS_FLAG_VECTORS && defined(__wasm_simd128__)
  } else {
    return widen_half_bits(Vector<std::int32_t, Width>(wasm_u32x4_load16x4(address)));
#else
  } else {
    using Ints = Vector<std::int32_t, Width>;
    return widen_half_bits(Ints(from[0].bits, from[1].bits, from[2].bits, from[3].bits));
#endif
  }
}

template <int Width = lanes>
DCNOPS_INLINE void store_to(half* to, Floats<Width> values) noexcept {
  [[maybe_unused]] void* const address = to;
  [[maybe_unused]] constexpr int nearest = 0;
  if constexpr (Width == 1) {
#if DCNOPS_FLAG_F16C
    const __m128i bits = _mm_cvtps_ph(_mm_set_ss(values), nearest);
    to->bits = static_cast<std::uint16_t>(_mm_cvtsi128_si32(bits));
#else
    *to = half(values);
#endif
#if XSIMD_WITH_AVX512F
  } else if constexpr (Width == 16) {
    const __m256i bits = _mm512_maskz_cvtps_ph(0xffff, values, nearest);
    _mm256_storeu_si256(static_cast<__m256i*>(address), bits);
#endif
#if DCNOPS_FLAG_F16C
  } else if constexpr (Width == 8) {
    _mm_storeu_si128(static_cast<__m128i*>(address), _mm256_cvtps_ph(values, nearest));
  } else {
    _mm_storeu_si64(address, _mm_cvtps_ph(values, nearest));
#elif DCNOPS_NEON_HALVES
  } else {
    vst1_u16(&to->bits, vreinterpret_u16_f16(vcvt_f16_f32(values)));
#else
  } else {
    std::int32_t bits[static_cast<std::size_t>(Width)];
    narrow_to_half_bits(values).store_unaligned(bits);
    DCNOPS_UNROLL
    for (int i = 0; i < Width; ++i) to[i].bits = static_cast<std::uint16_t>(bits[i]);
#endif
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
