// Small arithmetic. The standard library's would be shared between instruction sets.
#pragma once

#include <type_traits>

#include "dcnops/core/target.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

template <class T>
DCNOPS_INLINE constexpr T smaller(T a, T b) noexcept {
  return b < a ? b : a;
}

template <class T>
DCNOPS_INLINE constexpr T larger(T a, T b) noexcept {
  return a < b ? b : a;
}

template <class T>
DCNOPS_INLINE constexpr T divide_up(T a, std::type_identity_t<T> b) noexcept {
  return (a + b - 1) / b;
}

template <class T>
DCNOPS_INLINE constexpr T round_up(T a, std::type_identity_t<T> b) noexcept {
  return divide_up(a, b) * b;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
