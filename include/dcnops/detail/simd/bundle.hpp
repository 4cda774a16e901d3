// Several vectors that take each step of a formula together. A long chain of dependent steps
// otherwise leaves the arithmetic units idle, on cores that look only a short way ahead.
#pragma once

#include <cstddef>

#include "dcnops/detail/simd/half.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

template <class V, int Count>
struct Bundle {
  V parts[static_cast<std::size_t>(Count)];

  Bundle() = default;
  template <class Value>
  DCNOPS_INLINE explicit Bundle(Value each) noexcept {
    DCNOPS_UNROLL
    for (int i = 0; i < Count; ++i) parts[i] = V(each);
  }

  template <class T>
  DCNOPS_INLINE static Bundle load_from(const T* from) noexcept {
    Bundle result;
    DCNOPS_UNROLL
    for (int i = 0; i < Count; ++i) result.parts[i] = load(from + i * lanes);
    return result;
  }

  template <class T>
  DCNOPS_INLINE void store(T* to) const noexcept {
    DCNOPS_UNROLL
    for (int i = 0; i < Count; ++i) store_to(to + i * lanes, parts[i]);
  }
};

template <class V, int Count>
DCNOPS_INLINE bool any_above(const Bundle<V, Count>& values, float limit) noexcept {
  auto above = values.parts[0] > V(limit);
  DCNOPS_UNROLL
  for (int i = 1; i < Count; ++i) above = above || values.parts[i] > V(limit);
  return any(above);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations
#define DCNOPS_BUNDLED(signature, part)            \
  template <class V, int Count>                    \
  DCNOPS_INLINE auto signature noexcept {          \
    [[maybe_unused]] int i = 0;                    \
    Bundle<decltype(part), Count> result;          \
    DCNOPS_UNROLL                                  \
    for (; i < Count; ++i) result.parts[i] = part; \
    return result;                                 \
  }

#define DCNOPS_ARG(name) const Bundle<V, Count>& name
DCNOPS_BUNDLED(operator+(DCNOPS_ARG(a), DCNOPS_ARG(b)), a.parts[i] + b.parts[i])
DCNOPS_BUNDLED(operator-(DCNOPS_ARG(a), DCNOPS_ARG(b)), a.parts[i] - b.parts[i])
DCNOPS_BUNDLED(operator*(DCNOPS_ARG(a), DCNOPS_ARG(b)), a.parts[i] * b.parts[i])
DCNOPS_BUNDLED(divide(DCNOPS_ARG(a), DCNOPS_ARG(b)), divide(a.parts[i], b.parts[i]))
DCNOPS_BUNDLED(mul_add(DCNOPS_ARG(a), DCNOPS_ARG(b), DCNOPS_ARG(c)),
               mul_add(a.parts[i], b.parts[i], c.parts[i]))
DCNOPS_BUNDLED(greater(DCNOPS_ARG(a), DCNOPS_ARG(b)), greater(a.parts[i], b.parts[i]))
DCNOPS_BUNDLED(shift_to_exponent(DCNOPS_ARG(a)), shift_to_exponent(a.parts[i]))
#undef DCNOPS_ARG
#undef DCNOPS_BUNDLED
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace dcnops::detail::inline DCNOPS_TARGET
