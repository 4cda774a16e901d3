// Tensors in channel blocks hold the same values as plain ones.
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <vector>

#include "dcnops/dcnops.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

std::vector<float> wave(std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = 2 * std::sin(static_cast<float>(i));
  return values;
}

TEST_CASE("An NCHW output may be in channel blocks") {
  const int block = GENERATE(3, 4, 8, 16);
  const Index groups = GENERATE(1, 2, 48);  // 2 starts groups inside a block, and 48 is depthwise
  const Index gap = GENERATE(0, 3);
  const Shape shape{2, 48, 5, 37}, kernel{48, 48 / groups, 1, 1}, offsets{2, 2, 5, 37};
  const auto x = wave(shape.size()), offset = wave(offsets.size()), weights = wave(kernel.size());
  const Index row = shape.w * block + gap, plane = shape.h * row + gap, image = 48 / block * plane;

  for (const Isa isa : available_isas()) {
    const auto run = [&](const View<float, Layout::nchw>& output) {
      const DeformTensors<float, Layout::nchw> t{{x, shape}, {offset, offsets}, {}, output};
      return deform_conv(t, {weights, kernel}, {}, {.groups = groups}, {}, isa);
    };
    std::vector<float> plain(shape.size()), blocked(static_cast<std::size_t>(2 * image), 7);
    std::vector<float> expected = blocked;
    REQUIRE(run({plain, shape}).ok());
    const Strides strides = gap == 0 ? Strides{} : Strides{image, plane, row, 1};
    REQUIRE(run({blocked, shape, strides, block}).ok());
    for (Index i = 0; i < std::ssize(plain); ++i) {
      const Index w = i % 37, h = i / 37 % 5, c = i / (37 * 5) % 48, n = i / (37 * 5 * 48);
      const Index at = n * image + c / block * plane + h * row + w * block + c % block;
      expected[static_cast<std::size_t>(at)] = plain[static_cast<std::size_t>(i)];
    }
    CHECK((blocked == expected));
    for (const int wrong : {0, -4, 1 << 24}) {
      CHECK(run({blocked, shape, {}, wrong}).code() == StatusCode::invalid_argument);
    }
    CHECK(run({std::span(plain).subspan(1), shape, {}, block}).code() ==
          StatusCode::buffer_too_small);
  }
}

TEST_CASE("The last block's padding is ignored in an input, and zeroed in an output", "[brief]") {
  // Five channels of two pixels, and a grid that swaps them.
  const std::vector<float> x{1, 2, 3, 4, 6, 7, 8, 9, 5, nan, inf, nan, 10, nan, nan, -inf};
  const std::vector<float> grid{1, 0, 0, 0};
  std::vector<float> y(16, nan);
  SampleTensors<float, Layout::nchw> t{
      {x, {1, 5, 1, 2}, {}, 4}, {grid, {1, 2, 1, 2}}, {y, {1, 5, 1, 2}, {}, 4}};
  require_ok(sample(t, {Coordinates::pixel}));
  CHECK(y == std::vector<float>{6, 7, 8, 9, 1, 2, 3, 4, 10, 0, 0, 0, 5, 0, 0, 0});

  t.grid.channel_block = 2;
  check_error(sample(t), StatusCode::invalid_argument,
              "grid: channel_block must be 1, or in NCHW from 1 to 16777215, but is 2");
  t.input.data = t.input.data.first(15);
  check_error(sample(t), StatusCode::buffer_too_small,
              "input: needs 16 elements, but the span has 15");
}

TEST_CASE("Channel blocks change no bit of any route's result") {
  const int block = GENERATE(4, 8, 16);
  for_every_route(static_cast<std::uint32_t>(block), [&](Problem problem) {
    if (problem.layout != Layout::nchw) return;
    problem.blocks = {};
    const Layer plain(problem);
    problem.blocks = {block, block, block, block};
    const Layer blocked(problem);
    for (const Layer* layer : {&plain, &blocked}) require_ok(layer->run());
    CHECK((blocked.output.values() == plain.output.values()));
    CHECK(blocked.output.gaps_intact());
  });
}

}  // namespace
}  // namespace dcnops::test
