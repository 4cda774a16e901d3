#include "kernel.hpp"

#include <algorithm>

#include "attributes.hpp"
#include "dcnops/detail/base/fingerprint.hpp"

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
  const std::shared_ptr<const Packed> packed = pack(bound, inputs);
  const auto weights =
      packed ? std::as_bytes(std::span(packed->lines)) : std::span<const std::byte>();
  check(bound.run({inputs, output, weights, call.scratch(bound.workspace_bytes), call.executor()}));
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

std::shared_ptr<const Kernel::Packed> Kernel::pack(const node::Bound& bound,
                                                   const node::Inputs& inputs) const {
  if (!bound.pack) return nullptr;
  // Weights that are not constant rarely change either: they may come from an outer graph, or from
  // the Cast that ONNX Runtime 1.17 puts before a half node.
  std::uint64_t fingerprint = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const node::Tensor& input = inputs[i];
    if (kind_.inputs[i].role < node::Role::weights || !input.present() ||
        site_.constant_inputs.at(i))
      continue;
    fingerprint =
        detail::mix(fingerprint, detail::fingerprint(input.data.data(), input.data.size()));
    for (const std::int64_t extent : input.extents)
      fingerprint = detail::mix(fingerprint, static_cast<std::uint64_t>(extent));
  }
  const std::scoped_lock lock(mutex_);
  if (packed_ && packed_->packing == bound.packing && packed_->fingerprint == fingerprint)
    return packed_;
  packed_.reset();
  Packed fresh{bound.packing, fingerprint,
               std::vector<Line>(bound.packed_bytes / sizeof(Line) + 1)};
  check(bound.pack(inputs, std::as_writable_bytes(std::span(fresh.lines))));
  return packed_ = std::make_shared<const Packed>(std::move(fresh));
}

}  // namespace dcnops::ort
