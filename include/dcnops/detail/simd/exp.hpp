// The exponential and the sigmoid.
#pragma once

#include "dcnops/detail/simd/bundle.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Within +-this, exp gives a normal float.
inline constexpr float exp_range = 87;

/// exp(x) * 2^Shift + addend, within 1.5 ULP where x is within exp_range of -Shift ln 2. NaN gives
/// NaN. xsimd's spends half of its work on the cases outside that range.
template <int Shift = 0, class V>
DCNOPS_INLINE V bounded_exp(V x, float addend = 0) noexcept {
  // Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
  const V rounder(0x1.8p23F + 127 + Shift);
  const V rounded = opaque(mul_add(x, V(0x1.715476p+0F), rounder));
  const V whole = opaque(rounded - rounder);
  // ln 2 in two parts, the first short enough for its product to be exact.
  const V r = mul_add(whole, V(-0x1.7f7d1cp-20F), opaque(mul_add(whole, V(-0x1.62e4p-1F), x)));
  V p = mul_add(r, V(0x1.6a244cp-10F), V(0x1.1239d4p-7F));
  p = mul_add(r, p, V(0x1.5558f2p-5F));
  p = mul_add(r, p, V(0x1.555492p-3F));
  p = mul_add(r, p, V(0x1.fffffcp-2F));
  p = mul_add(r, p, V(1.0F));
  p = mul_add(r, p, V(1.0F));
  return mul_add(p, shift_to_exponent(rounded), V(addend));
}

/// exp(x) for x up to exp_range, with 0 in place of subnormal results.
DCNOPS_INLINE Floats<> flushed_exp(Floats<> x) noexcept {
  const Floats<> lowest(-exp_range);
  return select(x < lowest, Floats<>(0), bounded_exp(at_least(x, lowest)));
}

DCNOPS_INLINE Floats<> sigmoid(Floats<> x) noexcept {
  using V = Floats<>;
  const V decay = flushed_exp(at_most(-x, V(exp_range)));
  return select(x < V(-exp_range), V(0), divide(V(1), V(1) + decay));
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
