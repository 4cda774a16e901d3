// Swish and HardSwish.
#pragma once

#include "dcnops/detail/mnn/node.hpp"
#include "dcnops/swish.hpp"

namespace dcnops::detail::in_mnn {

inline Status prepare_elementwise(const Node& node, Prepared& prepared) {
  constexpr Input expected[] = {{"X", 0, MNN_MAX_TENSOR_DIM}};
  DCNOPS_TRY(check_inputs(node.inputs, expected));
  prepared.output = node.inputs[0]->shape();
  return node.attributes.finish();
}

inline Status prepare_swish(Node& node, Prepared& prepared) {
  prepared.run = [alpha = node.attributes.number("alpha").value_or(1)](const Call& call) {
    return swish(elements(*call.inputs[0]), elements<float>(call.output), alpha, call.executor);
  };
  return prepare_elementwise(node, prepared);
}

inline Status prepare_hard_swish(Node& node, Prepared& prepared) {
  prepared.run = [](const Call& call) {
    return hard_swish(elements(*call.inputs[0]), elements<float>(call.output), 1.0F / 6, 0.5F,
                      call.executor);
  };
  return prepare_elementwise(node, prepared);
}

}  // namespace dcnops::detail::in_mnn
