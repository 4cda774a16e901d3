// One node of one session.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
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

  /// Constant weights are packed by the first call, and others by each.
  std::span<const std::byte> packed(const node::Bound& bound, const node::Inputs& inputs,
                                    Call& call) const;

  const node::Kind& kind_;
  std::unique_ptr<const node::Node> node_;
  Site site_;
  mutable std::mutex mutex_;
  mutable std::map<std::int64_t, std::vector<Line>> kept_;  // by Bound::packing
};

}  // namespace dcnops::ort
