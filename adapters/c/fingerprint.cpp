// For hosts whose weights change in place without notice.
#include <bit>
#include <cstring>

#include "dcnops/core/target.hpp"
#include "dcnops/dcnops.h"

namespace {

/// One to one in either argument, so a change to one word always shows. The rotation brings the
/// high bits down, where the next product spreads them: two flipped signs must not cancel.
uint64_t mix(uint64_t state, uint64_t word) {
  constexpr uint64_t odd = 0x9e3779b97f4a7c15;
  return std::rotl((state ^ word) * odd, 29) * odd;
}

}  // namespace

uint64_t dcnops_fingerprint(const void* data, size_t bytes) {
  constexpr int chains = 8;  // independent, to hide the products' latency
  uint64_t state[chains] = {};
  uint64_t words[chains];
  const auto absorb = [&] {
    DCNOPS_UNROLL
    for (int i = 0; i < chains; ++i) state[i] = mix(state[i], words[i]);
  };
  const auto* at = static_cast<const char*>(data);
  size_t left = data != nullptr ? bytes : 0;
  for (; left >= sizeof words; left -= sizeof words, at += sizeof words) {
    std::memcpy(words, at, sizeof words);
    absorb();
  }
  if (left != 0) {
    std::memset(words, 0, sizeof words);
    std::memcpy(words, at, left);
    absorb();
  }
  uint64_t result = bytes;
  for (const uint64_t each : state) result = mix(result, each);
  return result;
}
