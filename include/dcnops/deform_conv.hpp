// Deformable convolution, v1 (no mask) and v2: torchvision's deform_conv2d and ONNX's DeformConv.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "dcnops/any.hpp"

namespace dcnops {

/// AnyDeformConv, on typed views.
template <Scalar T, Layout L>
class DeformConv : public AnyDeformConv {
 public:
  DCNOPS_INLINE constexpr DeformConv() noexcept = default;
  DCNOPS_INLINE constexpr explicit DeformConv(const detail::ConvSpec& spec) noexcept
      : AnyDeformConv(spec) {}

  /// The bias may be empty.
  DCNOPS_INLINE Status pack(std::span<const float> weights, std::span<const float> bias,
                            std::span<std::byte> packed) const noexcept {
    return AnyDeformConv::pack(any_weights(weights, bias), packed);
  }

  DCNOPS_INLINE Status pack(std::span<const half> weights, std::span<const half> bias,
                            std::span<std::byte> packed) const noexcept {
    return AnyDeformConv::pack(any_weights(weights, bias), packed);
  }

  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const DeformTensors<T, L, OffsetT>& tensors,
                           std::span<const std::byte> packed, std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return AnyDeformConv::run(any_tensors(tensors), packed, workspace, executor);
  }
};

/// `weights` is (outputs, channels / groups, kh, kw).
template <Scalar T, Layout L, Border B = Border::zero>
DCNOPS_INLINE Result<DeformConv<T, L>> make_deform_conv(const DeformConvParams& params,
                                                        const Shape& weights,
                                                        Isa max_isa = Isa::widest) noexcept {
  return detail::typed<DeformConv<T, L>>(
      make_any_deform_conv<T>(params, weights, {{type_of<T>, L}, B, max_isa}));
}

/// Makes, packs, plans and runs in one call, with memory from the heap. `bias` may be empty.
template <Border B = Border::zero, Scalar T, Layout L, class OffsetT>
DCNOPS_INLINE Status deform_conv(const DeformTensors<T, L, OffsetT>& tensors,
                                 const Weights<std::type_identity_t<T>>& weights,
                                 std::span<const std::type_identity_t<T>> bias = {},
                                 const DeformConvParams& params = {}, const Executor& executor = {},
                                 Isa max_isa = Isa::widest) noexcept {
  const auto op = make_deform_conv<T, L, B>(params, weights.shape, max_isa);
  DCNOPS_TRY(op.status());
  return detail::pack_and_run_conv(spec_of(*op), any_tensors(tensors),
                                   any_weights(weights.data, bias), executor);
}

}  // namespace dcnops
