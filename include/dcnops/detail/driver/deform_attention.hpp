// The driver of deformable attention. Queries are one row of output pixels, and heads are groups.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/driver/operator.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline Status check_attention(const AttentionSpec& spec) noexcept {
  if (spec.options.input.layout != Layout::nhwc) {
    return error(StatusCode::invalid_argument,
                 "value: must be NHWC, with each token's channels adjacent");
  }
  if (const auto& scale = spec.params.box_scale) DCNOPS_TRY(check_finite("box_scale", *scale));
  return check_extent("heads", spec.params.heads, 1);
}

inline Result<Route> route(const AttentionSpec& spec, const SequenceShape& value,
                           std::int64_t queries) noexcept {
  DCNOPS_TRY(check_made(spec.kernels));
  DCNOPS_TRY(check_shape("value", value, {0, 1, 1}));
  DCNOPS_TRY(check_divides("heads", spec.params.heads, "value channels", value.c));
  DCNOPS_TRY(check_extent("queries", queries, 0, count_limit));
  const SequenceShape output{value.n, queries, value.c};
  DCNOPS_TRY(check_shape("output", output, {}));
  // A plan does not know the levels. One point understates the samples, and so favours no copy.
  return sum_route(spec, Reduction::sum, spec.kernels->sum, as_row(value), as_row(output),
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
    DCNOPS_TRY(check_extent("a level's longer side", larger(level.h, level.w), 1));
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
  const Pattern& pattern = job.pattern;
  const auto* const levels = static_cast<const Level*>(pattern.context);
  const std::int64_t width = pattern.origin == Origin::box ? 4 : 2;
  const std::int64_t step = pattern.references.shape.c > width ? width : 0;
  const Level* level = levels;
  std::int64_t end = level->points;
  for (std::int64_t p = first; p < first + count; ++p) {
    while (p >= end) end += (++level)->points;
    const auto axis = [&](std::int64_t channel, std::int64_t size) -> PointAxis {
      auto scale = static_cast<float>(size);
      if (pattern.origin == Origin::point) scale = 1;
      if (pattern.origin == Origin::box)
        scale *= pattern.box_scale / static_cast<float>(level->points);
      return {channel, scale, -0.5F, size};
    };
    *points++ = {axis(2 * p + 1, level->h), axis(2 * p, level->w), p, level->start,
                 (level - levels) * step};
  }
}

/// There is one reference for all levels, or one for each.
inline Result<Origin> resolve_references(const AttentionSpec& spec, Operand& references,
                                         const Shape& output, std::size_t levels) noexcept {
  const bool boxes = spec.params.box_scale.has_value();
  if (references.absent()) {
    if (!boxes) return Origin::window;
    return error(StatusCode::invalid_argument, "references: are absent, but box_scale is set");
  }
  const std::int64_t width = boxes ? 4 : 2;
  const std::int64_t channels =
      references.field.shape.c == width ? width : width * static_cast<std::int64_t>(levels);
  DCNOPS_TRY(check_extent("references channels", channels, 2));
  DCNOPS_TRY(resolve(references, {output.n, channels, 1, output.w}));
  return boxes ? Origin::box : Origin::point;
}

inline Result<Call> prepare(const AttentionSpec& spec,
                            const AnyAttentionTensors& tensors) noexcept {
  const std::span<const Level> levels = tensors.levels;
  Operands t{operand("value", tensors.value, true),
             operand("locations", tensors.locations, true),
             operand("weights", tensors.weights, true),
             operand("output", tensors.output, true),
             operand("references", tensors.references, true),
             buffer("levels", levels)};
  const Result<Route> planned =
      route(spec, as_sequence(t.input.field.shape), t.offsets.field.shape.w);
  DCNOPS_TRY(planned.status());
  DCNOPS_TRY(resolve_input(t, *planned));
  if (t.input.field.shape.n == 0) t.input.field.strides = {};  // an empty view's are unchecked
  const Result<std::int64_t> points = count_points(levels, t.input);
  DCNOPS_TRY(points.status());
  const Shape& output = planned->output;
  const std::int64_t weights = spec.params.heads * *points;
  DCNOPS_TRY(check_extent("locations channels", 2 * weights, 2));
  DCNOPS_TRY(resolve(t.offsets, {output.n, 2 * weights, 1, output.w}));
  DCNOPS_TRY(resolve(t.mask, {output.n, weights, 1, output.w}));
  DCNOPS_TRY(resolve(t.output, output));
  const Result<Origin> origin = resolve_references(spec, t.references, output, levels.size());
  DCNOPS_TRY(origin.status());
  t.input.field.strides.h = 0;  // each level has rows of its own width
  const Pattern pattern{.offsets_per_group = 2 * *points,
                        .mask_per_group = *points,
                        .mask_mode = spec.params.softmax ? MaskMode::softmax : MaskMode::plain,
                        .origin = *origin,
                        .box_scale = spec.params.box_scale ? *spec.params.box_scale : 0,
                        .border = spec.options.border,
                        .stride = {0, 0},
                        .points = *points,
                        .describe = describe_attention,
                        .context = levels.data()};
  return Call{*planned, {.pattern = pattern}, t};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
