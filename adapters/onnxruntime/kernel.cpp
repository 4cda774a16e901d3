#include "kernel.hpp"

#include "attributes.hpp"

namespace dcnops::ort {

Kernel::Kernel(const node::Kind& kind, const OrtKernelInfo* info) : kind_(kind), site_(info) {
  check(node::read<float, half>(kind, attributes_in(info), node_));
}

void Kernel::run(OrtKernelContext* context) const {
  Call call(site_, context);
  node::Inputs inputs = call.inputs();
  node::Bound bound;
  check(node::bind(kind_, *node_, inputs, call.executor().tasks(), bound));
  const node::Tensor output = call.output(bound.output);
  const std::span<const std::byte> weights = packed(bound, inputs, call);
  check(bound.run({inputs, output, weights, call.scratch(bound.workspace_bytes), call.executor()}));
  call.finish();
}

std::span<const std::byte> Kernel::packed(const node::Bound& bound, const node::Inputs& inputs,
                                          Call& call) const {
  if (!bound.pack) return {};
  if (!node::has_constant_weights(kind_, inputs,
                                  [&](std::size_t i) { return site_.constant_inputs.at(i); })) {
    const std::span<std::byte> memory = call.scratch(bound.packed_bytes);
    check(bound.pack(inputs, memory));
    return memory;
  }
  const std::scoped_lock lock(mutex_);
  std::vector<Line>& kept = kept_[bound.packing];
  if (kept.empty()) {
    std::vector<Line> lines(bound.packed_bytes / sizeof(Line) + 1);
    check(bound.pack(inputs, std::as_writable_bytes(std::span(lines))));
    kept = std::move(lines);
  }
  return std::as_bytes(std::span(kept));
}

}  // namespace dcnops::ort
