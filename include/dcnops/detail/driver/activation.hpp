// Checks an activation's settings, and drives the stand-alone Swish and HardSwish.
#pragma once

#include <cstdint>
#include <optional>

#include "dcnops/detail/dispatch/select.hpp"
#include "dcnops/detail/driver/operand.hpp"
#include "dcnops/detail/driver/schedule.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Checks the activation of an operator's params, and fills in its defaults.
template <class Params>
Result<ActivationSpec> fused_activation(const Params& params) noexcept {
  const Activation kind = params.activation;
  if (kind < Activation::none || kind > Activation::mish) {
    return error(StatusCode::invalid_argument, "activation: ", static_cast<int>(kind),
                 " is not one of Activation's values");
  }
  const auto infinity = __builtin_bit_cast(float, 0x7f800000U);
  ActivationSpec job{kind, 0, 0};
  if (kind == Activation::leaky_relu) job.alpha = 0.01F;
  if (kind == Activation::clip) job = {kind, -infinity, infinity};
  if (kind == Activation::swish) job.alpha = 1;
  if (kind == Activation::hard_swish) job = {kind, 1.0F / 6, 0.5F};

  const auto take = [&](const char* name, const std::optional<float>& given, bool used,
                        float& value) -> Status {
    if (!given.has_value()) return {};
    if (!used) {
      return error(StatusCode::invalid_argument, name, ": is given, but the activation has none");
    }
    value = *given;
    return kind == Activation::clip && !is_nan(value) ? Status{} : check_finite(name, value);
  };
  const bool has_beta = kind == Activation::clip || kind == Activation::hard_swish;
  const bool has_alpha = has_beta || kind == Activation::leaky_relu || kind == Activation::swish;
  DCNOPS_TRY(take("activation_alpha", params.activation_alpha, has_alpha, job.alpha));
  DCNOPS_TRY(take("activation_beta", params.activation_beta, has_beta, job.beta));
  return job;
}

template <class T>
Status run_activation(const ActivationSpec& job, std::span<const T> input, std::span<T> output,
                      const Executor& executor, Isa max_isa) noexcept {
  const auto kernels = select_kernels<ActivationKernels, T>(max_isa);
  DCNOPS_TRY(kernels.status());
  DCNOPS_TRY(check_finite("alpha", job.alpha));
  DCNOPS_TRY(check_finite("beta", job.beta));
  DCNOPS_TRY(check_tasks(executor.tasks()));
  if (output.size() != input.size()) {
    return error(StatusCode::shape_mismatch, "output: must have the input's ", input.size(),
                 " elements, but has ", output.size());
  }
  const Buffer from = buffer("input", input);
  const Buffer to = buffer("output", output);
  DCNOPS_TRY(check_size(from, from.bytes));
  DCNOPS_TRY(check_size(to, to.bytes));
  if (from.data != to.data) DCNOPS_TRY(check_apart(to, from));

  constexpr std::int64_t block = 16384;  // less is not worth waking a thread for
  const auto count = static_cast<std::int64_t>(input.size());
  const std::int64_t blocks = divide_up(count, block);
  const auto tasks = static_cast<int>(smaller<std::int64_t>(executor.tasks(), blocks));
  fork_join(executor, tasks, [&](int task) {
    const std::int64_t begin = Tiling::share(blocks, tasks, task) * block;
    const std::int64_t end = smaller(Tiling::share(blocks, tasks, task + 1) * block, count);
    (*kernels)->activate(input.data() + begin, output.data() + begin, end - begin, job);
  });
  return {};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
