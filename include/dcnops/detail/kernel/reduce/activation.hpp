// The activations.
#pragma once

#include <cstdint>

#include "dcnops/detail/contract/jobs.hpp"
#include "dcnops/detail/simd/exp.hpp"
#include "dcnops/detail/simd/half.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// x / (1 + exp(t)) for any t. Past the range of exp, that is still a normal float for a while.
DCNOPS_INLINE Floats<> swish(Floats<> x, Floats<> t) noexcept {
  using V = Floats<>;
  const V range(exp_range);
  const V limit(128);
  const V scaled = bounded_exp<-64>(at_least(at_most(t, limit), range));
  const V distant = select(t > limit, V(0), opaque(divide(x, scaled)) * V(0x1p-64F));
  return select(t > range, distant, divide(x, bounded_exp(greater(at_most(t, range), -range), 1)));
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
  return select(x < V(-exp_range), V(0), x * divide(n, n + V(2)));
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
      divide(B::load_from(from), denominator).store(to);
    }
  }
  swish_anywhere(from, to, count, alpha);
}

/// `from` and `to` are the same or disjoint. Activation::none leaves `to` as it is.
template <class T>
void activate(const T* from, T* to, std::int64_t count, const ActivationSpec& job) noexcept {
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
