// A host that is compiled without OpenMP still gets its threads. It is a program of its own, since
// the adapter's inline functions differ with that flag.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

#include "dcnops/detail/ncnn/threads.hpp"

#ifdef _OPENMP
#error "this test must be compiled without OpenMP"
#endif

int main() {
  if (ncnn::get_cpu_count() < 2)
    return std::puts("skipped: the test of threads needs two CPUs") < 0;
  ncnn::Option options;
  options.num_threads = 2;
  struct {
    std::atomic<int> arrived = 0, met = 0;
  } tasks;
  const auto wait_for_the_other = [](void* context, int) noexcept {
    using Clock = std::chrono::steady_clock;
    auto& [arrived, met] = *static_cast<decltype(tasks)*>(context);
    const Clock::time_point end = Clock::now() + std::chrono::seconds(30);
    for (++arrived; arrived < 2 && Clock::now() < end;) std::this_thread::yield();
    if (arrived == 2) ++met;
  };
  dcnops::detail::in_ncnn::executor(options)(2, {wait_for_the_other, &tasks});
  if (tasks.met != 2) std::puts("without OpenMP, the tasks ran one after the other");
  return tasks.met == 2 ? 0 : 1;
}
