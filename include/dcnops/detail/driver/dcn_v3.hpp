// The driver of DCNv3 and v4.
#pragma once

#include <cstdint>

#include "dcnops/detail/driver/activation.hpp"
#include "dcnops/detail/driver/operator.hpp"
#include "dcnops/detail/driver/window.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline Window window(const DcnV3Params& p) noexcept {
  return {p.kernel, p.stride, p.padding, p.dilation};
}

inline std::int64_t point_count(const DcnV3Params& p) noexcept {
  return p.kernel.h * p.kernel.w - (p.remove_center ? 1 : 0);
}

inline Status check_v3(V3Spec& spec) noexcept {
  const DcnV3Params& p = spec.params;
  DCNOPS_TRY(check_window(window(p)));
  DCNOPS_TRY(check_extent("groups", p.groups, 1));
  DCNOPS_TRY(check_points(window(p), p.groups));
  DCNOPS_TRY(check_finite("offset_scale", p.offset_scale));
  // Beyond this, the scaled grid could overflow, and infinities of both signs would meet.
  if (larger(p.offset_scale, -p.offset_scale) >= static_cast<float>(extent_limit)) {
    return error(StatusCode::too_large, "offset_scale: its magnitude must be below ", extent_limit);
  }
  if (point_count(p) == 0) {
    return error(StatusCode::invalid_argument, "remove_center: leaves no point of a 1x1 kernel");
  }
  const Result<ActivationSpec> activation = fused_activation(p);
  spec.activation = *activation;
  return activation.status();
}

inline Result<Route> route(const V3Spec& spec, const Shape& input) noexcept {
  const DcnV3Params& p = spec.params;
  DCNOPS_TRY(check_made(spec.kernels));
  DCNOPS_TRY(check_shape("input", input));
  DCNOPS_TRY(check_divides("groups", p.groups, "input channels", input.c));
  const Result<Shape> output = slide(window(p), input, input.c);
  DCNOPS_TRY(output.status());
  return sum_route(spec, Reduction::sum, spec.kernels->sum, input, *output, input.c / p.groups,
                   point_count(p));
}

/// Points are in column order, and each has (dx, dy). In v4, the mask follows a group's offsets.
template <bool V4>
void describe_v3(const Job& job, std::int64_t first, int count, Point* points) noexcept {
  const auto& p = *static_cast<const DcnV3Params*>(job.pattern.context);
  const Shape& input = job.source.field.shape;
  const auto shift = [&](std::int64_t index, std::int64_t kernel, std::int64_t dilation,
                         std::int64_t pad) {
    const std::int64_t centre = dilation * (kernel - 1) / 2;
    return static_cast<float>(centre - pad) +
           p.offset_scale * static_cast<float>(index * dilation - centre);
  };
  const std::int64_t centre = p.kernel.w / 2 * p.kernel.h + p.kernel.h / 2;
  for (std::int64_t slot = first; slot < first + count; ++slot) {
    const std::int64_t cell = p.remove_center && slot >= centre ? slot + 1 : slot;
    const float y = shift(cell % p.kernel.h, p.kernel.h, p.dilation.h, p.padding.top);
    const float x = shift(cell / p.kernel.h, p.kernel.w, p.dilation.w, p.padding.left);
    *points++ = {{2 * slot + 1, p.offset_scale, y, input.h},
                 {2 * slot, p.offset_scale, x, input.w},
                 (V4 ? 2 * job.pattern.points : 0) + slot,
                 0};
  }
}

template <bool V4>
Call v3_call(const V3Spec& spec, const Route& planned, const Operands& t) noexcept {
  const DcnV3Params& p = spec.params;
  const std::int64_t points = point_count(p);
  const MaskMode mask_mode = t.mask.absent() ? MaskMode::none
                             : p.softmax     ? MaskMode::softmax
                                             : MaskMode::plain;
  const Pattern pattern{.offsets_per_group = (V4 ? 3 : 2) * points,
                        .mask_per_group = (V4 ? 3 : 1) * points,
                        .mask_mode = mask_mode,
                        .border = spec.options.border,
                        .stride = p.stride,
                        .points = points,
                        .describe = describe_v3<V4>,
                        .context = &p};
  return {planned, {.pattern = pattern, .activation = spec.activation}, t};
}

inline Result<Call> prepare(const V3Spec& spec, const AnyDeformTensors& tensors) noexcept {
  Operands t = operands(tensors);
  const Result<Route> planned = route(for_input(spec, t), t.input.field.shape);
  DCNOPS_TRY(planned.status());
  DCNOPS_TRY(resolve_deform(t, *planned, spec.params.groups * point_count(spec.params)));
  if (spec.params.softmax && t.mask.absent()) {
    return error(StatusCode::invalid_argument, "mask: is absent, but softmax is set");
  }
  return v3_call<false>(spec, *planned, t);
}

inline Result<Call> prepare(const V3Spec& spec, const AnyDcnV4Tensors& tensors) noexcept {
  Operands t{operand("input", tensors.input),
             operand("offset_mask", tensors.offset_mask),
             {},
             operand("output", tensors.output)};
  const Result<Route> planned = route(for_input(spec, t), t.input.field.shape);
  DCNOPS_TRY(planned.status());
  const Shape& output = planned->output;
  const std::int64_t used = 3 * spec.params.groups * point_count(spec.params);
  const std::int64_t row = t.offsets.field.shape.c;
  DCNOPS_TRY(check_extent("offset_mask channels", row, used));
  DCNOPS_TRY(resolve_input(t, *planned));
  DCNOPS_TRY(resolve(t.offsets, {output.n, row, output.h, output.w}));
  DCNOPS_TRY(resolve(t.output, output));
  t.offsets.field.shape.c = used;  // so that fillers are never read
  t.mask = t.offsets;
  return v3_call<true>(spec, *planned, t);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
