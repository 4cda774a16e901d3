// The driver of deformable attention. Queries are one row of output pixels, and heads are groups.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/driver/operator.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline Status check_attention(const AttentionSpec& spec) noexcept {
  return check_extent("heads", spec.params.heads, 1);
}

inline Result<Routine> routine(const AttentionSpec& spec, const SequenceShape& value,
                               std::int64_t queries) noexcept {
  DCNOPS_TRY(check_made(spec.kernels));
  DCNOPS_TRY(check_shape("value", value, {0, 1, 1}));
  DCNOPS_TRY(check_divides("heads", spec.params.heads, "value channels", value.c));
  DCNOPS_TRY(check_extent("queries", queries, 0));
  const SequenceShape output{value.n, queries, value.c};
  DCNOPS_TRY(check_shape("output", output, {}));
  // A plan does not know the levels. One point understates the samples, and so favours no copy.
  return sum_routine(spec.kernels->sum, planned_input(spec.variant, as_row(value)), as_row(output),
                     value.c / spec.params.heads, 1, Reach::levels);
}

inline Result<SequencePlan> sequence_plan(const Result<Plan>& plan) noexcept {
  DCNOPS_TRY(plan.status());
  return SequencePlan{as_sequence(plan->output), plan->workspace_bytes};
}

/// Checks the levels against the value, and counts their points.
inline Result<std::int64_t> count_points(std::span<const Level> levels,
                                         const Operand& value) noexcept {
  if (levels.empty() || levels.data() == nullptr) {
    return error(StatusCode::invalid_argument, "levels: must hold at least one level");
  }
  const std::int64_t tokens = value.field.shape.w;
  std::int64_t points = 0;
  std::int64_t covered = 0;
  for (std::size_t i = 0; i < levels.size(); ++i) {
    const Level& level = levels[i];
    if (level.h < 1 || level.w < 1 || level.points < 0) {
      return error(StatusCode::invalid_argument, "levels[", i,
                   "]: must be at least 1x1 with 0 or more points, but is ",
                   Size2{level.h, level.w}, " with ", level.points);
    }
    if (level.start < 0 || capped_product(level.h, level.w) > tokens - level.start) {
      return error(StatusCode::shape_mismatch, "levels[", i, "]: must lie within the value's ",
                   tokens, " tokens, but is ", Size2{level.h, level.w}, " from token ",
                   level.start);
    }
    if (level.h > 1) DCNOPS_TRY(check_step(value, capped_product(level.w, value.field.strides.w)));
    points += smaller(level.points, extent_limit);
    DCNOPS_TRY(check_extent("points of all levels", points, 0));
    covered = larger(covered, level.start + level.h * level.w);
  }
  if (covered == tokens) return points;
  return error(StatusCode::shape_mismatch, "levels: must reach the end of the value's ", tokens,
               " tokens, but end at ", covered);
}

/// Points are in level order, and each has (x, y), with 0 and 1 the level's outer edges.
inline void describe_attention(const Job& job, std::int64_t first, int count,
                               Point* points) noexcept {
  const auto* level = static_cast<const Level*>(job.pattern.context);
  std::int64_t end = level->points;
  for (std::int64_t p = first; p < first + count; ++p) {
    while (p >= end) end += (++level)->points;
    *points++ = {{2 * p + 1, static_cast<float>(level->h), -0.5F, level->h},
                 {2 * p, static_cast<float>(level->w), -0.5F, level->w},
                 p,
                 level->start};
  }
}

template <class T, class OffsetT>
DCNOPS_INLINE Operands operands(const AttentionTensors<T, OffsetT>& t) noexcept {
  return {operand("value", t.value), operand("locations", t.locations),
          operand("weights", t.weights), operand("output", t.output), buffer("levels", t.levels)};
}

inline Result<Call> prepare(const AttentionSpec& spec, Operands t,
                            std::span<const Level> levels) noexcept {
  const Result<Routine> planned =
      routine(spec, as_sequence(t.input.field.shape), t.offsets.field.shape.w);
  DCNOPS_TRY(planned.status());
  DCNOPS_TRY(resolve(t.input, t.input.field.shape));
  if (t.input.field.shape.n == 0) t.input.field.strides = {};  // an empty view's are unchecked
  const Result<std::int64_t> points = count_points(levels, t.input);
  DCNOPS_TRY(points.status());
  const Shape& output = planned->output;
  const std::int64_t weights = spec.params.heads * *points;
  DCNOPS_TRY(check_extent("locations channels", 2 * weights, 2));
  DCNOPS_TRY(resolve(t.offsets, {output.n, 2 * weights, 1, output.w}));
  DCNOPS_TRY(resolve(t.mask, {output.n, weights, 1, output.w}));
  DCNOPS_TRY(resolve(t.output, output));
  t.input.field.strides.h = 0;  // each level has rows of its own width
  const Pattern pattern{.offsets_per_group = 2 * *points,
                        .mask_per_group = *points,
                        .mask_mode = spec.params.softmax ? MaskMode::softmax : MaskMode::plain,
                        .border = spec.variant.border,
                        .stride = {0, 0},
                        .points = *points,
                        .describe = describe_attention,
                        .context = levels.data()};
  return Call{*planned, {.pattern = pattern}, t};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
