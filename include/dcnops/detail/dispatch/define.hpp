// The body of the source file that run-time dispatch compiles for each instruction set, with that
// set's flags and with DCNOPS_ISA naming it.
#pragma once

#include "dcnops/detail/dispatch/declare.hpp"
#include "dcnops/detail/kernel/tables.hpp"

namespace dcnops::detail {

template <class Kernels, Isa>
const Kernels* dispatched_kernels() noexcept {
  return &Table<Kernels>::kernels;
}

template const ConvKernels<float>* dispatched_kernels<ConvKernels<float>, kernel_isa>() noexcept;
template const ConvKernels<half>* dispatched_kernels<ConvKernels<half>, kernel_isa>() noexcept;
template const SumKernels<float>* dispatched_kernels<SumKernels<float>, kernel_isa>() noexcept;
template const SumKernels<half>* dispatched_kernels<SumKernels<half>, kernel_isa>() noexcept;
template const ActivationKernels<float>*
dispatched_kernels<ActivationKernels<float>, kernel_isa>() noexcept;
template const ActivationKernels<half>*
dispatched_kernels<ActivationKernels<half>, kernel_isa>() noexcept;

}  // namespace dcnops::detail
