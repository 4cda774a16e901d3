// Swish and HardSwish, in place and in any packing.
#pragma once

#include "dcnops/detail/ncnn/layer.hpp"
#include "dcnops/detail/ncnn/params.hpp"
#include "dcnops/swish.hpp"

namespace dcnops::detail::in_ncnn {

class ActivationLayer : public ncnn::Layer {
 public:
  ActivationLayer() {
    one_blob_only = true;
    support_inplace = true;
    support_packing = true;
  }

  using ncnn::Layer::forward_inplace;
  int forward_inplace(ncnn::Mat& mat, const ncnn::Option& opt) const final {
    if (mat.empty()) return 0;
    if (mat.elembits() != 32) {
      return report(*this, error(StatusCode::invalid_argument, "input: must be float32, but has ",
                                 mat.elembits(), " bits"));
    }
    // One run over all channels. The few values of padding between them belong to the Mat.
    const auto size = [](int extent) { return static_cast<std::size_t>(extent); };
    const std::size_t packs = mat.cstep * size(mat.c - 1) + size(mat.d) * size(mat.h) * size(mat.w);
    return report(
        *this, apply({static_cast<float*>(mat.data), packs * size(mat.elempack)}, executor(opt)));
  }

 private:
  virtual Status apply(std::span<float> values, const Executor& threads) const = 0;
};

class SwishLayer final : public ActivationLayer {
  Status apply(std::span<float> values, const Executor& threads) const override {
    return swish(values, values, 1, threads);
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
  Status apply(std::span<float> values, const Executor& threads) const override {
    return hard_swish(values, values, alpha_, beta_, threads);
  }

  float alpha_ = 0;
  float beta_ = 0;
};

}  // namespace dcnops::detail::in_ncnn
