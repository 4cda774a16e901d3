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
  DCNOPS_TRY(check_enum("activation", kind, Activation::mish, "Activation's values"));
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

template <class... Ts>
Status run_activation(const ActivationSpec& spec, Type type, std::span<const std::byte> input,
                      std::span<std::byte> output, const Executor& executor, Isa max_isa) noexcept {
  DCNOPS_TRY(check_format("input", {type}));
  const auto kernels = select_kernels<ActivationKernels, Ts...>(type, max_isa);
  DCNOPS_TRY(kernels.status());
  DCNOPS_TRY(check_finite("alpha", spec.alpha));
  DCNOPS_TRY(check_finite("beta", spec.beta));
  DCNOPS_TRY(check_tasks(executor.tasks()));
  const std::int64_t element = element_bytes(type);
  const std::int64_t count = std::ssize(input) / element;
  if (std::ssize(input) % element != 0) {
    return error(StatusCode::shape_mismatch, "input: ", input.size(),
                 " bytes are no whole number of ", type);
  }
  if (output.size() != input.size()) {
    return error(StatusCode::shape_mismatch, "output: must have the input's ", count,
                 " elements, but has ", std::ssize(output) / element);
  }
  const Buffer buffers[] = {buffer("input", input), buffer("output", output)};
  for (const Buffer& each : buffers) {
    DCNOPS_TRY(check_size(each, each.bytes));
    DCNOPS_TRY(check_aligned(each, type));
  }
  if (input.data() != output.data()) DCNOPS_TRY(check_apart(buffers[1], buffers[0]));

  constexpr std::int64_t block = 16384;  // less is not worth waking a thread for
  const std::int64_t blocks = divide_up(count, block);
  const auto tasks = static_cast<int>(smaller<std::int64_t>(executor.tasks(), blocks));
  fork_join(executor, tasks, [&](int task) {
    const std::int64_t begin = Tiling::share(blocks, tasks, task) * block;
    const std::int64_t end = smaller(Tiling::share(blocks, tasks, task + 1) * block, count);
    (*kernels)->activate(input.data() + begin * element, output.data() + begin * element,
                         end - begin, spec);
  });
  return {};
}

template <class T>
DCNOPS_INLINE Status run_activation(const ActivationSpec& spec, std::span<const T> input,
                                    std::span<T> output, const Executor& executor,
                                    Isa max_isa) noexcept {
  return run_activation<T>(spec, type_of<T>, std::as_bytes(input), std::as_writable_bytes(output),
                           executor, max_isa);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
