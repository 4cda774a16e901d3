// Deformable convolution, v1 (no mask) and v2: torchvision's deform_conv2d and ONNX's DeformConv.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "dcnops/detail/driver/deform_conv.hpp"

namespace dcnops {

/// Immutable, cheap to copy and safe to share between threads. It owns no memory.
template <Scalar T, Layout L>
class DeformConv : public detail::Operator<detail::ConvSpec> {
 public:
  using Operator::Operator;

  [[nodiscard]] DCNOPS_INLINE std::size_t packed_bytes() const noexcept {
    return detail::packed_bytes(spec_);
  }

  /// Rearranges the weights and the bias, which may be empty, for this operator's kernels. The
  /// result may be copied anywhere, but is not a format to store.
  DCNOPS_INLINE Status pack(std::span<const float> weights, std::span<const float> bias,
                            std::span<std::byte> packed) const noexcept {
    DCNOPS_TRY(detail::check_made(spec_.kernels));
    return detail::pack(spec_, detail::unpacked(weights, bias), packed);
  }

  DCNOPS_INLINE Status pack(std::span<const half> weights, std::span<const half> bias,
                            std::span<std::byte> packed) const noexcept {
    DCNOPS_TRY(detail::check_made(spec_.kernels));
    return detail::pack(spec_, detail::unpacked(weights, bias), packed);
  }

  /// The output's shape, and the workspace for executors of up to `tasks` tasks.
  DCNOPS_INLINE Result<Plan> plan(const Shape& input, int tasks = 1) const noexcept {
    return detail::plan(detail::routine(spec_, input), tasks);
  }

  /// Allocates nothing. After an error, nothing has been written.
  template <OffsetFor<T> OffsetT = T>
  DCNOPS_INLINE Status run(const DeformTensors<T, L, OffsetT>& tensors,
                           std::span<const std::byte> packed, std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run_conv(spec_, detail::prepare(spec_, detail::operands(tensors)), packed,
                            workspace, executor);
  }
};

/// `weights` is (outputs, channels / groups, kh, kw).
template <Scalar T, Layout L, Border B = Border::zero>
DCNOPS_INLINE Result<DeformConv<T, L>> make_deform_conv(const DeformConvParams& params,
                                                        const Shape& weights,
                                                        Isa max_isa = Isa::widest) noexcept {
  return detail::make_operator<DeformConv<T, L>, T, L, B>(
      detail::ConvSpec{{.params = params}, weights}, max_isa, detail::check_conv);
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
  return detail::pack_and_run_conv(spec_of(*op), detail::operands(tensors),
                                   detail::unpacked(weights.data, bias), executor);
}

}  // namespace dcnops
