// Hides the real header, so that dispatch offers the AVX-512 kernels that `compile` has translated.
#pragma once

#include "dcnops/core/isa.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline Isa cpu_isa() noexcept { return Isa::avx512; }

}  // namespace dcnops::detail::inline DCNOPS_TARGET
