// DCNv2 as a layer of an inference engine, here a made-up one. docs/embedding.md explains it.
#include <cstdio>
#include <dcnops/any.hpp>
#include <thread>
#include <vector>

using namespace dcnops;

// The engine: tensors whose channels are padded, an arena, and a parallel loop.
struct Blob {
  Blob(int channels, int height, int width, float value)
      : c(channels),
        h(height),
        w(width),
        step((h * w + 3) / 4 * 4),
        data(static_cast<std::size_t>(c * step), value) {}
  int c, h, w, step;
  std::vector<float> data;
};

struct Engine {
  static void parallel_for(int count, void (*function)(void*, int), void* context) {
    std::vector<std::thread> workers;
    for (int i = 1; i < count; ++i) workers.emplace_back(function, context, i);
    function(context, 0);
    for (std::thread& worker : workers) worker.join();
  }
  int threads = 2;
  std::vector<std::byte> arena{};
};

// 1. Wrap its tensors. Nothing is copied, and the format could as well come from the model.
constexpr Format format{Type::float32, Layout::nchw};

template <class Byte>
AnyView<Byte> view(std::span<Byte> data, const Blob& b) {
  return {data, format, {1, b.c, b.h, b.w}, {b.c * b.step, b.step, b.w, 1}};
}
AnyInput input(const Blob& b) { return view(std::as_bytes(std::span(b.data)), b); }

class DcnLayer {
 public:
  // 2. Make and pack at load. The original weights are not needed afterwards.
  Status load(const DeformConvParams& params, const Shape& shape, const AnyWeights& weights) {
    const auto made = make_any_deform_conv<float>(params, shape, {.input = format});
    if (!made) return made.status();
    op_ = *made;
    packed_.resize(op_.packed_bytes());
    return op_.pack(weights, packed_);
  }

  // 3. Plan at resize: the output's shape, and the bytes to reserve in the arena.
  Result<Plan> resize(const Engine& engine, const Blob& x) const {
    return op_.plan(input(x).shape, engine.threads);
  }

  // 4. Run on the engine's threads, in the engine's memory.
  Status run(Engine& engine, const Blob& x, const Blob& offset, const Blob& mask, Blob& y) const {
    const auto fork_join = [](int count, Task task) {
      Engine::parallel_for(count, task.function, task.context);
    };
    return op_.run(
        {input(x), input(offset), input(mask), view(std::as_writable_bytes(std::span(y.data)), y)},
        packed_, engine.arena, {engine.threads, fork_join});
  }

 private:
  AnyDeformConv op_;
  std::vector<std::byte> packed_;
};

int fail(const Status& status) {
  std::fprintf(stderr, "%s\n", status.message());
  return 1;
}

int main() {
  Engine engine;
  DcnLayer layer;
  const std::vector<float> weights(2 * 9, 1), bias{0.25F};
  const Status loaded =
      layer.load({.padding = {1, 1, 1, 1}}, {1, 2, 3, 3},
                 {std::as_bytes(std::span(weights)), std::as_bytes(std::span(bias))});
  if (!loaded) return fail(loaded);

  const Blob x(2, 5, 5, 1), offset(18, 5, 5, 0.5F), mask(9, 5, 5, 1);
  const Result<Plan> plan = layer.resize(engine, x);
  if (!plan) return fail(plan.status());
  engine.arena.resize(plan->workspace_bytes);
  const auto [n, c, h, w] = plan->output;
  Blob y(static_cast<int>(c), static_cast<int>(h), static_cast<int>(w), 0);
  if (const Status ran = layer.run(engine, x, offset, mask, y); !ran) return fail(ran);

  // On each axis, the corner's taps lie at -0.5, 0.5 and 1.5: half of the first is outside.
  std::printf("corner %g, centre %g\n", y.data[0], y.data[12]);
  return y.data[0] == 2 * 2.5F * 2.5F + 0.25F && y.data[12] == 2 * 9 + 0.25F ? 0 : 1;
}
