// What the machine can do at most.
#pragma once

#include <cstddef>

#include "dcnops/core/isa.hpp"

namespace dcnops::bench {

/// Multiplies and adds in registers for about a millisecond, with that instruction set's vectors.
/// Returns the number of floating-point operations.
double multiply_add_burst(Isa isa);

}  // namespace dcnops::bench
