// The driver of DCNv1 and v2.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/driver/activation.hpp"
#include "dcnops/detail/driver/operator.hpp"
#include "dcnops/detail/driver/pack.hpp"
#include "dcnops/detail/driver/window.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline Window window(const ConvSpec& spec) noexcept {
  const DeformConvParams& p = spec.params;
  return {{spec.filter.h, spec.filter.w}, p.stride, p.padding, p.dilation};
}

inline Status check_conv(ConvSpec& spec) noexcept {
  const DeformConvParams& p = spec.params;
  DCNOPS_TRY(check_shape("weights", spec.filter, {1, 1, 1, 1}));
  DCNOPS_TRY(check_window(window(spec)));
  DCNOPS_TRY(check_extent("groups", p.groups, 1));
  DCNOPS_TRY(check_extent("offset_groups", p.offset_groups, 1));
  const std::int64_t channels = spec.filter.c * p.groups;
  DCNOPS_TRY(check_divides("groups", p.groups, "output channels", spec.filter.n));
  DCNOPS_TRY(check_divides("offset_groups", p.offset_groups, "input channels", channels));
  DCNOPS_TRY(check_points(window(spec), p.offset_groups));
  if (packed_floats(spec) >= element_limit) {
    return error(StatusCode::too_large, "weights: packed, they must have fewer than ",
                 element_limit, " elements, but the shape is ", spec.filter);
  }
  const Result<ActivationSpec> activation = fused_activation(p);
  spec.activation = *activation;
  return activation.status();
}

inline Result<Routine> routine(const ConvSpec& spec, const Shape& input) noexcept {
  DCNOPS_TRY(check_made(spec.kernels));
  DCNOPS_TRY(check_shape("input", input));
  const Shape& w = spec.filter;
  const std::int64_t groups = spec.params.groups;
  if (input.c != w.c * groups) {
    return error(StatusCode::shape_mismatch, "input: must have ", w.c * groups,
                 " channels for weights ", w, " in ", groups, " groups, but has ", input.c);
  }
  const Result<Shape> output = slide(window(spec), input, w.n);
  DCNOPS_TRY(output.status());
  Source source = dense_source(spec);
  source.field = planned_input(spec.variant, input);
  if (is_depthwise(spec)) {
    return sum_routine(spec.kernels->depthwise, source.field, *output, source.offset_group_channels,
                       w.h * w.w);
  }
  if (is_narrow(spec)) {
    return narrow_routine(spec.kernels->narrow, source, *output, w.n / groups);
  }
  const std::int64_t panels = groups * divide_up(w.n / groups, spec.kernels->panel_outputs);
  Routine dense{spec.kernels->dense, source, *output, panels, panels};
  // The packing fixes the slices, so planes are always copied.
  const std::int64_t samples = capped_product(output->h * output->w, w.h * w.w);
  if (spec.variant.planar ||
      gains_from_copy(input, smaller(source.offset_group_channels, w.c), samples)) {
    dense.use_slabs(Reach::one_map);
  }
  return dense;
}

/// Points are in row order, and each has (dy, dx).
inline void describe_conv(const Job& job, std::int64_t first, int count, Point* points) noexcept {
  const Window w = window(*static_cast<const ConvSpec*>(job.pattern.context));
  const Shape& input = job.source.field.shape;
  for (std::int64_t p = first; p < first + count; ++p) {
    const std::int64_t y = p / w.kernel.w * w.dilation.h - w.padding.top;
    const std::int64_t x = p % w.kernel.w * w.dilation.w - w.padding.left;
    *points++ = {{2 * p, 1, static_cast<float>(y), input.h},
                 {2 * p + 1, 1, static_cast<float>(x), input.w},
                 p,
                 0};
  }
}

/// The call, without its packed weights.
inline Result<Call> prepare(const ConvSpec& spec, Operands t) noexcept {
  const Result<Routine> planned = routine(spec, t.input.field.shape);
  DCNOPS_TRY(planned.status());
  const DeformConvParams& p = spec.params;
  const std::int64_t points = spec.filter.h * spec.filter.w;
  DCNOPS_TRY(resolve_deform(t, planned->output, p.offset_groups * points));
  if (p.mask_is_logits && t.mask.absent()) {
    return error(StatusCode::invalid_argument, "mask: is absent, but mask_is_logits is set");
  }
  const MaskMode mask_mode = t.mask.absent()    ? MaskMode::none
                             : p.mask_is_logits ? MaskMode::sigmoid
                                                : MaskMode::plain;
  const Pattern pattern{.offsets_per_group = 2 * points,
                        .mask_per_group = points,
                        .mask_mode = mask_mode,
                        .border = spec.variant.border,
                        .stride = p.stride,
                        .points = points,
                        .describe = describe_conv,
                        .context = &spec};
  const GroupShape group{static_cast<int>(spec.filter.c),
                         static_cast<int>(spec.filter.n / p.groups)};
  return Call{*planned, {.pattern = pattern, .group = group, .activation = spec.activation}, t};
}

inline Status run_conv(const ConvSpec& spec, const Result<Call>& prepared,
                       std::span<const std::byte> packed, std::span<std::byte> workspace,
                       const Executor& executor) noexcept {
  DCNOPS_TRY(prepared.status());
  const Result<const float*> floats = open_packed(spec, buffer("packed", packed));
  DCNOPS_TRY(floats.status());
  Call call = *prepared;
  call.job.packed = *floats;
  call.operands.constants = {"packed", packed.data(), packed_bytes(spec)};
  return run(call, workspace, executor);
}

inline Status pack_and_run_conv(const ConvSpec& spec, const Operands& t, const Unpacked& weights,
                                const Executor& executor) noexcept {
  const Result<Call> call = prepare(spec, t);
  DCNOPS_TRY(call.status());
  DCNOPS_TRY(check_unpacked(spec, weights));
  DCNOPS_TRY(check_apart(call->operands.output.buffer, weights.weights));
  DCNOPS_TRY(check_apart(call->operands.output.buffer, weights.bias));
  const Result<Plan> needs = plan(call->routine, executor.tasks());
  DCNOPS_TRY(needs.status());
  const std::size_t packed = packed_bytes(spec);
  return with_memory(packed + needs->workspace_bytes, [&](std::span<std::byte> memory) -> Status {
    DCNOPS_TRY(pack(spec, weights, memory.first(packed)));
    return run_conv(spec, call, memory.first(packed), memory.subspan(packed), executor);
  });
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
