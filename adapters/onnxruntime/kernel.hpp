// One node of one session.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "call.hpp"
#include "dcnops/detail/node/kinds.hpp"

namespace dcnops::ort {

/// It serves concurrent calls.
class Kernel {
 public:
  Kernel(const node::Kind& kind, const OrtKernelInfo* info);
  void run(OrtKernelContext* context) const;

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  /// The node, bound to one call's shapes. Most calls have those of the last.
  struct Binding {
    node::Inputs inputs;
    int tasks;
    node::Bound bound{};
  };

  std::shared_ptr<const Binding> bind(const node::Inputs& inputs, int tasks) const;

  struct Packed {
    std::int64_t packing;
    std::uint64_t fingerprint;  // 0 for constant weights
    std::vector<Line> lines;
  };

  /// Null for a node without weights.
  std::shared_ptr<const Packed> pack(const node::Bound& bound, const node::Inputs& inputs) const;

  const node::Kind& kind_;
  std::unique_ptr<const node::Node> node_;
  Site site_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Binding> last_;
  mutable std::shared_ptr<const Packed> packed_;
};

}  // namespace dcnops::ort
