// Races, for ThreadSanitizer to find. The unit tests of the pool run under it too.
#include <atomic>
#include <chrono>
#include <thread>

#include "dcnops/deform_conv.hpp"
#include "dcnops/isa.hpp"
#include "dcnops/thread_pool.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

TEST_CASE("Four threads share one operator, its packed weights and one pool", "[threads]") {
  const Problem p{.input = {2, 11, 9, 13}, .outputs = 18, .kernel = {3, 3}, .bias = true};
  const Layer layer(p);
  require_ok(layer.run());
  const std::vector<float> expected = layer.output.values();

  const auto op = make_deform_conv<float, nchw>(p.conv_params(), p.weights_shape());
  const Bytes packed = layer.prepare().packed;
  ThreadPool pool(3);
  std::atomic<int> right = 0;
  const auto work = [&] {
    const Bytes workspace(op->plan(p.input, pool.size())->workspace_bytes);
    for (int turn = 0; turn < 5; ++turn) {
      std::vector<float> y(expected.size());
      const DeformTensors<float, nchw> t{layer.input.view<const float, nchw>(),
                                         layer.offset.view<const float, nchw>(),
                                         layer.mask.view<const float, nchw>(),
                                         {y, p.output_shape()}};
      if (op->run(t, packed.span(), workspace.span(), pool.executor()) && y == expected) ++right;
    }
  };
  std::thread others[] = {std::thread(work), std::thread(work), std::thread(work)};
  work();
  for (std::thread& other : others) other.join();
  CHECK(right == 20);
}

TEST_CASE("Tasks that each have a thread write apart", "[threads]") {
  // Unlike a pool, this orders no task before another, so that any overlap shows as a race.
  auto spawn = [](int count, Task task) {
    std::vector<std::thread> threads;
    threads.reserve(static_cast<std::size_t>(count));
    for (int i = 0; i < count; ++i) threads.emplace_back(task, i);
    for (std::thread& thread : threads) thread.join();
  };
  const Problem conv{.input = {1, 7, 30, 101}, .outputs = 5, .kernel = {2, 2}};
  Problem v4 = conv, whole = as_module(conv);
  v4.op = Op::v4;
  whole.input.h = 10;
  for (Problem problem : {conv, v4, whole}) {
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
      problem.layout = layout;
      const Layer layer(problem);
      require_ok(layer.run());
      const std::vector<std::byte> serial = bits_of(layer.output);
      run_on(active_isa(), layer, Executor(5, spawn));
      CHECK(has_bits(layer.output, serial));
    }
  }
}

TEST_CASE("A pool wakes from sleep, and stops whether its threads sleep or not", "[threads]") {
  for (const int pause : {0, 0, 1, 20}) {
    ThreadPool pool(3);
    std::this_thread::sleep_for(std::chrono::milliseconds(pause));
    std::atomic<int> arrived = 0;
    const auto meet = [](void* context, int) noexcept {
      auto& count = *static_cast<std::atomic<int>*>(context);
      for (++count; count < 3;) std::this_thread::yield();
    };
    pool.executor()(3, {meet, &arrived});
    CHECK(arrived == 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(pause));
  }
}

}  // namespace
}  // namespace dcnops::test
