// DCNv3 and DCNv4, which sum their samples and have no weights.
#include <algorithm>

#include "dcnops/dcn_v3.hpp"
#include "node.hpp"
#include "window.hpp"

namespace dcnops::ort {
namespace {

enum class Version { v3, v4 };

class Aggregation final : public Node {
 public:
  Aggregation(Attributes& attributes, Version version)
      : version_(version),
        window_(attributes),
        border_(attributes.border()),
        layout_(attributes.layout(Layout::nhwc)),
        channels_(attributes.number({"channels"})),
        group_channels_(attributes.number({"group_channels"})) {
    if (!window_.kernel) fail("attributes kernel_h and kernel_w: are required");
    params_.kernel = *window_.kernel;
    params_.groups = attributes.number({"group", "groups"}).value_or(1);
    params_.offset_scale = attributes.real("offset_scale").value_or(1);
    params_.remove_center = attributes.flag("remove_center");
    params_.softmax = attributes.flag("softmax");
    attributes.activation(params_);
    check(make_dcn_v3<float>(params_));  // has the core check them now, as the model loads
  }

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    Dimensions input = from_layout(layout_, shapes.input(0, 4));
    if (group_channels_) input[1] = input[1].or_else({params_.groups * *group_channels_});
    const Dimensions offset = from_layout(layout_, shapes.input(1, 4));
    return to_layout(layout_, window_.output_shape(input, offset, params_.kernel));
  }

  void run(Call& call) const override {
    const Tensor x = call.input(0, "X");
    x.with_type(layout_, [&]<class T, Layout L>() { run_as(call, x.view<const T, L>()); });
  }

 private:
  void check_channels(std::int64_t actual) const {
    if (channels_ && actual != *channels_) {
      fail("X: must have the ", *channels_, " channels of attribute channels, but has ", actual);
    }
    if (group_channels_ && actual != params_.groups * *group_channels_) {
      fail("X: must have group * group_channels = ", params_.groups * *group_channels_,
           " channels, but has ", actual);
    }
  }

  template <class T, Layout L>
  void run_as(Call& call, const View<const T, L>& x) const {
    check_channels(x.shape.c);
    DcnV3Params params = params_;
    window_.apply(params, params.kernel, {x.shape.h, x.shape.w});
    const auto op =
        check(with_border(border_, [&]<Border B>() { return make_dcn_v3<T, L, B>(params); }));
    const Plan plan = check(op.plan(x.shape, call.executor().tasks()));
    const auto run_on = [&](auto tensors) {
      tensors.output = call.output(extents_of(plan.output, L)).template view<T, L>();
      check(op.run(tensors, call.scratch(plan.workspace_bytes), call.executor()));
    };

    const std::int64_t points =
        params.groups * (params.kernel.h * params.kernel.w - (params.remove_center ? 1 : 0));
    if (version_ == Version::v3) {
      run_on(DeformTensors<T, L>{x,
                                 call.input(1, "offset").per_pixel<T, L>(plan.output, 2 * points),
                                 call.input(2, "mask").per_pixel<T, L>(plan.output, points)});
    } else {
      const Tensor packed = call.input(1, "offset_mask");
      const std::int64_t padded_row = std::max(packed.shape(L).c, 3 * points);
      run_on(DcnV4Tensors<T, L>{x, packed.per_pixel<T, L>(plan.output, padded_row)});
    }
  }

  Version version_;
  Window window_;
  Border border_;
  Layout layout_;
  std::optional<std::int64_t> channels_, group_channels_;
  DcnV3Params params_;
};

}  // namespace

std::unique_ptr<Node> make_v3_node(Attributes& attributes) {
  return std::make_unique<Aggregation>(attributes, Version::v3);
}

std::unique_ptr<Node> make_v4_node(Attributes& attributes) {
  return std::make_unique<Aggregation>(attributes, Version::v4);
}

}  // namespace dcnops::ort
