// Heap, stack and threads. This file replaces operator new for the whole program.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <new>

#include "dcnops/swish.hpp"
#include "dcnops/thread_pool.hpp"
#include "reliability/every.hpp"

namespace {

thread_local int allocations = 0;
thread_local bool heap_is_full = false;

void* allocate(std::size_t bytes, std::size_t alignment) noexcept {
  ++allocations;
  void* memory = nullptr;
  return heap_is_full || posix_memalign(&memory, alignment, bytes) != 0 ? nullptr : memory;
}

constexpr std::size_t usual = alignof(std::max_align_t);

}  // namespace

// By default, the other forms call these.
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (void* const memory = allocate(bytes, static_cast<std::size_t>(alignment))) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes) { return operator new (bytes, std::align_val_t{usual}); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }

namespace dcnops::test {
namespace {

/// Calls `function`, and asserts how often it asked for memory.
template <class Function>
Status allocating(int expected, Function function, bool refuse = false) {
  const int before = allocations;
  heap_is_full = refuse;
  const Status status = function();
  heap_is_full = false;
  const int count = allocations - before;
  CHECK(count == expected);
  return status;
}

TEST_CASE("run allocates nothing, and a one-call form once", "[resources]") {
  ThreadPool pool(2);
  for_every_variant(40, [&](const Problem& problem) {
    const Layer layer(problem);
    for_every_isa([&](Isa isa) {
      const Prepared prepared = layer.prepare(isa, pool.size());
      require_ok(allocating(0, [&] { return prepared.run({}); }));
      require_ok(allocating(0, [&] { return prepared.run(pool.executor()); }));
    });
    require_ok(allocating(1, [&] { return layer.run_in_one_call(); }));
  });
}

TEST_CASE("Swish of half makes no float copy, in place or not", "[resources]") {
  std::vector<half> x(Shape{1, 64, 160, 160}.size(), half(-1)), y(x.size());
  x.back() = half(1);
  for (std::vector<half>* output : {&y, &x}) {
    require_ok(allocating(0, [&] { return swish(x, *output); }));
    CHECK(output->front().bits == half(-0.269F).bits);
    CHECK(output->back().bits == half(0.731F).bits);
  }
}

TEST_CASE("A failed allocation gives a status, and writes nothing", "[resources]") {
  for (const Op op : all_ops) {
    const Layer layer(small_problem(op, 0));
    const std::vector<std::byte> before = bits_of(layer.output);
    const auto run = [&] { return layer.run_in_one_call(); };
    CHECK(allocating(1, run, true).code() == StatusCode::out_of_memory);
    CHECK(has_bits(layer.output, before));
  }
  const auto start = [] { return Status(ThreadPool(3).status()); };
  check_error(allocating(1, start, true), StatusCode::out_of_memory,
              "threads: could not allocate 3 handles");
}

TEST_CASE("Sizes that overflow or exceed their spans are refused before any allocation",
          "[resources][limits]") {
  constexpr Index most = (Index{1} << 24) - 99;
  for (const Op op : all_ops) {
    Layer layer(small_problem(op, 0));
    const Index c = layer.problem.input.c;
    const auto refusal = [&](const Shape& shape) {
      layer.input = layer.input.relabelled(shape, {});
      return allocating(0, [&] { return layer.run_in_one_call(); }).code();
    };
    CHECK(refusal({1, c, 1, Index{1} << 31}) == StatusCode::too_large);
    CHECK(refusal({most, most, most, most}) == StatusCode::too_large);
    CHECK(refusal({1, c, most, most}) ==
          (sizeof(std::size_t) > 4 ? StatusCode::buffer_too_small : StatusCode::too_large));
  }
}

TEST_CASE("A pool whose threads cannot start says so, and still works", "[resources]") {
#ifdef __GLIBC__
  pthread_attr_t usual_stack, impossible_stack;
  REQUIRE(pthread_getattr_default_np(&usual_stack) == 0);
  REQUIRE(pthread_attr_init(&impossible_stack) == 0);
  REQUIRE(pthread_attr_setstacksize(&impossible_stack, SIZE_MAX / 8 * 7 & ~std::size_t{0xffff}) ==
          0);
  REQUIRE(pthread_setattr_default_np(&impossible_stack) == 0);
  ThreadPool pool(3);
  REQUIRE(pthread_setattr_default_np(&usual_stack) == 0);
  check_error(pool.status(), StatusCode::thread_failure, "threads: the system started only 1 of 3");
  CHECK(pool.size() == 1);
  const Layer layer(small_problem(Op::conv, 0));
  require_ok(layer.run(Isa::widest, pool.executor()));
  CHECK(layer.mismatch(layer.expected()).empty());
#else
  SKIP("it takes glibc to make a thread fail to start");
#endif
}

TEST_CASE("A forked child can use a pool, and destroy it", "[resources]") {
  const Layer layer(small_problem(Op::conv, 0));
  const reference::Output expected = layer.expected();
  for (const int threads : {2, 8}) {
    auto pool = std::make_unique<ThreadPool>(threads);
    for (const useconds_t pause : {0U, 100'000U}) {  // the workers spin, and then sleep
      require_ok(layer.run(Isa::widest, pool->executor()));
      usleep(pause);
      const pid_t child = fork();
      if (child == 0) {
        alarm(60);
        layer.output.bytes().poison();
        const bool right =
            layer.run(Isa::widest, pool->executor()) && layer.mismatch(expected).empty();
        pool.reset();
        _exit(right ? 0 : 1);
      }
      int status = -1;
      waitpid(child, &status, 0);
      CHECK(status == 0);
    }
  }
}

/// Calls `function` on a new stack, and measures how much of it was written.
template <class Function>
std::ptrdiff_t stack_use(Function function) {
  const Bytes stack(256 * 1024);
  const std::byte* top = nullptr;
  auto body = [&] {
    top = static_cast<const std::byte*>(__builtin_frame_address(0));
    function();
  };
  const auto start = [](void* context) -> void* {
    (*static_cast<decltype(body)*>(context))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread{};
  REQUIRE(pthread_attr_init(&attributes) == 0);
  if (pthread_attr_setstack(&attributes, stack.span().data(), stack.span().size()) != 0) {
    SKIP("this system takes no stack from the heap");
  }
  REQUIRE(pthread_create(&thread, &attributes, start, &body) == 0);
  REQUIRE(pthread_join(thread, nullptr) == 0);
  pthread_attr_destroy(&attributes);
  const auto* deepest = reinterpret_cast<const std::uint64_t*>(stack.span().data());
  while (*deepest == UINT64_MAX) ++deepest;
  return top - reinterpret_cast<const std::byte*>(deepest);
}

TEST_CASE("A call takes under 32 KiB of stack, and a task under 16 KiB", "[resources]") {
  std::ptrdiff_t call = 0, task = 0;
  auto measured = [&](int count, Task run) {
    task = std::max(task, stack_use([&] {
                      for (int i = 0; i < count; ++i) run(i);
                    }));
  };
  std::vector<Problem> problems{{.input = {1, 20, 20, 20}, .outputs = 80, .kernel = {7, 7}}};
  for_every_variant(41, [&](const Problem& problem) {
    if (problem.border == Border::zero) problems.push_back(problem);
  });
  for (const Problem& problem : problems) {
    const Layer layer(problem);
    for_every_isa([&](Isa isa) {
      Status status;
      const Prepared prepared = layer.prepare(isa, 2);
      call = std::max(call, stack_use([&] { status = prepared.run({}); }));
      require_ok(status);
      require_ok(prepared.run(Executor(2, measured)));
    });
  }
  CHECK((call > task && task > 0));
  CHECK(call < 32 * 1024);
  CHECK(task < 16 * 1024);
}

}  // namespace
}  // namespace dcnops::test
