// The cores of DCNv3 (InternImage) and DCNv4: masked sums of samples, without weights.
#pragma once

#include <cstddef>
#include <span>

#include "dcnops/any.hpp"

namespace dcnops {

/// AnyDcnV3, on typed views.
template <Scalar T, Layout L>
class DcnV3 : public AnyDcnV3 {
 public:
  DCNOPS_INLINE constexpr DcnV3() noexcept = default;
  DCNOPS_INLINE constexpr explicit DcnV3(const detail::V3Spec& spec) noexcept : AnyDcnV3(spec) {}

  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const DeformTensors<T, L, OffsetT>& tensors,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return AnyDcnV3::run(any_tensors(tensors), workspace, executor);
  }

  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const DcnV4Tensors<T, L, OffsetT>& tensors,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return AnyDcnV3::run(any_tensors(tensors), workspace, executor);
  }
};

/// DCNv4 differs only in how its tensors are packed, so one operator runs both.
template <Scalar T, Layout L>
using DcnV4 = DcnV3<T, L>;

template <Scalar T, Layout L = Layout::nhwc, Border B = Border::zero>
DCNOPS_INLINE Result<DcnV3<T, L>> make_dcn_v3(const DcnV3Params& params,
                                              Isa max_isa = Isa::widest) noexcept {
  return detail::typed<DcnV3<T, L>>(make_any_dcn_v3<T>(params, {{type_of<T>, L}, B, max_isa}));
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
  return detail::allocate_and_run(detail::prepare(spec_of(*op), any_tensors(tensors)), executor);
}

template <Border B = Border::zero, Scalar T, Layout L, class OffsetT>
DCNOPS_INLINE Status dcn_v4(const DcnV4Tensors<T, L, OffsetT>& tensors, const DcnV3Params& params,
                            const Executor& executor = {}, Isa max_isa = Isa::widest) noexcept {
  const auto op = make_dcn_v4<T, L, B>(params, max_isa);
  DCNOPS_TRY(op.status());
  return detail::allocate_and_run(detail::prepare(spec_of(*op), any_tensors(tensors)), executor);
}

}  // namespace dcnops
