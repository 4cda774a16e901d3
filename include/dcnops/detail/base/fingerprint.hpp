// Tells whether weights have changed since they were packed, where a host gives no notice.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dcnops/core/target.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// One to one in either argument, so a change to one word always shows. The rotation brings the
/// high bits down, where the next product spreads them: two flipped signs must not cancel.
DCNOPS_INLINE std::uint64_t mix(std::uint64_t state, std::uint64_t word) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  return std::rotl((state ^ word) * odd, 29) * odd;
}

inline std::uint64_t fingerprint(const void* data, std::size_t bytes) {
  constexpr int chains = 8;  // independent, to hide the products' latency
  std::uint64_t state[chains] = {};
  std::uint64_t words[chains];
  const auto absorb = [&] {
    DCNOPS_UNROLL
    for (int i = 0; i < chains; ++i) state[i] = mix(state[i], words[i]);
  };
  const auto* at = static_cast<const char*>(data);
  std::size_t left = data != nullptr ? bytes : 0;
  for (; left >= sizeof words; left -= sizeof words, at += sizeof words) {
    std::memcpy(words, at, sizeof words);
    absorb();
  }
  if (left != 0) {
    std::memset(words, 0, sizeof words);
    std::memcpy(words, at, left);
    absorb();
  }
  std::uint64_t result = bytes;
  for (const std::uint64_t each : state) result = mix(result, each);
  return result;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
