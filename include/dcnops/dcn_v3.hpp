// The cores of DCNv3 (InternImage) and DCNv4: masked sums of samples, without weights.
#pragma once

#include <cstddef>
#include <span>

#include "dcnops/detail/driver/dcn_v3.hpp"

namespace dcnops {

/// Immutable, cheap to copy and safe to share between threads. It owns no memory.
template <Scalar T, Layout L>
class DcnV3 : public detail::Operator<detail::V3Spec> {
 public:
  using Operator::Operator;

  /// The output's shape, and the workspace for executors of up to `tasks` tasks.
  DCNOPS_INLINE Result<Plan> plan(const Shape& input, int tasks = 1) const noexcept {
    return detail::plan(detail::routine(spec_, input), tasks);
  }

  /// DCNv3. Allocates nothing. After an error, nothing has been written.
  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const DeformTensors<T, L, OffsetT>& tensors,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run(detail::prepare_v3(spec_, detail::operands(tensors)), workspace, executor);
  }

  /// DCNv4, likewise.
  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const DcnV4Tensors<T, L, OffsetT>& tensors,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run(detail::prepare_v4(spec_, detail::operands(tensors)), workspace, executor);
  }
};

/// DCNv4 differs only in how its tensors are packed, so one operator runs both.
template <Scalar T, Layout L>
using DcnV4 = DcnV3<T, L>;

template <Scalar T, Layout L = Layout::nhwc, Border B = Border::zero>
DCNOPS_INLINE Result<DcnV3<T, L>> make_dcn_v3(const DcnV3Params& params,
                                              Isa max_isa = Isa::widest) noexcept {
  return detail::make_operator<DcnV3<T, L>, T, L, B>(detail::V3Spec{.params = params}, max_isa,
                                                     detail::check_v3);
}

template <Scalar T, Layout L = Layout::nhwc, Border B = Border::zero>
DCNOPS_INLINE Result<DcnV4<T, L>> make_dcn_v4(const DcnV3Params& params,
                                              Isa max_isa = Isa::widest) noexcept {
  return make_dcn_v3<T, L, B>(params, max_isa);
}

/// Makes, plans and runs in one call, with memory from the heap.
template <Border B = Border::zero, Scalar T, Layout L, class OffsetT>
DCNOPS_INLINE Status dcn_v3(const DeformTensors<T, L, OffsetT>& tensors, const DcnV3Params& params,
                            const Executor& executor = {}, Isa max_isa = Isa::widest) noexcept {
  const auto op = make_dcn_v3<T, L, B>(params, max_isa);
  DCNOPS_TRY(op.status());
  return detail::allocate_and_run(detail::prepare_v3(spec_of(*op), detail::operands(tensors)),
                                  executor);
}

template <Border B = Border::zero, Scalar T, Layout L, class OffsetT>
DCNOPS_INLINE Status dcn_v4(const DcnV4Tensors<T, L, OffsetT>& tensors, const DcnV3Params& params,
                            const Executor& executor = {}, Isa max_isa = Isa::widest) noexcept {
  const auto op = make_dcn_v4<T, L, B>(params, max_isa);
  DCNOPS_TRY(op.status());
  return detail::allocate_and_run(detail::prepare_v4(spec_of(*op), detail::operands(tensors)),
                                  executor);
}

}  // namespace dcnops
