// How an operator borrows the caller's threads.
#pragma once

#include <concepts>

#include "dcnops/core/target.hpp"

namespace dcnops {

/// A piece of work, called with a task index. The two members suit a C thread pool directly.
struct Task {
  void (*function)(void* context, int index) noexcept;
  void* context;

  DCNOPS_INLINE void operator()(int index) const noexcept { function(context, index); }
};

/// A task count and a borrowed fork-join callable. The default one is serial.
class Executor {
 public:
  static constexpr int max_tasks = 4096;

  DCNOPS_INLINE constexpr Executor() noexcept = default;

  /// `fork_join(count, task)` must call `task(i)` once for each i in [0, count), in any order and
  /// on any threads, and return when all have ended. `count` is at most `tasks`. Tasks never wait
  /// for each other. The callable must outlive the executor.
  template <std::invocable<int, Task> ForkJoin>
  DCNOPS_INLINE Executor(int tasks, ForkJoin& fork_join) noexcept
      : tasks_(tasks), callable_(&fork_join), call_([](const void* callable, int count, Task task) {
          (*static_cast<ForkJoin*>(const_cast<void*>(callable)))(count, task);
        }) {}

  /// A temporary would be gone before it is called.
  template <class ForkJoin>
  Executor(int tasks, const ForkJoin&& fork_join) = delete;

  [[nodiscard]] DCNOPS_INLINE constexpr int tasks() const noexcept { return tasks_; }

  DCNOPS_INLINE void operator()(int count, Task task) const noexcept {
    if (call_ != nullptr && count > 1) return call_(callable_, count, task);
    for (int i = 0; i < count; ++i) task(i);
  }

 private:
  int tasks_ = 1;
  const void* callable_ = nullptr;
  void (*call_)(const void*, int, Task) = nullptr;
};

}  // namespace dcnops
