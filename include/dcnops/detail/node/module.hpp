// DeformableConvModule and DCNv2Module, which make their own offsets.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/node/convolution.hpp"
#include "dcnops/reference/deform_module.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

template <bool HasMask>
class Module final : public ConvolutionBase {
 public:
  Module(Attributes& attributes, const Operators& operators)
      : ConvolutionBase(attributes, operators), make_(operators.deform_module) {
    params_.mask_is_logits = HasMask;
  }

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    return output_for(shapes(0), {}, shapes(3));
  }

  Status bind(const Inputs& inputs, int tasks, Bound& bound) const override {
    DCNOPS_TRY(inputs[0].check_rank(4));
    DCNOPS_TRY(check_weights(inputs[3], inputs[4]));
    DCNOPS_TRY(inputs[1].check_rank(4));
    const Shape x = inputs[0].shape(layout_), w = inputs[3].shape(Layout::nchw);
    constexpr std::int64_t per_point = HasMask ? 3 : 2;
    const DeformConvParams params = params_for(x, w, inputs[1].extents[0], per_point);
    const auto op = make_(params, w, {{inputs[0].type(), layout_}, border_});
    const Result<Plan> plan = op ? op->plan(x, tasks) : op.status();
    DCNOPS_TRY(take_output(plan, params, x, w, 1, bound).status());

    const std::int64_t channels = per_point * capped_product(params.offset_groups, w.h * w.w);
    DCNOPS_TRY(inputs[1].expect({channels, x.c, w.h, w.w}));
    DCNOPS_TRY(inputs[2].expect({channels}));
    if (!plan) {
      bound.run = is_empty(bound.output) ? do_nothing : fallback(params);
      return {};
    }

    bound.packed_bytes = op->packed_bytes();
    bound.pack = [op = *op](const Inputs& in, std::span<std::byte> packed) {
      return op.pack({in[1].data, in[2].data, in[1].type()}, {in[3].data, in[4].data, in[3].type()},
                     packed);
    };
    bound.run = [op = *op, layout = layout_](const Run& run) {
      return op.run({run.inputs[0].view(layout), run.output.view<std::byte>(layout)}, run.packed,
                    run.workspace, run.executor);
    };
    return {};
  }

 private:
  [[nodiscard]] decltype(Bound::run) fallback(const DeformConvParams& params) const {
    return [params, border = border_, layout = layout_](const Run& run) {
      FloatViews floats;
      const Inputs& in = run.inputs;
      const auto values = [&](std::size_t i) { return floats.values(in[i].data, in[0].type()); };
      const AnyOutput output = run.output.view<std::byte>(layout);
      const ModuleTensors<float, Layout::nchw> t{floats.image(in[0].view(layout)),
                                                 {{}, output.shape}};
      return store(reference::deform_module(t, {values(1), in[1].shape(Layout::nchw)}, values(2),
                                            {values(3), in[3].shape(Layout::nchw)}, values(4),
                                            params, border),
                   output);
    };
  }

  decltype(Operators::deform_module) make_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
