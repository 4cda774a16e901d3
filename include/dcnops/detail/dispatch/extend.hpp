// The body of the source file that run-time dispatch compiles for each feature with products of its
// own, with that feature's flags and with DCNOPS_FEATURE naming it.
#pragma once

#include "dcnops/detail/dispatch/declare.hpp"
#include "dcnops/detail/kernel/product/products.hpp"

namespace dcnops::detail {

template <Feature>
ProductList dispatched_products() noexcept {
  return NarrowProducts<lanes>::list;
}

#ifdef DCNOPS_FEATURE
template ProductList dispatched_products<Feature::DCNOPS_FEATURE>() noexcept;
#endif

}  // namespace dcnops::detail
