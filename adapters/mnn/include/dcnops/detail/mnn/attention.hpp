// DeformableAttention.
#pragma once

#include "dcnops/deform_attention.hpp"
#include "dcnops/detail/mnn/node.hpp"

namespace dcnops::detail::in_mnn {

/// The levels with their points alone. Their sizes are values, which only a run has.
inline Status count_points(const Tensors& inputs, Ints points, std::vector<Level>& levels) {
  const MNN::Tensor& locations = *inputs[3];
  const int count = inputs[1]->length(0);
  if (inputs[1]->length(1) != 2 || inputs[2]->length(0) != count) {
    return error(StatusCode::shape_mismatch,
                 "spatial_shapes and level_start_index: must be [L, 2] and [L]");
  }
  if (locations.dimensions() == 6) {
    const Ints implied(static_cast<std::size_t>(locations.length(3)), locations.length(4));
    if (!points.empty() && points != implied) {
      return error(StatusCode::shape_mismatch, "attribute points: contradicts sampling_locations");
    }
    points = implied;
  }
  if (std::ssize(points) != count) {
    return error(StatusCode::shape_mismatch, "sampling_locations or attribute points: must give ",
                 count, " levels their points, but gives ", points.size());
  }
  for (const std::int64_t each : points) levels.push_back({.points = each});
  return {};
}

inline Status prepare_attention(Node& node, Prepared& prepared) {
  constexpr Input expected[] = {{"value", 4, 4},
                                {"spatial_shapes", 2, 2, true},
                                {"level_start_index", 1, 1, true},
                                {"sampling_locations", 5, 6},
                                {"attention_weights", 4, 5}};
  DCNOPS_TRY(check_inputs(node.inputs, expected));
  const MNN::Tensor& value = *node.inputs[0];
  const MNN::Tensor& locations = *node.inputs[3];

  Attributes& in = node.attributes;
  const DeformAttentionParams params{.heads = value.length(2), .softmax = in.flag("softmax")};
  const Border border = in.border();
  const Ints points = in.integers("points");
  DCNOPS_TRY(in.finish());
  std::vector<Level> levels;
  DCNOPS_TRY(count_points(node.inputs, points, levels));
  // The core sees these tensors flattened, so it cannot tell.
  if (locations.length(2) != params.heads || node.inputs[4]->length(2) != params.heads ||
      locations.length(locations.dimensions() - 1) != 2) {
    return error(StatusCode::shape_mismatch, "sampling_locations and attention_weights: must be ",
                 "[N, Q, ", params.heads, ", ..., 2] and [N, Q, ", params.heads, ", ...]");
  }

  const auto made =
      with_border(border, [&]<Border B>() { return make_deform_attention<float, B>(params); });
  DCNOPS_TRY(made.status());
  const auto plan = made->plan(sequence_shape(value), locations.length(1), node.tasks);
  prepared.output = extents({plan->output.n, plan->output.length, plan->output.c});
  prepared.workspace_bytes = plan->workspace_bytes;
  prepared.run = [op = *made, levels](const Call& call) mutable {
    const auto sizes = elements<const std::int32_t>(*call.inputs[1]);
    const auto starts = elements<const std::int32_t>(*call.inputs[2]);
    for (std::size_t i = 0; i < levels.size(); ++i) {
      levels[i] = {sizes[2 * i], sizes[2 * i + 1], starts[i], levels[i].points};
    }
    const AttentionTensors<float> t{sequence_view(*call.inputs[0]), levels,
                                    sequence_view(*call.inputs[3]), sequence_view(*call.inputs[4]),
                                    sequence_view<float>(call.output)};
    return op.run(t, call.workspace, call.executor);
  };
  return plan.status();
}

}  // namespace dcnops::detail::in_mnn
