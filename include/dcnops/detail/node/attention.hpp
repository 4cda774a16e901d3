// DeformableAttention and DeformableAttentionFromOffsets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "dcnops/detail/node/fallback.hpp"
#include "dcnops/reference/deform_attention.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

enum class Places { locations, offsets };

template <Places Given>
class Attention final : public Node {
 public:
  Attention(Attributes& attributes, const Operators& operators)
      : make_(operators.attention),
        border_(attributes.border()),
        softmax_(attributes.flag("softmax")),
        points_(attributes.ints({"points"}, 0)) {
    if (Given == Places::offsets) box_scale_ = attributes.real("box_scale").value_or(box_scale_);
    attributes.check(make_({.box_scale = box_scale_}, {{.layout = Layout::nhwc}}).status());
  }

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    const Dimensions value = of_rank_4(shapes(0));
    Dimensions locations = shapes(3);
    locations.resize(3);
    const Dimension heads = value[2].or_else(locations[2]);
    return {value[0].or_else(locations[0]), locations[1],
            heads.is_usable() && value[3].is_usable() ? Dimension{heads.size * value[3].size}
                                                      : Dimension{}};
  }

  Status bind(const Inputs& inputs, int tasks, Bound& bound) const override {
    DCNOPS_TRY(inputs[0].check_rank(4, "[N, T, M, D]"));
    DCNOPS_TRY(inputs[1].check_rank(2, "[L, 2]"));
    const Ints& v = inputs[0].extents;
    const std::int64_t levels = inputs[1].extents[0];
    DCNOPS_TRY(check_extent("levels", levels, 0));
    DCNOPS_TRY(inputs[1].expect({levels, 2}));
    DCNOPS_TRY(inputs[2].expect({levels}));
    Ints points;
    DCNOPS_TRY(count_points(inputs[3], levels, points));
    DCNOPS_TRY(check_samples(inputs, points));
    const std::int64_t queries = inputs[3].extents[1];

    DeformAttentionParams params{.heads = v[2], .softmax = softmax_};
    if (Given == Places::offsets) {
      DCNOPS_TRY(check_references(inputs[5], v[0], queries, levels));
      if (inputs[5].extents[3] == 4) params.box_scale = box_scale_;
    }
    bound.output = {v[0], queries, v[2] * v[3]};
    bound.run = do_nothing;
    if (is_empty(bound.output)) return {};

    const auto op = make_(params, {{inputs[0].type(), Layout::nhwc}, border_});
    const Result<SequencePlan> plan =
        op ? op->plan({v[0], v[1], v[2] * v[3]}, queries, tasks) : op.status();
    const bool planned = plan.ok();
    if (!planned && plan.status().code() != StatusCode::too_large) return plan.status();
    bound.workspace_bytes = plan->workspace_bytes;
    bound.run = [op = *op, planned, points, params, border = border_](const Run& run) {
      const std::vector<Level> maps = levels_of(run.inputs, points);
      const AnyAttentionTensors t = tensors(run, maps);
      if (planned && t.weights.shape.c != 0) {
        const Status status = op.run(t, run.workspace, run.executor);
        if (status.code() != StatusCode::too_large) return status;
      }
      return fallback(t, params, border);
    };
    return {};
  }

 private:
  /// Of each level: from the locations' shape, or from the attribute when their levels are joined.
  Status count_points(const Tensor& locations, std::int64_t levels, Ints& points) const {
    const char* const form =
        "[N, Q, M, L, P, 2], or [N, Q, M, sum(points), 2] with attribute points";
    const bool joined = locations.extents.size() == 5 && !points_.empty();
    DCNOPS_TRY(locations.check_rank(joined ? 5 : 6, form));
    points = joined ? points_ : Ints(static_cast<std::size_t>(levels), locations.extents[4]);
    if (std::ssize(points) != levels) {
      return refusal("attribute points: must hold a number for each of ", levels,
                     " levels, but is ", points_);
    }
    if (points_.empty() || points_ == points) return {};
    return refusal("attribute points: is ", points_, ", but ", locations.name, " has ", points);
  }

  static Status check_samples(const Inputs& inputs, const Ints& points) {
    const Tensor& locations = inputs[3];
    std::int64_t total = 0;
    for (const std::int64_t each : points) total = smaller(total + each, element_limit);
    const auto shape = [&](bool joined) {
      Ints extents{inputs[0].extents[0], locations.extents[1], inputs[0].extents[2],
                   joined ? total : std::ssize(points)};
      if (!joined) extents.push_back(locations.extents[4]);
      return extents;
    };
    const bool joined = locations.extents.size() == 5;
    Ints pairs = shape(joined);
    pairs.push_back(2);
    DCNOPS_TRY(locations.expect(pairs));
    return inputs[4].expect(shape(joined || inputs[4].extents.size() == 4));
  }

  static Status check_references(const Tensor& references, std::int64_t batch, std::int64_t queries,
                                 std::int64_t levels) {
    DCNOPS_TRY(references.check_rank(4, "[N or 1, Q, L or 1, 2 or 4]"));
    const Ints& e = references.extents;
    return references.expect(
        {e[0] == 1 ? 1 : batch, queries, e[2] == 1 ? 1 : levels, e[3] == 4 ? 4 : 2});
  }

  /// The levels' sizes are values, which only a run has.
  static std::vector<Level> levels_of(const Inputs& in, const Ints& points) {
    std::vector<Level> levels;
    for (std::size_t i = 0; i < points.size(); ++i) {
      levels.push_back(
          {in[1].integer(2 * i), in[1].integer(2 * i + 1), in[2].integer(i), points[i]});
    }
    return levels;
  }

  static AnyAttentionTensors tensors(const Run& run, std::span<const Level> levels) {
    const Inputs& in = run.inputs;
    AnyAttentionTensors t{in[0].sequence(), levels, in[3].sequence(), in[4].sequence(),
                          run.output.sequence<std::byte>()};
    if (Given == Places::offsets) {
      t.references = in[5].sequence();
      Shape& shape = t.references.shape;
      if (shape.n != t.value.shape.n)
        t.references.strides = {0, 1, 1, shape.c};  // one serves all images
      shape.n = t.value.shape.n;
    }
    return t;
  }

  static Status fallback(const AnyAttentionTensors& any, const DeformAttentionParams& params,
                         Border border) {
    const std::int64_t tokens = any.value.shape.w;
    for (const Level& level : any.levels) {
      if (smaller(level.h, level.w) < 1 || level.start < 0 ||
          capped_product(level.h, level.w) > tokens - level.start)
        return refusal("levels: each must lie within the value's ", tokens, " tokens");
    }
    FloatViews floats;
    const AttentionTensors<float> t{
        floats.sequence(any.value),          any.levels,
        floats.sequence(any.locations),      floats.sequence(any.weights),
        {{}, as_sequence(any.output.shape)}, floats.sequence(any.references)};
    return store(reference::deform_attention(t, params, border), any.output);
  }

  decltype(Operators::attention) make_;
  Border border_;
  bool softmax_;
  Ints points_;
  float box_scale_ = 0.5F;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
