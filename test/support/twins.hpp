// The narrow products, real and portable.
#pragma once

#include <vector>

#include "dcnops/detail/contract/product.hpp"

namespace dcnops::test {

/// Every narrow product, with plain loops in place of its instruction, so that any machine runs the
/// encoding, the packing and the register tile around it. Empty on a target without vectors.
std::vector<const detail::Product*> twins();

/// The real ones that this build has for an instruction set, and that this CPU can run, however
/// slowly.
std::vector<const detail::Product*> real_products(Isa isa);

}  // namespace dcnops::test
