// Multi-scale deformable attention: Deformable DETR, RT-DETR, D-FINE.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "dcnops/detail/driver/deform_attention.hpp"

namespace dcnops {

/// Immutable, cheap to copy and safe to share between threads. It owns no memory.
template <Scalar T>
class DeformAttention : public detail::Operator<detail::AttentionSpec> {
 public:
  using Operator::Operator;

  /// The output's shape, and the workspace for executors of up to `tasks` tasks. Neither depends
  /// on the levels or their points.
  DCNOPS_INLINE Result<SequencePlan> plan(const SequenceShape& value, std::int64_t queries,
                                          int tasks = 1) const noexcept {
    return detail::sequence_plan(detail::plan(detail::routine(spec_, value, queries), tasks));
  }

  /// Allocates nothing. After an error, nothing has been written.
  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const AttentionTensors<T, OffsetT>& tensors,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run(detail::prepare(spec_, detail::operands(tensors), tensors.levels), workspace,
                       executor);
  }
};

template <Scalar T, Border B = Border::zero>
DCNOPS_INLINE Result<DeformAttention<T>> make_deform_attention(const DeformAttentionParams& params,
                                                               Isa max_isa = Isa::widest) noexcept {
  return detail::make_operator<DeformAttention<T>, T, Layout::nhwc, B>(
      detail::AttentionSpec{.params = params}, max_isa, detail::check_attention);
}

/// Makes, plans and runs in one call, with memory from the heap.
template <Border B = Border::zero, Scalar T, class OffsetT>
DCNOPS_INLINE Status deform_attention(const AttentionTensors<T, OffsetT>& tensors,
                                      const DeformAttentionParams& params,
                                      const Executor& executor = {},
                                      Isa max_isa = Isa::widest) noexcept {
  const auto op = make_deform_attention<T, B>(params, max_isa);
  DCNOPS_TRY(op.status());
  return detail::allocate_and_run(
      detail::prepare(spec_of(*op), detail::operands(tensors), tensors.levels), executor);
}

}  // namespace dcnops
