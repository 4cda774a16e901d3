// Checks that need no reference, and so would catch a mistake that it shares with the kernels.
#include <numeric>
#include <random>

#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

using reference::for_each_element;

/// A layer of small whole numbers. Their sums are exact in float, in whatever order.
Layer whole_numbers(Problem problem) {
  problem.logits = false;
  problem.activation = Activation::none;
  problem.alpha = problem.beta = std::nullopt;
  Layer layer(problem);
  std::mt19937 bits(problem.seed);
  for (const Tensor& tensor : {layer.input, layer.offset, layer.mask, layer.weights, layer.bias}) {
    tensor.fill([&] { return static_cast<float>(bits() % 5) - 2; });
  }
  return layer;
}

/// The input, padded as the border says.
float pixel(const Layer& layer, Index n, Index c, Index y, Index x) {
  const Shape& shape = layer.input.shape();
  const Index row = std::clamp<Index>(y, 0, shape.h - 1);
  const Index column = std::clamp<Index>(x, 0, shape.w - 1);
  const bool counts = layer.problem.border == Border::clamp || (row == y && column == x);
  return counts ? layer.input.get(n, c, row, column) : 0;
}

/// A plain convolution of the input moved by (dy, dx). That of v3 and v4 is a box filter.
Tensor convolution(const Layer& layer, Index dy, Index dx) {
  const Problem& p = layer.problem;
  const bool conv = p.op == Op::conv;
  const Index channels = conv ? p.input.c / p.groups : 1;
  const Index outputs = conv ? p.outputs / p.groups : 1;
  Tensor result(p.output_shape(), {.is_half = p.types != Types::single});
  for_each_element(result.shape(), [&](Index n, Index o, Index ho, Index wo) {
    float sum = p.bias ? layer.bias.get(0, o, 0, 0) : 0;
    for_each_element({1, channels, p.kernel.h, p.kernel.w}, [&](Index, Index c, Index i, Index j) {
      const Index y = ho * p.stride.h - p.padding.top + i * p.dilation.h + dy;
      const Index x = wo * p.stride.w - p.padding.left + j * p.dilation.w + dx;
      sum += (conv ? layer.weights.get(o, c, i, j) : 1) *
             pixel(layer, n, o / outputs * channels + c, y, x);
    });
    result.set(n, o, ho, wo, sum);
  });
  return result;
}

void check_convolution(Problem p, Index dy, Index dx) {
  p.offset_scale = 1;
  p.remove_center = false;
  const Layer layer = whole_numbers(p);
  layer.mask.fill([] { return 1.0F; });
  for_each_element(layer.offset.shape(), [&](Index n, Index c, Index y, Index x) {
    const Index slot = p.op == Op::v4 ? c % (3 * p.points()) : c;
    const Index offset = (slot % 2 == 0) == (p.op == Op::conv) ? dy : dx;
    const bool is_mask = p.op == Op::v4 && slot >= 2 * p.points();
    layer.offset.set(n, c, y, x, is_mask ? 1 : static_cast<float>(offset));
  });
  layer.offset_weights.fill([] { return 0.0F; });
  layer.offset_bias.fill(
      [&, c = 0]() mutable { return static_cast<float>(c++ % 2 == 0 ? dy : dx); });
  const std::vector<float> expected = convolution(layer, dy, dx).values();
  for_every_isa([&](Isa isa) {
    run_on(isa, layer);
    CHECK((layer.output.values() == expected));
  });
}

bool has_window(Op op) { return op != Op::attention && op != Op::sample; }

TEST_CASE("Zero offsets give a plain convolution", "[identities]") {
  for_every_variant(10, [](const Problem& p) {
    if (has_window(p.op)) check_convolution(p, 0, 0);
  });
}

/// Sampling and attention, as a copy of an 8 x 4 map moved by (dy, dx).
void check_shifted_copy(Problem p, Index dy, Index dx) {
  const bool attention = p.op == Op::attention;
  p.input.h = 8;
  p.input.w = 4;
  p.grid = {8, 4};
  p.coordinates = Coordinates::pixel;
  const Layer image = whole_numbers({.border = p.border, .input = p.input});
  if (attention) {
    p.input.h = p.grid.h = 1;
    p.input.w = p.grid.w = 32;
    p.levels = {{8, 4, 0, 1}};
    p.origin = detail::Origin::window;
  }
  const Layer layer = whole_numbers(p);
  layer.input.assign(image.input.values());
  layer.mask.fill([] { return 1.0F; });
  std::vector<float> places, expected;
  for_each_element({p.input.n, 2 * p.groups, 8, 4}, [&](Index, Index c, Index y, Index x) {
    const auto at = static_cast<float>(c % 2 == 0 ? x + dx : y + dy);
    places.push_back(attention ? (at + 0.5F) / (c % 2 == 0 ? 4.0F : 8.0F) : at);
  });
  layer.offset.assign(places);
  for_each_element(image.input.shape(), [&](Index n, Index c, Index y, Index x) {
    expected.push_back(pixel(image, n, c, y + dy, x + dx));
  });
  for_every_isa([&](Isa isa) {
    run_on(isa, layer);
    CHECK((layer.output.values() == expected));
  });
}

TEST_CASE("Whole-pixel offsets give a shift", "[identities]") {
  for_every_variant(11, [](const Problem& p) {
    const Index dy = p.seed % 2 == 0 ? 2 : -1;
    has_window(p.op) ? check_convolution(p, dy, -dy - 2) : check_shifted_copy(p, dy, -dy);
  });
}

TEST_CASE("NCHW gives the values of NHWC", "[identities]") {
  for_every_variant(12, [](Problem p) {
    if (p.layout != Layout::nchw) return;
    const Layer planar(p);
    p.layout = Layout::nhwc;
    const Layer pixels(p);  // the same seed, and so the same values
    for_every_isa([&](Isa isa) {
      run_on(isa, planar);
      run_on(isa, pixels);
      CHECK((planar.output.values() == pixels.output.values()));
    });
  });
}

std::vector<float> image_of(const Tensor& batch, Index n) {
  const std::vector<float> all = batch.values();
  const auto size =
      static_cast<std::ptrdiff_t>(std::ssize(all) / std::max<Index>(batch.shape().n, 1));
  const auto first = all.begin() + static_cast<std::ptrdiff_t>(n) * size;
  return {first, first + size};
}

TEST_CASE("A batch gives the values of its images one by one", "[identities]") {
  for_every_variant(13, [](Problem p) {
    p.input.n = 2;
    const Layer batch(p);
    p.input.n = 1;
    std::vector<Layer> images;
    for (Index n = 0; n < 2; ++n) {
      Layer& image = images.emplace_back(p);
      image.weights = batch.weights;
      image.bias = batch.bias;
      image.offset_weights = batch.offset_weights;
      image.offset_bias = batch.offset_bias;
      for (const auto tensor : {&Layer::input, &Layer::offset, &Layer::mask, &Layer::references}) {
        (image.*tensor).assign(image_of(batch.*tensor, n));
      }
    }
    for_every_isa([&](Isa isa) {
      run_on(isa, batch);
      for (Index n = 0; const Layer& image : images) {
        run_on(isa, image);
        CHECK((image.output.values() == image_of(batch.output, n++)));
      }
    });
  });
}

void check_any_tasks(const Problem& problem) {
  std::mt19937 bits(problem.seed);
  auto shuffled = [&](int count, Task task) {
    std::vector<int> order(static_cast<std::size_t>(count));
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), bits);
    for (const int index : order) task(index);
  };
  const Layer layer(problem);
  for_every_isa([&](Isa isa) {
    run_on(isa, layer);
    const std::vector<std::byte> serial = bits_of(layer.output);
    const Prepared prepared = layer.prepare(isa, 64);
    for (const int tasks : {2, 3, 7, 64}) {
      INFO(tasks << " tasks");
      layer.output.bytes().poison();
      require_ok(prepared.run(Executor(tasks, shuffled)));
      CHECK(has_bits(layer.output, serial));
    }
  });
}

TEST_CASE("The bits are the same for 1, 2, 3, 7 and 64 tasks, in any order", "[identities]") {
  std::uint32_t turn = 0;
  for_every_variant(14, [&](const Problem& problem) {
    if (turn++ % 4 == 0) check_any_tasks(problem);  // each workspace is tens of megabytes
  });
  // Many tiles in several strips, and single tiles whose outputs are shared out.
  check_any_tasks({.input = {1, 3, 7, 400}, .outputs = 5, .kernel = {2, 2}});
  check_any_tasks({.input = {1, 160, 3, 4}, .outputs = 160, .kernel = {3, 3}, .groups = 40});
  check_any_tasks({.op = Op::sample, .input = {2, 3, 9, 9}, .grid = {70, 71}});
  check_any_tasks({.input = {1, 40, 3, 4}, .outputs = 300, .kernel = {3, 3}});
}

}  // namespace
}  // namespace dcnops::test
