// What each operator provides to the kernels that MNN calls.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "dcnops/core/executor.hpp"
#include "dcnops/detail/mnn/attributes.hpp"
#include "dcnops/detail/mnn/tensors.hpp"

namespace dcnops::detail::in_mnn {

/// A node whose inputs have shapes, but perhaps no values yet.
struct Node {
  const Tensors& inputs;
  Attributes attributes;
  int tasks;
};

struct Call {
  const Tensors& inputs;
  const MNN::Tensor& output;
  std::span<std::byte> packed, workspace;
  Executor executor;
  bool is_first;  ///< since the last resize
};

struct Prepared {
  std::vector<int> output;
  std::size_t packed_bytes = 0, workspace_bytes = 0;
  /// It holds no attribute's address: the model's buffer may be released before it runs.
  std::function<Status(const Call&)> run;
};

using Prepare = Status (*)(Node&, Prepared&);

/// Calls `function.operator()<layout>()`, once the image is known to suit that layout.
template <class Function>
Status with_layout(Layout layout, const MNN::Tensor& image, Function function) {
  DCNOPS_TRY(check_layout(image, layout));
  return layout == Layout::nchw ? function.template operator()<Layout::nchw>()
                                : function.template operator()<Layout::nhwc>();
}

/// Fills in the output's shape and the workspace, for an operator on images.
template <Layout L, class Op>
Status plan_image(const Result<Op>& op, const Node& node, Prepared& prepared) {
  DCNOPS_TRY(op.status());
  const Result<Plan> plan = op->plan(shape(*node.inputs[0], L), node.tasks);
  prepared.output = extents(plan->output, L);
  prepared.workspace_bytes = plan->workspace_bytes;
  return plan.status();
}

}  // namespace dcnops::detail::in_mnn
