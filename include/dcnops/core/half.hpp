// A 16-bit storage type. Arithmetic is always done in float.
#pragma once

#include <concepts>
#include <cstdint>

#include "dcnops/core/target.hpp"

namespace dcnops {

/// IEEE 754 binary16, laid out as one `uint16_t`, so an engine's buffer can be reinterpreted.
struct half {
  std::uint16_t bits;

  half() = default;

  /// Rounds to nearest, ties to even.
  DCNOPS_INLINE constexpr explicit half(float value) noexcept : bits(round_to_bits(value)) {}

  DCNOPS_INLINE static constexpr half from_bits(std::uint16_t bits) noexcept {
    return __builtin_bit_cast(half, bits);
  }

  DCNOPS_INLINE constexpr explicit operator float() const noexcept {
    const std::uint32_t magnitude = bits & 0x7fffU;
    std::uint32_t wide = (magnitude << 13) + (112U << 23);
    if (magnitude >= 0x7c00U) wide |= 0x7f800000U;
    if (magnitude < 0x0400U) {
      wide = __builtin_bit_cast(std::uint32_t, static_cast<float>(magnitude) * 0x1p-24F);
    }
    return __builtin_bit_cast(float, wide | (bits & 0x8000U) << 16);
  }

 private:
  DCNOPS_INLINE static constexpr std::uint16_t round_to_bits(float value) noexcept {
    const auto wide = __builtin_bit_cast(std::uint32_t, value);
    const std::uint32_t magnitude = wide & 0x7fffffffU;
    std::uint32_t narrow = 0;
    if (magnitude > 0x7f800000U) {
      narrow = 0x7e00U | (magnitude >> 13 & 0x3ffU);
    } else if (magnitude >= 0x47800000U) {
      narrow = 0x7c00U;
    } else if (magnitude >= 102U << 23) {
      const bool normal = magnitude >= 113U << 23;
      const std::uint32_t digits =
          normal ? magnitude - (112U << 23) : (magnitude & 0x7fffffU) | 0x800000U;
      const std::uint32_t dropped = normal ? 13 : 126 - (magnitude >> 23);
      narrow = (digits + (1U << (dropped - 1)) - 1 + (digits >> dropped & 1U)) >> dropped;
    }
    return static_cast<std::uint16_t>(narrow | (wide >> 16 & 0x8000U));
  }
};

/// The types that a tensor may hold.
template <class T>
concept Scalar = std::same_as<T, float> || std::same_as<T, half>;

/// The types that the offsets and masks of an operator on `T` may hold.
template <class OffsetT, class T>
concept OffsetFor = std::same_as<OffsetT, T> || std::same_as<OffsetT, float>;

}  // namespace dcnops
