// Swish and HardSwish.
#pragma once

#include "dcnops/detail/node/node.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

template <Activation Kind>
class Elementwise final : public Node {
 public:
  Elementwise(Attributes& attributes, const Operators& operators)
      : operators_(operators),
        alpha_(Kind == Activation::swish ? attributes.real("alpha").value_or(1) : 1.0F / 6) {
    attributes.check(
        operators.swish(Type::float32, {}, {}, alpha_, {}, Isa::widest));  // as the model loads
  }

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override { return shapes(0); }

  Status bind(const Inputs& inputs, int /*tasks*/, Bound& bound) const override {
    bound.output = inputs[0].extents;
    bound.blockable = 1;
    bound.run = [&operators = operators_, alpha = alpha_](const Run& run) {
      const Tensor& x = run.inputs[0];
      if (Kind == Activation::swish)
        return operators.swish(x.type(), x.data, run.output.data, alpha, run.executor, Isa::widest);
      return operators.hard_swish(x.type(), x.data, run.output.data, alpha, 0.5F, run.executor,
                                  Isa::widest);
    };
    return {};
  }

 private:
  const Operators& operators_;
  float alpha_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
