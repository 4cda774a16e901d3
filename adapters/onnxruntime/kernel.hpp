// One node of one session.
#pragma once

#include <memory>
#include <mutex>

#include "call.hpp"
#include "dcnops/detail/node/memory.hpp"

namespace dcnops::ort {

/// It serves concurrent calls.
class Kernel {
 public:
  Kernel(const node::Kind& kind, const OrtKernelInfo* info);
  void run(OrtKernelContext* context) const;

 private:
  /// The node, bound to one call's shapes. Most calls have those of the last.
  struct Binding {
    node::Inputs inputs;
    int tasks;
    node::Bound bound{};
  };

  std::shared_ptr<const Binding> bind(const node::Inputs& inputs, int tasks) const;

  const node::Kind& kind_;
  std::unique_ptr<const node::Node> node_;
  Site site_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Binding> last_;
  node::PackedCache weights_;
};

}  // namespace dcnops::ort
