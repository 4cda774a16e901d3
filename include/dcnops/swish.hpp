// Swish and HardSwish. `output` is `input` itself, or apart from it. Neither allocates.
#pragma once

#include <span>

#include "dcnops/detail/driver/activation.hpp"

namespace dcnops {

/// x * sigmoid(alpha x). With alpha 1, it is within 4 ULP wherever the result is a normal float.
/// NaN gives NaN, +infinity gives itself, -infinity gives 0, and no negative x a positive result.
DCNOPS_INLINE Status swish(std::span<const float> input, std::span<float> output, float alpha = 1,
                           const Executor& executor = {}, Isa max_isa = Isa::widest) noexcept {
  return detail::run_activation({Activation::swish, alpha, 0}, input, output, executor, max_isa);
}

/// Computed in float, and rounded once.
DCNOPS_INLINE Status swish(std::span<const half> input, std::span<half> output, float alpha = 1,
                           const Executor& executor = {}, Isa max_isa = Isa::widest) noexcept {
  return detail::run_activation({Activation::swish, alpha, 0}, input, output, executor, max_isa);
}

/// x * clip(alpha x + beta, 0, 1). -infinity gives 0.
DCNOPS_INLINE Status hard_swish(std::span<const float> input, std::span<float> output,
                                float alpha = 1.0F / 6, float beta = 0.5F,
                                const Executor& executor = {}, Isa max_isa = Isa::widest) noexcept {
  return detail::run_activation({Activation::hard_swish, alpha, beta}, input, output, executor,
                                max_isa);
}

DCNOPS_INLINE Status hard_swish(std::span<const half> input, std::span<half> output,
                                float alpha = 1.0F / 6, float beta = 0.5F,
                                const Executor& executor = {}, Isa max_isa = Isa::widest) noexcept {
  return detail::run_activation({Activation::hard_swish, alpha, beta}, input, output, executor,
                                max_isa);
}

}  // namespace dcnops
