// The activations, and the exponential that they share.
#pragma once

#include <cstdint>

#include "dcnops/detail/kernel/jobs.hpp"
#include "dcnops/detail/simd/bundle.hpp"
#include "dcnops/detail/simd/half.hpp"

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
  return select(x < V(-exp_range), V(0), V(1) / (V(1) + decay));
}

/// x / (1 + exp(t)) for any t. Past the range of exp, that is still a normal float for a while.
DCNOPS_INLINE Floats<> swish(Floats<> x, Floats<> t) noexcept {
  using V = Floats<>;
  const V range(exp_range);
  const V limit(128);
  const V scaled = bounded_exp<-64>(at_least(at_most(t, limit), range));
  const V distant = select(t > limit, V(0), opaque(x / scaled) * V(0x1p-64F));
  return select(t > range, distant, x / bounded_exp(greater(at_most(t, range), -range), 1));
}

DCNOPS_INLINE Floats<> hard_swish(Floats<> x, Floats<> alpha, Floats<> beta) noexcept {
  using V = Floats<>;
  const V gate = mul_add(x, alpha, beta);
  return select(gate <= V(0), V(0), x * at_most(gate, V(1)));
}

/// x tanh(log(1 + e)) with e = exp(x), which is x n / (n + 2) with n = e (e + 2).
DCNOPS_INLINE Floats<> mish(Floats<> x) noexcept {
  using V = Floats<>;
  const V e = flushed_exp(at_most(x, V(20)));
  const V n = e * (e + V(2));
  return select(x < V(-exp_range), V(0), x * (n / (n + V(2))));
}

template <class T, class Function>
DCNOPS_INLINE void transform(const T* from, T* to, std::int64_t count, Function function) noexcept {
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes) store_to(to + i, function(load(from + i)));
  if (i == count) return;
  // The tail goes through a whole vector, so that a value's result does not depend on its place.
  T tail[lanes] = {};
  const auto bytes = static_cast<std::size_t>(count - i) * sizeof(T);
  std::memcpy(tail, from + i, bytes);
  store_to(tail, function(load(tail)));
  std::memcpy(to + i, tail, bytes);
}

template <class T>
DCNOPS_NOINLINE void swish_anywhere(const T* from, T* to, std::int64_t count,
                                    float alpha) noexcept {
  transform(from, to, count, [=](Floats<> x) { return swish(x, x * Floats<>(-alpha)); });
}

/// The same bits as `swish_anywhere`, sooner where exp is in range.
template <class T>
DCNOPS_NOINLINE void swish_in_bundles(const T* from, T* to, std::int64_t count,
                                      float alpha) noexcept {
  constexpr int parts = 4;
  using B = Bundle<Floats<>, parts>;
  for (; count >= parts * lanes;
       count -= parts * lanes, from += parts * lanes, to += parts * lanes) {
    const B t = greater(B::load_from(from) * B(-alpha), B(-exp_range));  // a NaN passes through x
    if (any_above(t, exp_range)) [[unlikely]] {
      swish_anywhere(from, to, parts * lanes, alpha);
    } else {
      const B denominator = bounded_exp(t, 1);
      (B::load_from(from) / denominator).store(to);
    }
  }
  swish_anywhere(from, to, count, alpha);
}

/// `from` and `to` are the same or disjoint. Activation::none leaves `to` as it is.
template <class T>
void activate(const T* from, T* to, std::int64_t count, const ActivationJob& job) noexcept {
  using V = Floats<>;
  const V alpha(job.alpha);
  const V beta(job.beta);
  const V zero(0);
  const auto apply = [&](auto function) { transform(from, to, count, function); };
  switch (job.kind) {
    case Activation::none: return;
    case Activation::relu: return apply([=](V x) { return at_least(x, zero); });
    case Activation::leaky_relu: return apply([=](V x) { return select(x < zero, x * alpha, x); });
    case Activation::clip: return apply([=](V x) { return at_most(at_least(x, alpha), beta); });
    case Activation::sigmoid: return apply([](V x) { return sigmoid(x); });
    case Activation::swish: return swish_in_bundles(from, to, count, job.alpha);
    case Activation::hard_swish: return apply([=](V x) { return hard_swish(x, alpha, beta); });
    case Activation::mish: return apply([](V x) { return mish(x); });
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
