// A node that brings its own memory, for engines that lend it none.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "dcnops/detail/node/memory.hpp"
#include "dcnops/detail/node/written.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

/// Once it is read, it serves concurrent calls.
class Runner {
 public:
  /// `attributes` is as in written.hpp. Bit i of `constants` says that input i never changes. After
  /// an error, the other functions must not be called.
  template <Scalar... Ts>
  Status read(const std::string& kind, const std::string& attributes, std::uint32_t constants) {
    kind_ = find_kind(kind);
    if (kind_ == nullptr) return refusal("there is no such operator in this version of dcnops");
    constants_ = constants;
    Written written;
    DCNOPS_TRY(parse_attributes(attributes, written));
    std::vector<const char*> names;
    for (const auto& entry : written) names.push_back(entry.first.c_str());
    const auto find = [&](const char* name) {
      const auto found = written.find(name);
      return found != written.end() ? std::optional(found->second) : std::nullopt;
    };
    return node::read<Ts...>(*kind_, {find, names}, node_);
  }

  /// The output's extents, where -1 is unknown, as it is among those of `inputs`. It checks the
  /// inputs if all their extents are known.
  Status infer(Inputs inputs, Ints& output) const {
    const auto is_known = [](const Tensor& input) {
      return std::ranges::count(input.extents, -1) == 0;
    };
    if (std::ranges::all_of(inputs, is_known)) {
      Bound bound;
      DCNOPS_TRY(node::bind(*kind_, *node_, inputs, 1, bound));
      output = bound.output;
      return {};
    }
    inputs.resize(kind_->inputs.size());
    const auto shape_of = [&](std::size_t index) {
      Dimensions shape;
      for (const std::int64_t extent : inputs[index].extents) shape.push_back({extent});
      return shape;
    };
    output.clear();
    for (const Dimension& each : node_->output_shape(shape_of)) output.push_back(each.size);
    return {};
  }

  Status run(Inputs inputs, Tensor output, const Executor& executor) const {
    Bound bound;
    DCNOPS_TRY(node::bind(*kind_, *node_, inputs, executor.tasks(), bound));
    output.name = "output";
    DCNOPS_TRY(output.expect(bound.output));
    const auto is_constant = [&](std::size_t i) { return (constants_ >> i & 1U) != 0; };
    std::shared_ptr<const Memory> packed;
    DCNOPS_TRY(weights_.get(*kind_, bound, inputs, is_constant, packed));

    // A thread's nodes share one workspace. It is taken, since a thread that waits for its tasks
    // may be given another node to run.
    thread_local Memory spare;
    Memory workspace = std::move(spare);
    DCNOPS_TRY(workspace.resize("workspace", bound.workspace_bytes));
    const Status status = bound.run({inputs, output, packed->bytes(), workspace.bytes(), executor});
    spare = std::move(workspace);
    return status;
  }

 private:
  const Kind* kind_ = nullptr;
  std::unique_ptr<const Node> node_;
  std::uint32_t constants_ = 0;
  PackedCache weights_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
