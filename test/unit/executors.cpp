// The thread pool and the OpenMP executor.
#include <atomic>
#include <thread>

#include "dcnops/dcnops.hpp"
#include "dcnops/openmp.hpp"
#include "dcnops/thread_pool.hpp"
#include "unit/check.hpp"

namespace dcnops::test {
namespace {

template <class Function>
void run_tasks(const Executor& executor, int count, Function function) {
  executor(count, {[](void* f, int i) noexcept { (*static_cast<Function*>(f))(i); }, &function});
}

/// Each task waits for all the others, so this ends only if each has a thread.
void check_concurrent(const Executor& executor) {
  std::atomic<int> arrived = 0;
  run_tasks(executor, executor.tasks(), [&](int) {
    for (++arrived; arrived < executor.tasks();) std::this_thread::yield();
  });
  CHECK(arrived == executor.tasks());
}

void check_same_as_serial(const Executor& executor) {
  for (const Op op : all_ops) {
    for (std::uint32_t seed = 0; seed < 10; ++seed) {
      const Layer layer(random_problem(op, seed));
      INFO(layer.problem.describe());
      REQUIRE(layer.run().ok());
      const std::vector<float> serial = layer.output.values();
      layer.output.bytes().poison();
      REQUIRE(layer.run(Isa::widest, executor).ok());
      CHECK((layer.output.values() == serial));
    }
  }
  std::vector<float> x(100'001), serial(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 97) / 9 - 5;
  REQUIRE((swish(x, serial) && swish(x, x, 1, executor)));
  CHECK((x == serial));
}

TEST_CASE("The pool runs each task once, also for two callers and nested calls", "[threads]") {
  ThreadPool pool(3);
  REQUIRE(pool.status().ok());
  REQUIRE(pool.size() == 3);
  check_concurrent(pool.executor());
  std::atomic<int> wrong = 0;
  const auto call = [&] {
    for (int turn = 0; turn < 100; ++turn) {
      int runs[7] = {};
      run_tasks(pool.executor(), 7, [&](int i) {
        std::atomic<int> inner = 0;
        run_tasks(pool.executor(), 2, [&](int) { ++inner; });
        runs[i] += inner;
      });
      for (const int count : runs) wrong += count != 2 ? 1 : 0;
    }
  };
  std::thread other(call);
  call();
  other.join();
  CHECK(wrong == 0);
  check_error(ThreadPool(-1).status(), StatusCode::invalid_argument,
              "threads: must be from 0 to 4096, but is -1");
}

TEST_CASE("The pool gives the serial bits", "[threads]") {
  ThreadPool pool(3);
  check_same_as_serial(pool.executor());
}

TEST_CASE("OpenMP gives the serial bits") {
#ifndef _OPENMP
  SKIP("this build has no OpenMP");
#endif
  check_concurrent(openmp_executor(3));
  check_same_as_serial(openmp_executor(3));
  CHECK(openmp_executor().tasks() >= 1);
}

TEST_CASE("Batch 1 has work for every task, even on a small map") {
  int last_count = 0;
  auto fork_join = [&](int count, Task task) {
    last_count = count;
    for (int i = 0; i < count; ++i) task(i);
  };
  const Layer layer({.input = {1, 8, 7, 7}, .outputs = 512});
  REQUIRE(layer.run(Isa::widest, Executor(8, fork_join)).ok());
  CHECK(last_count == 8);
}

}  // namespace
}  // namespace dcnops::test
