// Bilinear sampling at pixel coordinates, or at GridSample's normalised ones.
#pragma once

#include <cstddef>
#include <span>

#include "dcnops/detail/driver/sample.hpp"

namespace dcnops {

/// Immutable, cheap to copy and safe to share between threads. It owns no memory.
template <Scalar T, Layout L>
class Sample : public detail::Operator<detail::SampleSpec> {
 public:
  using Operator::Operator;

  /// The output's shape, and the workspace for executors of up to `tasks` tasks.
  DCNOPS_INLINE Result<Plan> plan(const Shape& input, Size2 grid, int tasks = 1) const noexcept {
    return detail::plan(detail::routine(spec_, input, grid), tasks);
  }

  /// Allocates nothing. After an error, nothing has been written.
  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const SampleTensors<T, L, OffsetT>& tensors,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run(detail::prepare(spec_, detail::operands(tensors)), workspace, executor);
  }
};

template <Scalar T, Layout L, Border B = Border::zero>
DCNOPS_INLINE Result<Sample<T, L>> make_sample(const SampleParams& params = {},
                                               Isa max_isa = Isa::widest) noexcept {
  return detail::make_operator<Sample<T, L>, T, L, B>(detail::SampleSpec{.params = params}, max_isa,
                                                      detail::check_sample);
}

/// Makes, plans and runs in one call, with memory from the heap.
template <Border B = Border::zero, Scalar T, Layout L, class OffsetT>
DCNOPS_INLINE Status sample(const SampleTensors<T, L, OffsetT>& tensors,
                            const SampleParams& params = {}, const Executor& executor = {},
                            Isa max_isa = Isa::widest) noexcept {
  const auto op = make_sample<T, L, B>(params, max_isa);
  DCNOPS_TRY(op.status());
  return detail::allocate_and_run(detail::prepare(spec_of(*op), detail::operands(tensors)),
                                  executor);
}

}  // namespace dcnops
