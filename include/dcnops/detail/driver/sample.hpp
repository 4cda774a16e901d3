// The driver of bilinear sampling: one point per output pixel, for all channels.
#pragma once

#include <cstdint>

#include "dcnops/detail/driver/few_planes.hpp"
#include "dcnops/detail/driver/operator.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline Status check_sample(const SampleSpec& spec) noexcept {
  return check_enum("coordinates", spec.params.coordinates, Coordinates::normalized_align_corners,
                    "Coordinates' values");
}

inline Result<Route> route(const SampleSpec& spec, const Shape& input, Size2 grid) noexcept {
  DCNOPS_TRY(check_made(spec.kernels));
  DCNOPS_TRY(check_shape("input", input));
  DCNOPS_TRY(check_shape("grid", Shape{input.n, 2, grid.h, grid.w}, Shape{}, count_limit));
  const Shape output{input.n, input.c, grid.h, grid.w};
  DCNOPS_TRY(check_shape("output", output, Shape{}, count_limit));
  return sum_route(spec, Reduction::sum, spec.kernels->sum, input, output, input.c, 1, Reach::map);
}

inline void describe_sample(const Job& job, std::int64_t, int, Point* point) noexcept {
  const Coordinates unit = static_cast<const SampleSpec*>(job.pattern.context)->params.coordinates;
  const auto axis = [unit](std::int64_t channel, std::int64_t size) -> PointAxis {
    if (unit == Coordinates::pixel) return {channel, 1, 0, size};
    const std::int64_t span = unit == Coordinates::normalized ? size : size - 1;
    return {channel, static_cast<float>(span) / 2, static_cast<float>(size - 1) / 2, size};
  };
  const Shape& input = job.source.field.shape;
  *point = {axis(1, input.h), axis(0, input.w), 0, 0};
}

inline Result<Call> prepare(const SampleSpec& spec, const AnySampleTensors& tensors) noexcept {
  Operands t{operand("input", tensors.input),
             operand("grid", tensors.grid),
             {},
             operand("output", tensors.output)};
  const Shape grid = t.offsets.field.shape;
  const Result<Route> planned = route(for_input(spec, t), t.input.field.shape, {grid.h, grid.w});
  DCNOPS_TRY(planned.status());
  DCNOPS_TRY(resolve_input(t, *planned));
  DCNOPS_TRY(resolve(t.offsets, {planned->output.n, 2, grid.h, grid.w}));
  DCNOPS_TRY(resolve(t.output, planned->output));
  const Pattern pattern{.mask_mode = MaskMode::none,
                        .border = spec.options.border,
                        .stride = {0, 0},
                        .points = 1,
                        .describe = describe_sample,
                        .context = &spec};
  Call call{*planned, {.pattern = pattern}, t};
  if (planned->output.size() != 0 && has_few_planes(t, spec.tuning)) {  // only strides can tell
    call.route.reduction = Reduction::few_planes;
    call.route.staging = {};
    call.execute = run_few_planes;
  }
  return call;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
