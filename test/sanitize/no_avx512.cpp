// Takes the place of the AVX-512 kernels on a CPU for which dispatch never chooses them.
#include <cstdlib>

#include "dcnops/core/half.hpp"
#include "dcnops/detail/contract/jobs.hpp"
#include "dcnops/detail/contract/offsets.hpp"
#include "dcnops/detail/dispatch/declare.hpp"

namespace dcnops::detail {

template <class Kernels, class T, Isa>
const Kernels* dispatched_kernels() noexcept {
  std::abort();
}

template <Isa>
ProductList dispatched_products() noexcept {
  std::abort();
}

template ProductList dispatched_products<Isa::avx512>() noexcept;
template const ConvKernels* dispatched_kernels<ConvKernels, float, Isa::avx512>() noexcept;
template const ConvKernels* dispatched_kernels<ConvKernels, half, Isa::avx512>() noexcept;
template const OffsetKernels* dispatched_kernels<OffsetKernels, float, Isa::avx512>() noexcept;
template const OffsetKernels* dispatched_kernels<OffsetKernels, half, Isa::avx512>() noexcept;
template const SumKernels* dispatched_kernels<SumKernels, float, Isa::avx512>() noexcept;
template const SumKernels* dispatched_kernels<SumKernels, half, Isa::avx512>() noexcept;
template const ActivationKernels*
dispatched_kernels<ActivationKernels, float, Isa::avx512>() noexcept;
template const ActivationKernels*
dispatched_kernels<ActivationKernels, half, Isa::avx512>() noexcept;

}  // namespace dcnops::detail
