// DeformableConv2D, with groups and offset groups.
#pragma once

#include "dcnops/any.hpp"
#include "dcnops/detail/ncnn/layer.hpp"
#include "dcnops/detail/ncnn/params.hpp"
#include "dcnops/detail/ncnn/views.hpp"

namespace dcnops::detail::in_ncnn {

class ConvLayer final : public Layer {
 public:
  ConvLayer() { take_any_packing(*this); }

  int create_pipeline(const ncnn::Option& opt) override {
    support_fp16_storage = takes_half(opt);
    return 0;
  }

  /// Packs at once, so that the file's copy of the weights need not be kept.
  int load_model(const ncnn::ModelBin& mb) override { return report(*this, load(mb)); }

 private:
  static constexpr Layout layout = Layout::nchw;

  Status configure(const ncnn::ParamDict& pd) override {
    Params in(pd);
    DeformConvParams params;
    in.window_and_activation(params);
    params.offset_groups = in.integer(8, 1);
    params.mask_is_logits = in.flag(18);
    params.precision = static_cast<Precision>(in.choice(22, 2));
    const Border border = in.border();
    const Size2 kernel = in.size(1, 0);
    const int outputs = in.integer(0, 0);
    weight_count_ = in.integer(6, 0);
    bias_count_ = in.integer(5, 0) != 0 ? outputs : 0;
    DCNOPS_TRY(in.status());

    const std::int64_t points = kernel.h * kernel.w;
    if (outputs < 1 || kernel.h < 1 || kernel.w < 1 || weight_count_ < 1 ||
        weight_count_ % outputs != 0 || weight_count_ / outputs % points != 0) {
      return error(StatusCode::invalid_argument, "parameter 6: ", weight_count_,
                   " weights do not make ", outputs, " outputs with a kernel of ", kernel);
    }
    const Shape weights{outputs, weight_count_ / outputs / points, kernel.h, kernel.w};
    return ops_.make(layout, border, [&](const Options& options) {
      return make_any_deform_conv<float, Narrow>(params, weights, options);
    });
  }

  static Status check_loaded(const char* name, const ncnn::Mat& mat, int count) {
    if (mat.empty()) {
      return error(StatusCode::out_of_memory, name, ": could not load ", count,
                   " values: the .bin file is too short, or memory ran out");
    }
    if (mat.elemsize == sizeof(float)) return {};
    return error(StatusCode::invalid_argument, name, ": must be float32 or float16, not int8");
  }

  Status load(const ncnn::ModelBin& mb) {
    constexpr int tagged = 0;  // the file says how the values are stored
    constexpr int raw = 1;
    const ncnn::Mat weights = mb.load(weight_count_, tagged);
    DCNOPS_TRY(check_loaded("weights", weights, weight_count_));
    const ncnn::Mat bias = bias_count_ > 0 ? mb.load(bias_count_, raw) : ncnn::Mat();
    if (bias_count_ > 0) DCNOPS_TRY(check_loaded("bias", bias, bias_count_));
    const AnyDeformConv& op = ops_[Type::float32];
    DCNOPS_TRY(packed_.allocate("packed weights", op.packed_bytes(), nullptr));
    const auto values = [](const ncnn::Mat& mat) {
      return bytes_of(mat).first(static_cast<std::size_t>(mat.w) * sizeof(float));
    };
    return op.pack({values(weights), values(bias)}, packed_.bytes());
  }

  Status run(std::span<const ncnn::Mat> inputs, ncnn::Mat& output,
             const ncnn::Option& opt) const override {
    DCNOPS_TRY(check_inputs(*this, inputs, 2, 3, "the image, the offset and perhaps a mask", 3));
    ncnn::Mat mats[] = {inputs[0], inputs[1], inputs.size() == 3 ? inputs[2] : ncnn::Mat()};
    for (ncnn::Mat& mat : mats) DCNOPS_TRY(unpack_rows(mat, opt));
    AnyDeformTensors t{view<layout>(mats[0]), view<layout>(mats[1])};
    if (inputs.size() == 3) t.mask = view<layout>(mats[2]);
    const Type element = t.input.format.type;
    const Executor threads = executor(opt);
    const auto plan = ops_[element].plan(t.input.shape, threads.tasks());
    DCNOPS_TRY(plan.status());
    DCNOPS_TRY(create_output<layout>(output, plan->output, element, opt));
    t.output = view<layout, std::byte>(output);
    Memory workspace;
    DCNOPS_TRY(workspace.allocate("workspace", plan->workspace_bytes, opt.workspace_allocator));
    return ops_[element].run(t, packed_.bytes(), workspace.bytes(), threads);
  }

  ForEachType<AnyDeformConv> ops_;
  int weight_count_ = 0;
  int bias_count_ = 0;
  Memory packed_;
};

}  // namespace dcnops::detail::in_ncnn
