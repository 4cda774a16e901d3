// Loads the pairs of neighbours that start at a few unrelated places.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "dcnops/detail/simd/half.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Loading is most of the work, so wider vectors would gain nothing.
inline constexpr int pair_lanes = lanes > 1 ? 4 : 1;

template <int Width>
struct Pairs {
  Floats<Width> first, second;
};

template <class Word>
DCNOPS_INLINE Word load_word(const void* from) noexcept {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

template <class T, int Width = pair_lanes>
DCNOPS_INLINE Pairs<Width> load_pairs(const T* from, const std::int64_t* at) noexcept {
  if constexpr (Width == 1) {
    return {load<Width>(from + at[0]), load<Width>(from + at[0] + 1)};
#ifndef XSIMD_NO_SUPPORTED_ARCHITECTURE
  } else if constexpr (sizeof(T) == 2) {
    const auto word = [&](int i) { return load_word<std::int32_t>(from + at[i]); };
    const Vector<std::int32_t, Width> words(word(0), word(1), word(2), word(3));
    return {widen_half_bits(words & 0xffff), widen_half_bits(words >> 16 & 0xffff)};
  } else {
    const auto two = [&](int i) {
      return xsimd::bitwise_cast<float>(Vector<double, Width / 2>(
          load_word<double>(from + at[i]), load_word<double>(from + at[i + 1])));
    };
    const Floats<Width> low = two(0), high = two(2);
#if XSIMD_WITH_NEON64
    return {vuzp1q_f32(low, high), vuzp2q_f32(low, high)};
#else
    return {_mm_shuffle_ps(low, high, 0x88), _mm_shuffle_ps(low, high, 0xdd)};
#endif
#endif
  }
}

/// All bits set where the condition holds, for `masked`.
template <class Condition>
DCNOPS_INLINE void store_mask(std::uint32_t* to, Condition condition) noexcept {
  if constexpr (std::is_same_v<Condition, bool>) {
    *to = condition ? ~0U : 0U;
  } else {
    using Bits = Vector<std::uint32_t, Condition::size>;
    select(xsimd::batch_bool_cast<std::uint32_t>(condition), Bits(~0U), Bits(0U)).store_aligned(to);
  }
}

/// Unlike a product with 0, this also clears a NaN.
template <class V>
DCNOPS_INLINE V masked(V values, const std::uint32_t* mask) noexcept {
  if constexpr (std::is_same_v<V, float>) {
    return *mask != 0 ? values : 0;
  } else {
    return values & xsimd::bitwise_cast<float>(Vector<std::uint32_t, V::size>::load_aligned(mask));
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
