// The instructions that multiply narrow numbers. Each is there if the compiler's flags allow it.
// test/support/twins.cpp spells out what each computes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/simd/vector.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

#if XSIMD_WITH_AVX2 && (XSIMD_WITH_AVX512BW || !XSIMD_WITH_AVX512F)
#define DCNOPS_X86_DOTS 1

// In each 32-bit lane, these add the products of four bytes, or of two shorts, to a sum. Bytes of
// the columns have no sign.

/// GCC 12 copies the sums around these two intrinsics, and spills them.
struct Vpdpbusd {
  template <int Lane, class Ints>
  DCNOPS_INLINE static Ints add(Ints sum, Ints columns, Ints weights) noexcept {
#ifdef __GNUC__
    if constexpr (sizeof sum == 64)
      __asm__("vpdpbusd {%2, %1, %0|%0, %1, %2}"
              : "+v"(sum.data)
              : "v"(columns.data), "v"(weights.data));
    else
      __asm__("%{vex%} vpdpbusd {%2, %1, %0|%0, %1, %2}"
              : "+x"(sum.data)
              : "x"(columns.data), "x"(weights.data));
    return sum;
#else
    if constexpr (sizeof sum == 64)
      return _mm512_dpbusd_epi32(sum, columns, weights);
    else
      return _mm256_dpbusd_avx_epi32(sum, columns, weights);
#endif
  }
};

struct Vpdpwssd {
  template <int Lane, class Ints>
  DCNOPS_INLINE static Ints add(Ints sum, Ints columns, Ints weights) noexcept {
#ifdef __GNUC__
    if constexpr (sizeof sum == 64)
      __asm__("vpdpwssd {%2, %1, %0|%0, %1, %2}"
              : "+v"(sum.data)
              : "v"(columns.data), "v"(weights.data));
    else
      __asm__("%{vex%} vpdpwssd {%2, %1, %0|%0, %1, %2}"
              : "+x"(sum.data)
              : "x"(columns.data), "x"(weights.data));
    return sum;
#else
    if constexpr (sizeof sum == 64)
      return _mm512_dpwssd_epi32(sum, columns, weights);
    else
      return _mm256_dpwssd_avx_epi32(sum, columns, weights);
#endif
  }
};

struct Pmaddwd {
  template <int Lane, class Ints>
  DCNOPS_INLINE static Ints add(Ints sum, Ints columns, Ints weights) noexcept {
    if constexpr (sizeof sum == 64)
      return sum + Ints(_mm512_madd_epi16(columns, weights));
    else
      return sum + Ints(_mm256_madd_epi16(columns, weights));
  }
};

/// It saturates the sum of each two products to 16 bits.
struct Pmaddubsw {
  template <int Lane, class Ints>
  DCNOPS_INLINE static Ints add(Ints sum, Ints columns, Ints weights) noexcept {
    const Ints ones(0x10001);
    if constexpr (sizeof sum == 64)
      return Pmaddwd::add<Lane>(sum, Ints(_mm512_maddubs_epi16(columns, weights)), ones);
    else
      return Pmaddwd::add<Lane>(sum, Ints(_mm256_maddubs_epi16(columns, weights)), ones);
  }
};

#else
#define DCNOPS_X86_DOTS 0
#endif

#if XSIMD_WITH_NEON64 && DCNOPS_FLAG_DOT

/// The same on signed bytes, with one lane of `columns` for all four sums.
struct Sdot {
  template <int Lane, class Ints>
  DCNOPS_INLINE static Ints add(Ints sum, Ints columns, Ints weights) noexcept {
    return vdotq_laneq_s32(sum, vreinterpretq_s8_s32(weights), vreinterpretq_s8_s32(columns), Lane);
  }
};

#endif

#if XSIMD_WITH_NEON64 && DCNOPS_FLAG_WIDE_DOT

/// Two pixels' eight bytes without a sign, times two outputs' eight weights. The sums are
/// [pixel][output].
struct Usmmla {
  template <class Ints>
  DCNOPS_INLINE static Ints add(Ints sum, Ints columns, Ints weights) noexcept {
    return vusmmlaq_s32(sum, vreinterpretq_u8_s32(columns), vreinterpretq_s8_s32(weights));
  }
};

#endif

#if XSIMD_WITH_NEON64 && defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)

/// Eight halves, times one lane of `columns`, added to eight halves with one rounding.
struct Fmla16 {
  using Halves = float16x8_t;

  DCNOPS_INLINE static Halves load(const std::byte* from) noexcept {
    return vreinterpretq_f16_u8(vld1q_u8(reinterpret_cast<const std::uint8_t*>(from)));
  }
  DCNOPS_INLINE static Halves start(Halves columns, Halves weights) noexcept {
    return vmulq_laneq_f16(weights, columns, 0);
  }
  template <int Lane>
  DCNOPS_INLINE static Halves add(Halves sum, Halves columns, Halves weights) noexcept {
    // For the intrinsic, GCC 12 copies the lane into a register of its own. The clobber keeps it
    // from loading a whole step ahead, and spilling.
    __asm__("fmla %0.8h, %1.8h, %2.h[%3]"
            : "+w"(sum)
            : "w"(weights), "x"(columns), "i"(Lane)
            : "memory");
    return sum;
  }
  DCNOPS_INLINE static Floats<4> widen(Halves values, int part) noexcept {
    return part == 0 ? vcvt_f32_f16(vget_low_f16(values)) : vcvt_high_f32_f16(values);
  }
};

#endif

}  // namespace dcnops::detail::inline DCNOPS_TARGET
