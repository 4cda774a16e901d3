// Vectors of 64-bit addresses, so that tensors of any size need no second code path.
//
// A vector of 32-bit indices becomes two vectors of addresses. Each index is first doubled into
// both halves of a 64-bit lane: a 32-bit comparison then gives a whole lane's mask, and the
// low half feeds the 32 x 32 -> 64 bit multiply that every instruction set has.
#pragma once

#include <cstdint>

#include "dcnops/detail/simd/vector.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline constexpr int address_lanes = (lanes + 1) / 2;
using Addresses = Vector<std::uint64_t, address_lanes>;

DCNOPS_INLINE std::uint32_t as_unsigned(std::int32_t index) noexcept {
  return static_cast<std::uint32_t>(index);
}

template <int Part>
DCNOPS_INLINE std::uint32_t spread(std::int32_t index) noexcept {
  return as_unsigned(index);
}

DCNOPS_INLINE bool below(std::uint32_t index, std::uint32_t skipped, std::uint32_t size) noexcept {
  return index - skipped < size;
}

DCNOPS_INLINE std::uint64_t scale(std::uint32_t index, std::uint32_t stride) noexcept {
  return std::uint64_t{index} * stride;
}

DCNOPS_INLINE void store_either(std::uint64_t* to, bool first, std::uint64_t a,
                                std::uint64_t b) noexcept {
  *to = first ? a : b;
}

DCNOPS_INLINE void store_capped(std::uint32_t* to, std::uint32_t offset,
                                std::uint32_t cap) noexcept {
  *to = offset < cap ? offset : cap;
}

#if DCNOPS_FLAG_VECTORS

template <class A>
DCNOPS_INLINE xsimd::batch<std::uint32_t, A> as_unsigned(IntBatch<A> indices) noexcept {
  return xsimd::bitwise_cast<std::uint32_t>(indices);
}

template <class A>
DCNOPS_INLINE void store_capped(std::uint32_t* to, xsimd::batch<std::uint32_t, A> offsets,
                                std::uint32_t cap) noexcept {
  (xsimd::min)(offsets, xsimd::batch<std::uint32_t, A>(cap)).store_aligned(to);
}

template <int Part>
struct Doubling {
  static constexpr std::uint32_t get(std::size_t lane, std::size_t size) noexcept {
    return static_cast<std::uint32_t>((Part * size + lane) / 2);
  }
};

/// The lower (0) or upper (1) half of the indices, each in two lanes.
template <int Part, class A>
DCNOPS_INLINE xsimd::batch<std::uint32_t, A> spread(IntBatch<A> indices) noexcept {
  const auto bits = xsimd::bitwise_cast<std::uint32_t>(indices);
  if constexpr (lanes == 4) {
    return Part == 0 ? xsimd::zip_lo(bits, bits) : xsimd::zip_hi(bits, bits);
  } else {
    const auto order = xsimd::make_batch_constant<std::uint32_t, Doubling<Part>, A>().as_batch();
#if XSIMD_WITH_AVX2
    if constexpr (lanes == 8) return _mm256_permutevar8x32_epi32(bits, order);  // xsimd takes four
#endif
    return xsimd::swizzle(bits, order);
  }
}

/// Whether `index - skipped` is in [0, size). xsimd's unsigned comparison is slow on AVX2, so this
/// moves the range to the bottom of the signed numbers.
template <class A>
DCNOPS_INLINE auto below(xsimd::batch<std::uint32_t, A> index, std::uint32_t skipped,
                         std::uint32_t size) noexcept {
  constexpr std::uint32_t sign = 0x80000000U;
  return IntBatch<A>(static_cast<std::int32_t>(size + sign)) >
         xsimd::bitwise_cast<std::int32_t>(index + (sign - skipped));
}

/// The 64-bit products of spread indices and a stride.
template <class A>
DCNOPS_INLINE xsimd::batch<std::uint64_t, A> scale(xsimd::batch<std::uint32_t, A> indices,
                                                   std::uint32_t stride) noexcept {
  [[maybe_unused]] const xsimd::batch<std::uint32_t, A> strides(stride);
#if XSIMD_WITH_NEON
  return vmull_u32(vmovn_u64(vreinterpretq_u64_u32(indices)), vget_low_u32(strides));
#elif DCNOPS_X86
  if constexpr (sizeof strides == 16) return _mm_mul_epu32(indices, strides);
#if XSIMD_WITH_AVX2
  if constexpr (sizeof strides == 32) return _mm256_mul_epu32(indices, strides);
#endif
#if XSIMD_WITH_AVX512F
  if constexpr (sizeof strides == 64) return _mm512_mul_epu32(indices, strides);
#endif
#else
  return (xsimd::bitwise_cast<std::uint64_t>(indices) >> 32) * std::uint64_t{stride};
#endif
}

/// Stores `a` where `first`, a comparison of spread indices, holds, and `b` elsewhere.
template <class A>
DCNOPS_INLINE void store_either(std::uint64_t* to, xsimd::batch_bool<std::int32_t, A> first,
                                xsimd::batch<std::uint64_t, A> a,
                                xsimd::batch<std::uint64_t, A> b) noexcept {
  const auto chosen = xsimd::select(first, xsimd::bitwise_cast<std::int32_t>(a),
                                    xsimd::bitwise_cast<std::int32_t>(b));
  xsimd::bitwise_cast<std::uint64_t>(chosen).store_aligned(to);
}

#endif

}  // namespace dcnops::detail::inline DCNOPS_TARGET
