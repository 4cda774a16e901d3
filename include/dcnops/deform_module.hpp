// A whole DCNv1 or v2 module: the convolution that makes the offsets and the mask's logits, and the
// deformable one, both on the same input.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "dcnops/any.hpp"

namespace dcnops {

/// AnyDeformModule, on typed views.
template <Scalar T, Layout L>
class DeformModule : public AnyDeformModule {
 public:
  DCNOPS_INLINE constexpr DeformModule() noexcept = default;
  DCNOPS_INLINE constexpr explicit DeformModule(const detail::ModuleSpec& spec) noexcept
      : AnyDeformModule(spec) {}

  /// Either bias may be empty.
  DCNOPS_INLINE Status pack(std::span<const float> offset_weights,
                            std::span<const float> offset_bias, std::span<const float> weights,
                            std::span<const float> bias,
                            std::span<std::byte> packed) const noexcept {
    return AnyDeformModule::pack(any_weights(offset_weights, offset_bias),
                                 any_weights(weights, bias), packed);
  }

  DCNOPS_INLINE Status pack(std::span<const half> offset_weights, std::span<const half> offset_bias,
                            std::span<const half> weights, std::span<const half> bias,
                            std::span<std::byte> packed) const noexcept {
    return AnyDeformModule::pack(any_weights(offset_weights, offset_bias),
                                 any_weights(weights, bias), packed);
  }

  DCNOPS_INLINE Status run(const ModuleTensors<T, L>& tensors, std::span<const std::byte> packed,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return AnyDeformModule::run(any_tensors(tensors), packed, workspace, executor);
  }
};

/// `weights` is the deformable convolution's shape. With `params.mask_is_logits` the module is
/// DCNv2, and otherwise DCNv1.
template <Scalar T, Layout L, Border B = Border::zero>
DCNOPS_INLINE Result<DeformModule<T, L>> make_deform_module(const DeformConvParams& params,
                                                            const Shape& weights,
                                                            Isa max_isa = Isa::widest) noexcept {
  return detail::typed<DeformModule<T, L>>(
      make_any_deform_module<T>(params, weights, {{type_of<T>, L}, B, max_isa}));
}

/// Makes, packs, plans and runs in one call, with memory from the heap. Either bias may be empty.
template <Border B = Border::zero, Scalar T, Layout L>
DCNOPS_INLINE Status deform_module(const ModuleTensors<T, L>& tensors,
                                   const Weights<std::type_identity_t<T>>& offset_weights,
                                   std::span<const std::type_identity_t<T>> offset_bias,
                                   const Weights<std::type_identity_t<T>>& weights,
                                   std::span<const std::type_identity_t<T>> bias = {},
                                   const DeformConvParams& params = {},
                                   const Executor& executor = {},
                                   Isa max_isa = Isa::widest) noexcept {
  const auto op = make_deform_module<T, L, B>(params, weights.shape, max_isa);
  DCNOPS_TRY(op.status());
  return detail::pack_and_run_module(spec_of(*op), any_tensors(tensors), offset_weights.shape,
                                     any_weights(offset_weights.data, offset_bias),
                                     any_weights(weights.data, bias), executor);
}

}  // namespace dcnops
