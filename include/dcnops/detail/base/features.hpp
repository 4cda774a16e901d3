// What a CPU offers beside its instruction set. detail/simd/cpu.hpp finds it out.
#pragma once

#include <cstdint>

namespace dcnops::detail {

/// Bits of a set. Unlike the values of Isa, they have no order.
enum Feature : std::uint32_t {
  avx_vnni = 1 << 0,
  avx512_vnni = 1 << 1,
  dotprod = 1 << 2,
  i8mm = 1 << 3,
  fp16 = 1 << 4,
  // Every AVX2 CPU has these two instructions, but not every one gains from them.
  fast_pmaddubsw = 1 << 5,
  fast_pmaddwd = 1 << 6,
};

using Features = std::uint32_t;

}  // namespace dcnops::detail
