// The driver of bilinear sampling: one point per output pixel, for all channels.
#pragma once

#include <cstdint>

#include "dcnops/detail/driver/operator.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline Status check_sample(const SampleSpec& spec) noexcept {
  const Coordinates unit = spec.params.coordinates;
  if (unit >= Coordinates::pixel && unit <= Coordinates::normalized_align_corners) return {};
  return error(StatusCode::invalid_argument, "coordinates: ", static_cast<int>(unit),
               " is not one of Coordinates' values");
}

inline Result<Routine> routine(const SampleSpec& spec, const Shape& input, Size2 grid) noexcept {
  DCNOPS_TRY(check_made(spec.kernels));
  DCNOPS_TRY(check_shape("input", input));
  DCNOPS_TRY(check_shape("grid", Shape{input.n, 2, grid.h, grid.w}, Shape{}));
  const Shape output{input.n, input.c, grid.h, grid.w};
  DCNOPS_TRY(check_shape("output", output, Shape{}));
  return sum_routine(spec.kernels->sum, planned_input(spec.variant, input), output, input.c, 1);
}

inline void describe_sample(const Job& job, std::int64_t, int, Point* point) noexcept {
  const Coordinates unit = static_cast<const SampleParams*>(job.pattern.context)->coordinates;
  const auto axis = [unit](std::int64_t channel, std::int64_t size) -> PointAxis {
    if (unit == Coordinates::pixel) return {channel, 1, 0, size};
    const std::int64_t span = unit == Coordinates::normalized ? size : size - 1;
    return {channel, static_cast<float>(span) / 2, static_cast<float>(size - 1) / 2, size};
  };
  const Shape& input = job.source.field.shape;
  *point = {axis(1, input.h), axis(0, input.w), 0, 0};
}

template <class T, Layout L, class OffsetT>
DCNOPS_INLINE Operands operands(const SampleTensors<T, L, OffsetT>& t) noexcept {
  return {operand("input", t.input), operand("grid", t.grid), {}, operand("output", t.output), {}};
}

inline Result<Call> prepare(const SampleSpec& spec, Operands t) noexcept {
  const Shape grid = t.offsets.field.shape;
  const Result<Routine> planned = routine(spec, t.input.field.shape, {grid.h, grid.w});
  DCNOPS_TRY(planned.status());
  DCNOPS_TRY(resolve(t.input, t.input.field.shape));
  DCNOPS_TRY(resolve(t.offsets, {planned->output.n, 2, grid.h, grid.w}));
  DCNOPS_TRY(resolve(t.output, planned->output));
  const Pattern pattern{.mask_mode = MaskMode::none,
                        .border = spec.variant.border,
                        .stride = {0, 0},
                        .points = 1,
                        .describe = describe_sample,
                        .context = &spec.params};
  return Call{*planned, {.pattern = pattern}, t};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
