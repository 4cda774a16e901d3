// The body of the source file that run-time dispatch compiles for each instruction set, with that
// set's flags and with DCNOPS_ISA naming it.
#pragma once

#include "dcnops/detail/dispatch/declare.hpp"
#include "dcnops/detail/dispatch/tables.hpp"

namespace dcnops::detail {

template <class Kernels, class T, Isa>
const Kernels* dispatched_kernels() noexcept {
  return &Table<Kernels, T>::kernels;
}

template <Isa>
ProductList dispatched_products() noexcept {
  return NarrowProducts<lanes>::list;
}

template ProductList dispatched_products<kernel_isa>() noexcept;

#define DCNOPS_DEFINE_KERNELS(Kernels)                                               \
  template const Kernels* dispatched_kernels<Kernels, float, kernel_isa>() noexcept; \
  template const Kernels* dispatched_kernels<Kernels, half, kernel_isa>() noexcept

DCNOPS_DEFINE_KERNELS(ConvKernels);
DCNOPS_DEFINE_KERNELS(OffsetKernels);
DCNOPS_DEFINE_KERNELS(SumKernels);
DCNOPS_DEFINE_KERNELS(ActivationKernels);

}  // namespace dcnops::detail
