// DCNv3 and DCNv4, on channels-last blobs. Packing would interleave their rows, so they take none.
#pragma once

#include "dcnops/any.hpp"
#include "dcnops/detail/ncnn/layer.hpp"
#include "dcnops/detail/ncnn/params.hpp"
#include "dcnops/detail/ncnn/views.hpp"

namespace dcnops::detail::in_ncnn {

template <int Version>
class AggregationLayer final : public Layer {
 public:
  int create_pipeline(const ncnn::Option& opt) override {
    support_fp16_storage = takes_half(opt);
    return 0;
  }

 private:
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
    return ops_.make(layout, border, [&](const Options& options) {
      return make_any_dcn_v3<float, Narrow>(params, options);
    });
  }

  Status run(std::span<const ncnn::Mat> inputs, ncnn::Mat& output,
             const ncnn::Option& opt) const override {
    DCNOPS_TRY(Version == 3
                   ? check_inputs(*this, inputs, 3, 3, "the image, the offset and the mask", 3)
                   : check_inputs(*this, inputs, 2, 2, "the image and the offset_mask", 3));
    const auto in = [&](std::size_t index) { return view<layout>(inputs[index]); };
    const Type element = element_type(inputs[0]);
    const AnyDcnV3& op = ops_[element];
    const Executor threads = executor(opt);
    const auto plan = op.plan(in(0).shape, threads.tasks());
    DCNOPS_TRY(plan.status());
    DCNOPS_TRY(create_output<layout>(output, plan->output, element, opt));
    const auto out = view<layout, std::byte>(output);
    Memory workspace;
    DCNOPS_TRY(workspace.allocate("workspace", plan->workspace_bytes, opt.workspace_allocator));
    if constexpr (Version == 3) {
      return op.run(AnyDeformTensors{in(0), in(1), in(2), out}, workspace.bytes(), threads);
    } else {
      return op.run(AnyDcnV4Tensors{in(0), in(1), out}, workspace.bytes(), threads);
    }
  }

  ForEachType<AnyDcnV3> ops_;
};

using DcnV3Layer = AggregationLayer<3>;
using DcnV4Layer = AggregationLayer<4>;

}  // namespace dcnops::detail::in_ncnn
