#include "kernel.hpp"

#include <algorithm>

#include "attributes.hpp"

namespace dcnops::ort {

Kernel::Kernel(const node::Kind& kind, const OrtKernelInfo* info) : kind_(kind), site_(info) {
  check(node::read<float, half>(kind, attributes_in(info), node_));
}

void Kernel::run(OrtKernelContext* context) const {
  Call call(site_, context);
  const node::Inputs inputs = call.inputs(kind_.inputs.size());
  const std::shared_ptr<const Binding> binding = bind(inputs, call.most_tasks());
  const node::Bound& bound = binding->bound;
  const node::Tensor output = call.output(bound.output);
  const auto is_constant = [&](std::size_t i) -> bool { return site_.constant_inputs.at(i); };
  std::shared_ptr<const node::Memory> packed;
  check(weights_.get(kind_, bound, inputs, is_constant, packed));
  check(bound.run(
      {inputs, output, packed->bytes(), call.scratch(bound.workspace_bytes), call.executor()}));
  call.finish();
}

std::shared_ptr<const Kernel::Binding> Kernel::bind(const node::Inputs& inputs, int tasks) const {
  const auto alike = [](const node::Tensor& a, const node::Tensor& b) {
    return a.element == b.element && a.extents == b.extents;
  };
  const std::scoped_lock lock(mutex_);
  if (last_ && last_->tasks == tasks && std::ranges::equal(last_->inputs, inputs, alike))
    return last_;
  Binding binding{inputs, tasks};
  check(node::bind(kind_, *node_, binding.inputs, tasks, binding.bound));
  return last_ = std::make_shared<const Binding>(std::move(binding));
}

}  // namespace dcnops::ort
