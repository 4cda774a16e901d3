// What one run of a node borrows from its session: tensors, memory and threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "api.hpp"
#include "dcnops/core/executor.hpp"
#include "dcnops/detail/node/tensor.hpp"

namespace dcnops::ort {

/// What the calls of one node share.
struct Site {
  explicit Site(const OrtKernelInfo* info);

  std::vector<bool> constant_inputs;
  Owned<OrtMemoryInfo> memory;
  /// The most tasks that were seen running at once, or 0 before the first call.
  mutable std::atomic<int> threads_seen = 0;
};

class Call {
 public:
  Call(const Site& site, OrtKernelContext* context);
  Call(const Call&) = delete;
  ~Call();

  [[nodiscard]] node::Inputs inputs() const;
  [[nodiscard]] node::Tensor output(const Ints& extents) const;

  /// Memory from the session's arena, until this call ends.
  std::span<std::byte> scratch(std::size_t bytes);

  /// Runs tasks on the session's thread pool.
  [[nodiscard]] const Executor& executor() const { return executor_; }

  /// Throws if the pool failed to run some tasks.
  void finish();

  /// The executor's fork-join.
  void operator()(int count, Task task) noexcept;

 private:
  const Site& site_;
  OrtKernelContext* context_;
  Executor executor_;
  Owned<OrtAllocator> allocator_;
  std::vector<void*> blocks_;
  Owned<OrtStatus> pool_failure_;
};

}  // namespace dcnops::ort
