// The link between the drivers and the kernels that other translation units compile.
#pragma once

#include "dcnops/core/isa.hpp"

namespace dcnops::detail {

template <class Kernels, class T, Isa>
const Kernels* dispatched_kernels() noexcept;

}  // namespace dcnops::detail
