// The instruction sets that have kernels.
#pragma once

#include "dcnops/core/target.hpp"

namespace dcnops {

/// As a cap, a value allows itself and every one before it. Those after `avx512` have 128 bits, and
/// take the place of `neon` in that order.
enum class Isa { scalar, sse2, neon, avx2, avx512, wasm, rvv, vsx, widest = 255 };

DCNOPS_INLINE constexpr const char* isa_name(Isa isa) noexcept {
  switch (isa) {
    case Isa::scalar: return "scalar";
    case Isa::sse2: return "sse2";
    case Isa::neon: return "neon";
    case Isa::avx2: return "avx2";
    case Isa::avx512: return "avx512";
    case Isa::wasm: return "wasm";
    case Isa::rvv: return "rvv";
    case Isa::vsx: return "vsx";
    case Isa::widest: return "widest";
  }
  return "unknown";
}

}  // namespace dcnops
