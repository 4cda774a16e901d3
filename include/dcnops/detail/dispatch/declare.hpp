// The link between the drivers and the kernels that other translation units compile.
#pragma once

#include "dcnops/detail/contract/product.hpp"

namespace dcnops::detail {

template <class Kernels, class T, Isa>
const Kernels* dispatched_kernels() noexcept;

template <Isa>
ProductList dispatched_products() noexcept;

/// Those of the source file whose flags add this feature to its instruction set.
template <Feature>
ProductList dispatched_products() noexcept;

}  // namespace dcnops::detail
