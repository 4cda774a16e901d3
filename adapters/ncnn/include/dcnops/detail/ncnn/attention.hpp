// Deformable attention. ncnn has no integer blobs, so the levels are parameters.
#pragma once

#include <vector>

#include "dcnops/any.hpp"
#include "dcnops/detail/ncnn/layer.hpp"
#include "dcnops/detail/ncnn/params.hpp"
#include "dcnops/detail/ncnn/views.hpp"

namespace dcnops::detail::in_ncnn {

/// It takes no float16, since a Net would then round the locations, which span the whole map.
class AttentionLayer final : public Layer {
  Status configure(const ncnn::ParamDict& pd) override {
    Params in(pd);
    const DeformAttentionParams params{.heads = in.integer(7, 1), .softmax = in.flag(18)};
    const ncnn::Mat levels = in.integers(21);
    const Border border = in.border();
    DCNOPS_TRY(in.status());
    if (levels.w == 0 || levels.w % 4 != 0) {
      return error(StatusCode::invalid_argument,
                   "parameter 21: must hold each level's height, width, first token and points, "
                   "but has ",
                   levels.w, " values");
    }
    levels_.clear();
    for (int i = 0; i < levels.w; i += 4) {
      const int* const level = levels.row<const int>(0) + i;
      levels_.push_back({level[0], level[1], level[2], level[3]});
    }
    const auto op = make_any_deform_attention<float>(params, {{.layout = Layout::nhwc}, border});
    op_ = *op;
    return op.status();
  }

  Status run(std::span<const ncnn::Mat> inputs, ncnn::Mat& output,
             const ncnn::Option& opt) const override {
    DCNOPS_TRY(check_inputs(*this, inputs, 3, 3, "the value, the locations and the weights", 4));
    AttentionTensors<float> t{sequence_view(inputs[0]), levels_, sequence_view(inputs[1]),
                              sequence_view(inputs[2])};
    const Executor threads = executor(opt);
    const auto plan = op_.plan(t.value.shape, t.locations.shape.length, threads.tasks());
    DCNOPS_TRY(plan.status());
    output.create(static_cast<int>(plan->output.c), static_cast<int>(plan->output.length),
                  sizeof(float), opt.blob_allocator);
    DCNOPS_TRY(check_created(output, plan->output));
    t.output = sequence_view<float>(output);
    Memory workspace;
    DCNOPS_TRY(workspace.allocate("workspace", plan->workspace_bytes, opt.workspace_allocator));
    return op_.run(any_tensors(t), workspace.bytes(), threads);
  }

  AnyDeformAttention op_;
  std::vector<Level> levels_;
};

}  // namespace dcnops::detail::in_ncnn
