// Shares numbered items between an executor's tasks.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

#include "dcnops/core/executor.hpp"
#include "dcnops/detail/driver/tiling.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Calls `function(task index)` on `count` tasks.
template <class Function>
void fork_join(const Executor& executor, int count, Function function) noexcept {
  const auto call = [](void* context, int index) noexcept {
    (*static_cast<Function*>(context))(index);
  };
  executor(count, {call, &function});
}

/// The next item of one task's share.
struct alignas(64) Cursor {
  std::atomic<std::int64_t> next;
};

/// Calls `function(item, task index)` for each item. A task takes neighbouring items, which share
/// cached data, and then helps the others, whose cores may be slower or busy.
/// `memory` has room for a Cursor per task.
template <class Function>
void share_items(const Executor& executor, std::int64_t items, std::byte* memory,
                 Function function) noexcept {
  const auto tasks = static_cast<int>(smaller<std::int64_t>(executor.tasks(), items));
  if (tasks == 1) {  // spares the atomics
    for (std::int64_t item = 0; item < items; ++item) function(item, 0);
    return;
  }
  auto* const cursors = reinterpret_cast<Cursor*>(memory);
  for (int i = 0; i < tasks; ++i) new (cursors + i) Cursor{Tiling::share(items, tasks, i)};
  fork_join(executor, tasks, [&](int task) {
    for (int turn = 0; turn < tasks; ++turn) {
      const int owner = (task + turn) % tasks;
      const std::int64_t end = Tiling::share(items, tasks, owner + 1);
      const auto take = [&] { return cursors[owner].next.fetch_add(1, std::memory_order_relaxed); };
      for (std::int64_t item = take(); item < end; item = take()) function(item, task);
    }
  });
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
