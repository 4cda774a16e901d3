// Swish and HardSwish, in place and in any packing.
#pragma once

#include "dcnops/detail/ncnn/layer.hpp"
#include "dcnops/detail/ncnn/params.hpp"
#include "dcnops/detail/ncnn/views.hpp"

namespace dcnops::detail::in_ncnn {

class ActivationLayer : public ncnn::Layer {
 public:
  ActivationLayer() {
    one_blob_only = true;
    support_inplace = true;
    take_any_packing(*this);
  }

  int create_pipeline(const ncnn::Option& opt) final {
    support_fp16_storage = takes_half(opt);
    return 0;
  }

  using ncnn::Layer::forward_inplace;
  int forward_inplace(ncnn::Mat& mat, const ncnn::Option& opt) const final {
    if (mat.empty()) return 0;
    if (const Status status = check_type(mat, 0, support_fp16_storage); !status)
      return report(*this, status);
    // One run over all channels. The few values of padding between them belong to the Mat.
    const auto size = [](int extent) { return static_cast<std::size_t>(extent); };
    const std::size_t packs = mat.cstep * size(mat.c - 1) + size(mat.d) * size(mat.h) * size(mat.w);
    const std::span values(static_cast<std::byte*>(mat.data), packs * mat.elemsize);
    return report(*this, apply(element_type(mat), values, executor(opt)));
  }

 private:
  virtual Status apply(Type element, std::span<std::byte> values,
                       const Executor& threads) const = 0;
};

class SwishLayer final : public ActivationLayer {
  Status apply(Type element, std::span<std::byte> values, const Executor& threads) const override {
    return any_swish<float, Narrow>(element, values, values, 1, threads);
  }
};

class HardSwishLayer final : public ActivationLayer {
 public:
  int load_param(const ncnn::ParamDict& pd) override {
    Params in(pd);
    alpha_ = in.number(0, 0.2F);  // ncnn's default, which is not PyTorch's 1/6
    beta_ = in.number(1, 0.5F);
    return report(*this, in.status());
  }

 private:
  Status apply(Type element, std::span<std::byte> values, const Executor& threads) const override {
    return any_hard_swish<float, Narrow>(element, values, values, alpha_, beta_, threads);
  }

  float alpha_ = 0;
  float beta_ = 0;
};

}  // namespace dcnops::detail::in_ncnn
