// The operators, for an engine that learns type, layout and border at run time. The template
// arguments of each function are the types whose kernels it compiles, as in <float, half>.
//
// Operators are immutable, cheap to copy and safe to share between threads, and own no memory.
// `plan` gives the output's shape, and a workspace that serves executors of up to `tasks` tasks and
// inputs with no larger extent. `run` allocates nothing, and after an error has written nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "dcnops/core/format.hpp"
#include "dcnops/detail/driver/dcn_v3.hpp"
#include "dcnops/detail/driver/deform_attention.hpp"
#include "dcnops/detail/driver/deform_conv.hpp"
#include "dcnops/detail/driver/deform_module.hpp"
#include "dcnops/detail/driver/sample.hpp"

namespace dcnops {

class AnyDeformConv : public detail::Operator<detail::ConvSpec> {
 public:
  DCNOPS_INLINE constexpr AnyDeformConv() noexcept = default;
  DCNOPS_INLINE constexpr explicit AnyDeformConv(const detail::ConvSpec& spec) noexcept
      : Operator(spec) {}

  /// The precision of the product that runs with these packed weights. Without them, that of its
  /// first choice, which `pack` gives up for a wider one only if the weights need that.
  [[nodiscard]] DCNOPS_INLINE Precision
  precision(std::span<const std::byte> packed = {}) const noexcept {
    const detail::Product* const product = detail::packed_product(spec_, packed);
    return product != nullptr ? product->precision() : Precision::full;
  }

  /// That product's name, such as "float32". docs/precision.md lists them.
  [[nodiscard]] DCNOPS_INLINE const char* product_name(
      std::span<const std::byte> packed = {}) const noexcept {
    const detail::Product* const product = detail::packed_product(spec_, packed);
    return detail::product_name(product != nullptr ? product->id : detail::ProductId::float32);
  }

  [[nodiscard]] DCNOPS_INLINE std::size_t packed_bytes() const noexcept {
    return detail::packed_bytes(spec_);
  }

  /// Rearranges the weights and the bias for this operator's kernels. The result may be copied
  /// anywhere, but is not a format to store.
  DCNOPS_INLINE Status pack(const AnyWeights& weights, std::span<std::byte> packed) const noexcept {
    DCNOPS_TRY(detail::check_made(spec_.kernels));
    return detail::pack(spec_, weights, packed);
  }

  DCNOPS_INLINE Result<Plan> plan(const Shape& input, int tasks = 1) const noexcept {
    return detail::plan_conv(spec_, input, tasks);
  }

  DCNOPS_INLINE Status run(const AnyDeformTensors& tensors, std::span<const std::byte> packed,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run_conv(spec_, tensors, packed, workspace, executor);
  }
};

/// A deformable convolution, and the plain one that makes its offsets and its mask's logits.
class AnyDeformModule : public detail::Operator<detail::ModuleSpec> {
 public:
  DCNOPS_INLINE constexpr AnyDeformModule() noexcept = default;
  DCNOPS_INLINE constexpr explicit AnyDeformModule(const detail::ModuleSpec& spec) noexcept
      : Operator(spec) {}

  /// (2GP, channels, kh, kw), or (3GP, ...) with `mask_is_logits`: all offsets, and then all masks.
  [[nodiscard]] DCNOPS_INLINE Shape offset_weights_shape() const noexcept {
    return detail::offset_weights_shape(spec_);
  }

  /// As AnyDeformConv's. The offsets are made in float at any precision.
  [[nodiscard]] DCNOPS_INLINE Precision
  precision(std::span<const std::byte> packed = {}) const noexcept {
    return AnyDeformConv(spec_).precision(detail::conv_part(spec_, packed));
  }

  [[nodiscard]] DCNOPS_INLINE const char* product_name(
      std::span<const std::byte> packed = {}) const noexcept {
    return AnyDeformConv(spec_).product_name(detail::conv_part(spec_, packed));
  }

  [[nodiscard]] DCNOPS_INLINE std::size_t packed_bytes() const noexcept {
    return detail::packed_bytes(spec_);
  }

  DCNOPS_INLINE Status pack(const AnyWeights& offset_weights, const AnyWeights& weights,
                            std::span<std::byte> packed) const noexcept {
    return detail::pack_module(spec_, offset_weights, weights, packed);
  }

  DCNOPS_INLINE Result<Plan> plan(const Shape& input, int tasks = 1) const noexcept {
    return detail::plan_module(spec_, input, tasks);
  }

  DCNOPS_INLINE Status run(const AnyModuleTensors& tensors, std::span<const std::byte> packed,
                           std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run_module(spec_, tensors, packed, workspace, executor);
  }
};

/// DCNv4 differs from DCNv3 only in how its tensors are packed, so this runs both.
class AnyDcnV3 : public detail::Operator<detail::V3Spec> {
 public:
  DCNOPS_INLINE constexpr AnyDcnV3() noexcept = default;
  DCNOPS_INLINE constexpr explicit AnyDcnV3(const detail::V3Spec& spec) noexcept : Operator(spec) {}

  DCNOPS_INLINE Result<Plan> plan(const Shape& input, int tasks = 1) const noexcept {
    return detail::plan(detail::route(spec_, input), tasks);
  }

  DCNOPS_INLINE Status run(const AnyDeformTensors& tensors, std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run(detail::prepare(spec_, tensors), workspace, executor);
  }

  DCNOPS_INLINE Status run(const AnyDcnV4Tensors& tensors, std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run(detail::prepare(spec_, tensors), workspace, executor);
  }
};

class AnyDeformAttention : public detail::Operator<detail::AttentionSpec> {
 public:
  DCNOPS_INLINE constexpr AnyDeformAttention() noexcept = default;
  DCNOPS_INLINE constexpr explicit AnyDeformAttention(const detail::AttentionSpec& spec) noexcept
      : Operator(spec) {}

  /// It does not depend on the levels or their points.
  DCNOPS_INLINE Result<SequencePlan> plan(const SequenceShape& value, std::int64_t queries,
                                          int tasks = 1) const noexcept {
    return detail::sequence_plan(detail::plan(detail::route(spec_, value, queries), tasks));
  }

  DCNOPS_INLINE Status run(const AnyAttentionTensors& tensors, std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run(detail::prepare(spec_, tensors), workspace, executor);
  }
};

class AnySample : public detail::Operator<detail::SampleSpec> {
 public:
  DCNOPS_INLINE constexpr AnySample() noexcept = default;
  DCNOPS_INLINE constexpr explicit AnySample(const detail::SampleSpec& spec) noexcept
      : Operator(spec) {}

  DCNOPS_INLINE Result<Plan> plan(const Shape& input, Size2 grid, int tasks = 1) const noexcept {
    return detail::plan(detail::route(spec_, input, grid), tasks);
  }

  DCNOPS_INLINE Status run(const AnySampleTensors& tensors, std::span<std::byte> workspace,
                           const Executor& executor = {}) const noexcept {
    return detail::run(detail::prepare(spec_, tensors), workspace, executor);
  }
};

/// `weights` is (outputs, channels / groups, kh, kw).
template <Scalar T, Scalar... Ts>
DCNOPS_INLINE Result<AnyDeformConv> make_any_deform_conv(const DeformConvParams& params,
                                                         const Shape& weights,
                                                         const Options& options) noexcept {
  return detail::make_operator<AnyDeformConv, T, Ts...>(
      detail::ConvSpec{
          {.options = options, .params = params}, weights, detail::narrowing_for(params.precision)},
      detail::check_conv);
}

/// `weights` is the deformable convolution's shape. With `params.mask_is_logits` the module is
/// DCNv2, and otherwise DCNv1.
template <Scalar T, Scalar... Ts>
DCNOPS_INLINE Result<AnyDeformModule> make_any_deform_module(const DeformConvParams& params,
                                                             const Shape& weights,
                                                             const Options& options) noexcept {
  return detail::make_operator<AnyDeformModule, T, Ts...>(
      detail::ModuleSpec{{{.options = options, .params = params},
                          weights,
                          detail::narrowing_for(params.precision)}},
      detail::check_module<T, Ts...>);
}

template <Scalar T, Scalar... Ts>
DCNOPS_INLINE Result<AnyDcnV3> make_any_dcn_v3(const DcnV3Params& params,
                                               const Options& options) noexcept {
  return detail::make_operator<AnyDcnV3, T, Ts...>(
      detail::V3Spec{.options = options, .params = params}, detail::check_v3);
}

/// The value's layout must be NHWC.
template <Scalar T, Scalar... Ts>
DCNOPS_INLINE Result<AnyDeformAttention> make_any_deform_attention(
    const DeformAttentionParams& params, const Options& options) noexcept {
  return detail::make_operator<AnyDeformAttention, T, Ts...>(
      detail::AttentionSpec{.options = options, .params = params}, detail::check_attention);
}

template <Scalar T, Scalar... Ts>
DCNOPS_INLINE Result<AnySample> make_any_sample(const SampleParams& params,
                                                const Options& options) noexcept {
  return detail::make_operator<AnySample, T, Ts...>(
      detail::SampleSpec{.options = options, .params = params}, detail::check_sample);
}

/// As `swish`, on the bytes of elements of that type.
template <Scalar T, Scalar... Ts>
DCNOPS_INLINE Status any_swish(Type type, std::span<const std::byte> input,
                               std::span<std::byte> output, float alpha = 1,
                               const Executor& executor = {}, Isa max_isa = Isa::widest) noexcept {
  return detail::run_activation<T, Ts...>({Activation::swish, alpha, 0}, type, input, output,
                                          executor, max_isa);
}

template <Scalar T, Scalar... Ts>
DCNOPS_INLINE Status any_hard_swish(Type type, std::span<const std::byte> input,
                                    std::span<std::byte> output, float alpha = 1.0F / 6,
                                    float beta = 0.5F, const Executor& executor = {},
                                    Isa max_isa = Isa::widest) noexcept {
  return detail::run_activation<T, Ts...>({Activation::hard_swish, alpha, beta}, type, input,
                                          output, executor, max_isa);
}

}  // namespace dcnops
