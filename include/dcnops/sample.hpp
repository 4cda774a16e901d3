// Bilinear sampling at pixel coordinates, or at GridSample's normalised ones.
#pragma once

#include <cstddef>
#include <span>

#include "dcnops/any.hpp"

namespace dcnops {

/// AnySample, on typed views.
template <Scalar T, Layout L>
class Sample : public AnySample {
 public:
  DCNOPS_INLINE constexpr Sample() noexcept = default;
  DCNOPS_INLINE constexpr explicit Sample(const detail::SampleSpec& spec) noexcept
      : AnySample(spec) {}

  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const SampleTensors<T, L, OffsetT>& tensors,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return AnySample::run(any_tensors(tensors), workspace, executor);
  }
};

template <Scalar T, Layout L, Border B = Border::zero>
DCNOPS_INLINE Result<Sample<T, L>> make_sample(const SampleParams& params = {},
                                               Isa max_isa = Isa::widest) noexcept {
  return detail::typed<Sample<T, L>>(make_any_sample<T>(params, {{type_of<T>, L}, B, max_isa}));
}

/// Makes, plans and runs in one call, with memory from the heap.
template <Border B = Border::zero, Scalar T, Layout L, class OffsetT>
DCNOPS_INLINE Status sample(const SampleTensors<T, L, OffsetT>& tensors,
                            const SampleParams& params = {}, const Executor& executor = {},
                            Isa max_isa = Isa::widest) noexcept {
  const auto op = make_sample<T, L, B>(params, max_isa);
  DCNOPS_TRY(op.status());
  return detail::allocate_and_run(detail::prepare(spec_of(*op), any_tensors(tensors)), executor);
}

}  // namespace dcnops
