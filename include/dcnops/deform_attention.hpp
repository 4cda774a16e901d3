// Multi-scale deformable attention: Deformable DETR, RT-DETR, D-FINE.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "dcnops/any.hpp"

namespace dcnops {

/// AnyDeformAttention, on typed views.
template <Scalar T>
class DeformAttention : public AnyDeformAttention {
 public:
  DCNOPS_INLINE constexpr DeformAttention() noexcept = default;
  DCNOPS_INLINE constexpr explicit DeformAttention(const detail::AttentionSpec& spec) noexcept
      : AnyDeformAttention(spec) {}

  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const AttentionTensors<T, OffsetT>& tensors,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return AnyDeformAttention::run(any_tensors(tensors), workspace, executor);
  }
};

template <Scalar T, Border B = Border::zero>
DCNOPS_INLINE Result<DeformAttention<T>> make_deform_attention(const DeformAttentionParams& params,
                                                               Isa max_isa = Isa::widest) noexcept {
  return detail::typed<DeformAttention<T>>(
      make_any_deform_attention<T>(params, {{type_of<T>, Layout::nhwc}, B, max_isa}));
}

/// Makes, plans and runs in one call, with memory from the heap.
template <Border B = Border::zero, Scalar T, class OffsetT>
DCNOPS_INLINE Status deform_attention(const AttentionTensors<T, OffsetT>& tensors,
                                      const DeformAttentionParams& params,
                                      const Executor& executor = {},
                                      Isa max_isa = Isa::widest) noexcept {
  const auto op = make_deform_attention<T, B>(params, max_isa);
  DCNOPS_TRY(op.status());
  return detail::allocate_and_run(detail::prepare(spec_of(*op), any_tensors(tensors)), executor);
}

}  // namespace dcnops
