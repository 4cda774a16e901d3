// Hides the real header, so that dispatch offers the AVX-512 kernels that `compile` has translated.
#pragma once

#include <cstdint>

#include "dcnops/core/isa.hpp"
#include "dcnops/detail/base/features.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

struct Cpu {
  Isa isa = Isa::avx512;
  Features features = 0;  // the narrow products have no translation, but their twins run
  std::int64_t level_2_bytes = 1 << 20;
};

inline Cpu this_cpu() noexcept { return {}; }

}  // namespace dcnops::detail::inline DCNOPS_TARGET
