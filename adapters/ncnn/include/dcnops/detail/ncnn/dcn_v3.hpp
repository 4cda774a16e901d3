// DCNv3 and DCNv4, on channels-last blobs.
#pragma once

#include "dcnops/any.hpp"
#include "dcnops/detail/ncnn/layer.hpp"
#include "dcnops/detail/ncnn/params.hpp"
#include "dcnops/detail/ncnn/views.hpp"

namespace dcnops::detail::in_ncnn {

template <int Version>
class AggregationLayer final : public Layer {
  static constexpr Layout layout = Layout::nhwc;

  Status configure(const ncnn::ParamDict& pd) override {
    Params in(pd);
    DcnV3Params params{.kernel = in.size(1, 3)};
    in.window_and_activation(params);
    params.softmax = in.flag(18);
    params.offset_scale = in.number(19, 1);
    params.remove_center = in.flag(20);
    const Border border = in.border();
    DCNOPS_TRY(in.status());
    const auto op = make_any_dcn_v3<float>(params, {{.layout = layout}, border});
    op_ = *op;
    return op.status();
  }

  Status run(std::span<const ncnn::Mat> inputs, ncnn::Mat& output,
             const ncnn::Option& opt) const override {
    DCNOPS_TRY(Version == 3 ? check_inputs(inputs, 3, 3, "the image, the offset and the mask", 3)
                            : check_inputs(inputs, 2, 2, "the image and the offset_mask", 3));
    const auto in = [&](std::size_t index) { return any_view(view<layout>(inputs[index])); };
    const Executor threads = executor(opt);
    const auto plan = op_.plan(in(0).shape, threads.tasks());
    DCNOPS_TRY(plan.status());
    DCNOPS_TRY(create_output<layout>(output, plan->output, opt));
    const auto out = any_view(view<layout, float>(output));
    Memory workspace;
    DCNOPS_TRY(workspace.allocate("workspace", plan->workspace_bytes, opt.workspace_allocator));
    if constexpr (Version == 3) {
      return op_.run(AnyDeformTensors{in(0), in(1), in(2), out}, workspace.bytes(), threads);
    } else {
      return op_.run(AnyDcnV4Tensors{in(0), in(1), out}, workspace.bytes(), threads);
    }
  }

  AnyDcnV3 op_;
};

using DcnV3Layer = AggregationLayer<3>;
using DcnV4Layer = AggregationLayer<4>;

}  // namespace dcnops::detail::in_ncnn
