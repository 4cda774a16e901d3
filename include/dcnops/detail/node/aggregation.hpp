// DCNv3 and DCNv4, which sum their samples and have no weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "dcnops/detail/node/node.hpp"
#include "dcnops/detail/node/window.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

template <int Version>
class Aggregation final : public Node {
 public:
  Aggregation(Attributes& attributes, const Operators& operators)
      : make_(operators.dcn_v3),
        window_(attributes),
        border_(attributes.border()),
        layout_(attributes.layout(Layout::nhwc)),
        channels_(attributes.number({"channels"})),
        group_channels_(attributes.number({"group_channels"})) {
    if (!window_.kernel) attributes.fail("attributes kernel_h and kernel_w: are required");
    params_.kernel = window_.kernel.value_or(Size2{});
    params_.groups = attributes.number({"group", "groups"}).value_or(1);
    params_.offset_scale = attributes.real("offset_scale").value_or(1);
    params_.remove_center = attributes.flag("remove_center");
    params_.softmax = attributes.flag("softmax");
    attributes.activation(params_);
    attributes.check(
        make_(params_, {}).status());  // has the core check them now, as the model loads
  }

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    Dimensions input = from_layout(layout_, of_rank_4(shapes(0)));
    if (group_channels_) input[1] = input[1].or_else({params_.groups * *group_channels_});
    const Dimensions offset = from_layout(layout_, of_rank_4(shapes(1)));
    return to_layout(layout_, window_.output_shape(input, offset, params_.kernel));
  }

  Status bind(const Inputs& inputs, int tasks, Bound& bound) const override {
    DCNOPS_TRY(inputs[0].check_rank(4));
    const Shape x = inputs[0].shape(layout_);
    DCNOPS_TRY(check_channels(x.c));
    DcnV3Params params = params_;
    window_.apply(params, params.kernel, {x.h, x.w});
    const auto op = make_(params, {{inputs[0].type(), layout_}, border_});
    DCNOPS_TRY(op.status());
    const Result<Plan> plan = op->plan(x, tasks);
    DCNOPS_TRY(take_plan(plan, layout_, Version == 4 ? 2 : 3, bound));

    bound.run = [op = *op, layout = layout_](const Run& run) {
      const auto in = [&](std::size_t index) { return run.inputs[index].view(layout); };
      const AnyOutput out = run.output.view<std::byte>(layout);
      if (Version == 4)
        return op.run(AnyDcnV4Tensors{in(0), in(1), out}, run.workspace, run.executor);
      return op.run(AnyDeformTensors{in(0), in(1), in(2), out}, run.workspace, run.executor);
    };
    const std::int64_t points =
        params.groups * (params.kernel.h * params.kernel.w - (params.remove_center ? 1 : 0));
    if (Version == 4) {
      DCNOPS_TRY(inputs[1].check_rank(4));
      const std::int64_t padded_row = larger(inputs[1].shape(layout_).c, 3 * points);
      return inputs[1].expect_per_pixel(plan->output, padded_row, layout_);
    }
    DCNOPS_TRY(inputs[1].expect_per_pixel(plan->output, 2 * points, layout_));
    return inputs[2].expect_per_pixel(plan->output, points, layout_);
  }

 private:
  Status check_channels(std::int64_t actual) const {
    if (channels_ && actual != *channels_) {
      return refusal("X: must have the ", *channels_, " channels of attribute channels, but has ",
                     actual);
    }
    if (!group_channels_ || actual == params_.groups * *group_channels_) return {};
    return refusal("X: must have group * group_channels = ", params_.groups * *group_channels_,
                   " channels, but has ", actual);
  }

  decltype(Operators::dcn_v3) make_;
  Window window_;
  Border border_;
  Layout layout_;
  std::optional<std::int64_t> channels_, group_channels_;
  DcnV3Params params_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
