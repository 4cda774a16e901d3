// Sample: ONNX's GridSample, bilinear and in two dimensions.
#pragma once

#include <cstddef>

#include "dcnops/detail/node/fallback.hpp"
#include "dcnops/reference/sample.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

class Sampling final : public Node {
 public:
  Sampling(Attributes& attributes, const Operators& operators)
      : make_(operators.sample),
        border_(attributes.border()),
        layout_(attributes.layout(Layout::nchw)),
        params_{attributes.flag("align_corners") ? Coordinates::normalized_align_corners
                                                 : Coordinates::normalized} {}

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    const Dimensions x = from_layout(layout_, of_rank_4(shapes(0)));
    const Dimensions grid = of_rank_4(shapes(1));
    return to_layout(layout_, Dimensions{x[0].or_else(grid[0]), x[1], grid[1], grid[2]});
  }

  Status bind(const Inputs& inputs, int tasks, Bound& bound) const override {
    DCNOPS_TRY(inputs[0].check_rank(4));
    DCNOPS_TRY(inputs[1].check_rank(4, "[N, Ho, Wo, 2]"));
    const Shape x = inputs[0].shape(layout_);
    const Shape grid = inputs[1].shape(Layout::nhwc);
    DCNOPS_TRY(inputs[1].expect({x.n, grid.h, grid.w, 2}));
    const auto op = make_(params_, {{inputs[0].type(), layout_}, border_});
    DCNOPS_TRY(op.status());
    bound.run = [op = *op, layout = layout_](const Run& run) {
      return op.run({run.inputs[0].view(layout), run.inputs[1].view(Layout::nhwc),
                     run.output.view<std::byte>(layout)},
                    run.workspace, run.executor);
    };
    const Status planned = take_plan(op->plan(x, {grid.h, grid.w}, tasks), layout_, 1, bound);
    bound.output = extents_of({x.n, x.c, grid.h, grid.w}, layout_);
    if (is_empty(bound.output))
      bound.run = do_nothing;
    else if (planned.code() == StatusCode::too_large)
      bound.run = fallback();
    else
      return planned;
    return {};
  }

 private:
  [[nodiscard]] decltype(Bound::run) fallback() const {
    return [params = params_, border = border_, layout = layout_](const Run& run) {
      FloatViews floats;
      const AnyOutput output = run.output.view<std::byte>(layout);
      const SampleTensors<float, Layout::nchw> t{
          floats.image(run.inputs[0].view(layout)),
          floats.image<Layout::nhwc>(run.inputs[1].view(Layout::nhwc)),
          {{}, output.shape}};
      return store(reference::sample(t, params, border), output);
    };
  }

  decltype(Operators::sample) make_;
  Border border_;
  Layout layout_;
  SampleParams params_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
