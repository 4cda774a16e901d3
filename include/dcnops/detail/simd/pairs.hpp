// Loads the pairs of neighbours that start at a few unrelated places.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "dcnops/detail/simd/half.hpp"
#include "dcnops/detail/simd/permute.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Where taps are read from memory, loading is most of the work, and wider vectors gain nothing.
inline constexpr int pair_lanes = lanes > 1 ? 4 : 1;

template <int Width>
struct Pairs {
  Floats<Width> first, second;
};

/// Of 2 x 2 pixels.
template <int Width>
struct Blocks {
  Pairs<Width> upper, lower;
};

template <class Word>
DCNOPS_INLINE Word load_word(const void* from) noexcept {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

#if DCNOPS_FLAG_VECTORS

/// Splits the pairs of two vectors. Within each 16 bytes, those of `low` come first.
template <int Width>
DCNOPS_INLINE Pairs<Width> unzip(Floats<Width> low, Floats<Width> high) noexcept {
#if XSIMD_WITH_NEON64
  return {vuzp1q_f32(low, high), vuzp2q_f32(low, high)};
#elif DCNOPS_NEON32
  const float32x4x2_t both = vuzpq_f32(low, high);
  return {both.val[0], both.val[1]};
#elif DCNOPS_X86
  if constexpr (Width == 4)
    return {_mm_shuffle_ps(low, high, 0x88), _mm_shuffle_ps(low, high, 0xdd)};
#if XSIMD_WITH_AVX2
  if constexpr (Width == 8)
    return {_mm256_shuffle_ps(low, high, 0x88), _mm256_shuffle_ps(low, high, 0xdd)};
#endif
#if XSIMD_WITH_AVX512F
  if constexpr (Width == 16)
    return {_mm512_shuffle_ps(low, high, 0x88), _mm512_shuffle_ps(low, high, 0xdd)};
#endif
#else
  using A = typename Floats<Width>::arch_type;
  return {xsimd::shuffle(low, high, xsimd::batch_constant<std::uint32_t, A, 0, 2, 4, 6>{}),
          xsimd::shuffle(low, high, xsimd::batch_constant<std::uint32_t, A, 1, 3, 5, 7>{})};
#endif
}

/// Of two rows, the pairs at places 0, 1, 4, 5, 8, 9 and so on, which are one half for `unzip`.
/// Both rows take a few indices in turn, or the indices would outgrow the registers. Gather
/// instructions are slow on too many CPUs.
template <int Width, class Index>
DCNOPS_INLINE Pairs<Width> load_two_of_four(const float* upper, const float* lower,
                                            const Index* at) noexcept {
#if XSIMD_WITH_AVX512F
  if constexpr (Width == 16) {
    const Pairs<8> low = load_two_of_four<8>(upper, lower, at);
    const Pairs<8> high = load_two_of_four<8>(upper, lower, at + 8);
    const auto join = [](__m256 a, __m256 b) {
      const __m512d wide = _mm512_castpd256_pd512(_mm256_castps_pd(a));
      return _mm512_castpd_ps(_mm512_insertf64x4(wide, _mm256_castps_pd(b), 1));
    };
    return {join(low.first, high.first), join(low.second, high.second)};
  } else
#endif
  {
    const auto of_row = [at](const float* row) -> Floats<Width> {
      // 32-bit NEON has no vectors of doubles.
      using Pair = std::conditional_t<DCNOPS_NEON32, std::uint64_t, double>;
      const auto pair = [&](int i) { return load_word<Pair>(row + at[i]); };
#if XSIMD_WITH_AVX2
      if constexpr (Width == 8) {  // a load that broadcasts takes no shuffle
        const auto each = [&](int i) { return loaded_once(_mm256_set1_pd(pair(i))); };
        return _mm256_castpd_ps(_mm256_blend_pd(_mm256_blend_pd(each(0), each(1), 2),
                                                _mm256_blend_pd(each(4), each(5), 8), 12));
      } else
#endif
        return xsimd::bitwise_cast<float>(Vector<Pair, Width / 2>(pair(0), pair(1)));
    };
    return {of_row(upper), of_row(lower)};
  }
}

template <int Width, class Index, std::size_t... Lane>
DCNOPS_INLINE Pairs<Width> load_half_pairs(const half* from, const Index* at,
                                           std::index_sequence<Lane...>) noexcept {
  const Vector<std::int32_t, Width> words(load_word<std::int32_t>(from + at[Lane])...);
  return {widen_half_bits(words & 0xffff), widen_half_bits(words >> 16 & 0xffff)};
}

#endif

/// The blocks whose upper pairs start at `from + at[i]`.
template <int Width = pair_lanes, class T, class Index>
DCNOPS_INLINE Blocks<Width> load_blocks(const T* from, std::int64_t row_step,
                                        const Index* at) noexcept {
  const T* const next = from + row_step;
  if constexpr (Width == 1) {
    return {{load<Width>(from + at[0]), load<Width>(from + at[0] + 1)},
            {load<Width>(next + at[0]), load<Width>(next + at[0] + 1)}};
#if DCNOPS_FLAG_VECTORS
  } else if constexpr (sizeof(T) == 2) {
    constexpr std::make_index_sequence<std::size_t{Width}> each;
    return {load_half_pairs<Width>(from, at, each), load_half_pairs<Width>(next, at, each)};
  } else {
    const Pairs<Width> low = load_two_of_four<Width>(from, next, at);
    const Pairs<Width> high = load_two_of_four<Width>(from, next, at + 2);
    return {unzip<Width>(low.first, high.first), unzip<Width>(low.second, high.second)};
#endif
  }
}

/// The pairs that follow each other from this address.
template <class T, int Width = lanes>
DCNOPS_INLINE Pairs<Width> load_adjacent_pairs(const T* from) noexcept {
  if constexpr (Width == 1) {
    return {load<Width>(from), load<Width>(from + 1)};
#if DCNOPS_FLAG_VECTORS
  } else {
    const Pairs<Width> pairs = unzip<Width>(load<Width>(from), load<Width>(from + Width));
    if constexpr (Width == 4) {
      return pairs;
    } else {
      alignas(64) static constexpr std::uint32_t orders[2][16] = {
          {0, 1, 4, 5, 2, 3, 6, 7}, {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15}};
      return {permute(pairs.first, orders[Width / 16]), permute(pairs.second, orders[Width / 16])};
    }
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
