// What one run of a node borrows from its session: tensors, memory and threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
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
  /// The session's arena, which only a call can ask for.
  mutable Owned<OrtAllocator> allocator{nullptr, api->ReleaseAllocator};
  mutable std::once_flag has_allocator;
  /// The most tasks that were seen running at once, or 0 before the first call.
  mutable std::atomic<int> threads_seen = 0;
  mutable std::atomic<unsigned> calls = 0;
};

class Call {
 public:
  Call(const Site& site, OrtKernelContext* context);
  Call(const Call&) = delete;
  ~Call();

  /// Those beyond the node's last are absent.
  [[nodiscard]] node::Inputs inputs(std::size_t count) const;
  [[nodiscard]] node::Tensor output(const Ints& extents) const;

  /// Memory from the session's arena, until this call ends. A call asks once.
  std::span<std::byte> scratch(std::size_t bytes);

  /// Runs tasks on the session's thread pool.
  [[nodiscard]] const Executor& executor() const { return executor_; }

  /// What to plan for. It changes less often than the executor's count.
  [[nodiscard]] int most_tasks() const { return most_tasks_; }

  /// Throws if the pool failed to run some tasks.
  void finish();

  /// The executor's fork-join.
  void operator()(int count, Task task) noexcept;

 private:
  const Site& site_;
  OrtKernelContext* context_;
  int most_tasks_;
  Executor executor_;
  void* block_ = nullptr;
  Owned<OrtStatus> pool_failure_;
};

}  // namespace dcnops::ort
