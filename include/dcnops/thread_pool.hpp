// A small thread pool, for callers that have none. Link the platform's thread library.
#pragma once

#include "dcnops/detail/driver/pool.hpp"

namespace dcnops {

class ThreadPool {
 public:
  /// `threads` counts the calling thread, which works too. 0 means one for each hardware thread.
  DCNOPS_INLINE explicit ThreadPool(int threads = 0) noexcept
      : status_(detail::start_pool(state_, threads)) {}
  DCNOPS_INLINE ~ThreadPool() { detail::stop_pool(state_); }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Whether all threads started. If not, the pool still works, with those that did.
  [[nodiscard]] DCNOPS_INLINE const Status& status() const noexcept { return status_; }
  [[nodiscard]] DCNOPS_INLINE int size() const noexcept { return state_.started + 1; }

  /// Any thread may use it. A call that finds the pool busy runs on its own thread, and so does
  /// each call in a forked child.
  [[nodiscard]] DCNOPS_INLINE Executor executor() noexcept { return {size(), *this}; }

  DCNOPS_INLINE void operator()(int count, Task task) noexcept {
    detail::run_on_pool(state_, count, task);
  }

 private:
  detail::PoolState state_;
  Status status_;
};

}  // namespace dcnops
