// The workings of ThreadPool.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <new>
#include <thread>

#include "dcnops/detail/driver/limits.hpp"

// std::thread reports a failure to start only by throwing, which ends a -fno-exceptions program.
#if __has_include(<pthread.h>)
#include <pthread.h>
#include <unistd.h>
#define DCNOPS_PTHREADS 1
#else
#define DCNOPS_PTHREADS 0
#endif

namespace dcnops::detail {

#if DCNOPS_PTHREADS
using Thread = pthread_t;
#else
using Thread = std::thread;
#endif

struct PoolState {
  struct Bed {
    DCNOPS_INLINE Bed() noexcept = default;
    DCNOPS_INLINE ~Bed() = default;

    std::mutex mutex;
    std::condition_variable wake;
  };

  DCNOPS_INLINE PoolState() noexcept : bed() {}
  DCNOPS_INLINE ~PoolState() {}

  Thread* threads = nullptr;
  int started = 0;
  Task task{};  // written only while no task is unfinished
  std::atomic<int> unclaimed{0}, unfinished{0}, sleepers{0};
  std::atomic<bool> busy{false}, stopping{false};
  long process = 0;  // that has the threads
  // `stop_pool` destroys it, unless that would wait for sleepers that a fork left behind.
  union {
    Bed bed;
  };
};

inline namespace DCNOPS_TARGET {

inline long this_process() noexcept {
#if DCNOPS_PTHREADS
  return getpid();
#else
  return 0;
#endif
}

inline void run_unclaimed(PoolState& pool) noexcept {
  for (int left = pool.unclaimed; left > 0;) {
    if (!pool.unclaimed.compare_exchange_weak(left, left - 1)) continue;
    pool.task(left - 1);
    --pool.unfinished;
    left = pool.unclaimed;
  }
}

inline void* serve(void* state) noexcept {
  auto& pool = *static_cast<PoolState*>(state);
  const auto wanted = [&] { return pool.unclaimed > 0 || pool.stopping; };
  while (!pool.stopping) {
    run_unclaimed(pool);
    // The next layer usually follows within microseconds, sooner than a sleeper would wake.
    for (int spin = 0; spin < 500 && !wanted(); ++spin) std::this_thread::yield();
    if (wanted()) continue;
    std::unique_lock lock(pool.bed.mutex);
    ++pool.sleepers;
    pool.bed.wake.wait(lock, wanted);
    --pool.sleepers;
  }
  return nullptr;
}

inline void wake_sleepers(PoolState& pool) noexcept {
  if (pool.sleepers == 0 || pool.process != this_process()) return;
  const std::lock_guard lock(pool.bed.mutex);
  pool.bed.wake.notify_all();
}

inline bool start_thread(Thread& thread, PoolState& pool) noexcept {
#if DCNOPS_PTHREADS
  return pthread_create(&thread, nullptr, serve, &pool) == 0;
#elif defined(__cpp_exceptions)
  try {
    thread = std::thread(serve, &pool);
    return true;
  } catch (...) {
    return false;
  }
#else
  thread = std::thread(serve, &pool);
  return true;
#endif
}

inline Status start_pool(PoolState& pool, int threads) noexcept {
  pool.process = this_process();
  if (threads < 0 || threads > Executor::max_tasks) {
    return error(StatusCode::invalid_argument, "threads: must be from 0 to ", Executor::max_tasks,
                 ", but is ", threads);
  }
  if (threads == 0) {
    threads = smaller(static_cast<int>(std::thread::hardware_concurrency()), Executor::max_tasks);
  }
  if (threads <= 1) return {};
  pool.threads = new (std::nothrow) Thread[to_size(threads - 1)];
  if (pool.threads == nullptr) {
    return error(StatusCode::out_of_memory, "threads: could not allocate ", threads, " handles");
  }
  for (; pool.started < threads - 1; ++pool.started) {
    if (!start_thread(pool.threads[pool.started], pool)) {
      return error(StatusCode::thread_failure, "threads: the system started only ",
                   pool.started + 1, " of ", threads);
    }
  }
  return {};
}

inline void stop_pool(PoolState& pool) noexcept {
  pool.stopping = true;
  wake_sleepers(pool);
  const bool is_forked = pool.process != this_process();
  for (int i = 0; i < pool.started && !is_forked; ++i) {
#if DCNOPS_PTHREADS
    pthread_join(pool.threads[i], nullptr);
#else
    pool.threads[i].join();
#endif
  }
  if (!is_forked) pool.bed.~Bed();
  delete[] pool.threads;
}

inline void run_on_pool(PoolState& pool, int count, Task task) noexcept {
  if (count < 1 || pool.busy.exchange(true)) return Executor{}(count, task);
  pool.task = task;
  pool.unfinished = count;
  pool.unclaimed = count;
  wake_sleepers(pool);
  run_unclaimed(pool);
  while (pool.unfinished > 0) std::this_thread::yield();
  pool.busy = false;
}

}  // namespace DCNOPS_TARGET
}  // namespace dcnops::detail
