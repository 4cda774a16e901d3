// Small inputs that have broken other implementations, with values worked out by hand.
#include <limits>

#include "unit/check.hpp"

namespace dcnops::test {
namespace {

constexpr Padding pad1{1, 1, 1, 1};

/// The input counts 1, 2, 3...; the weights and the mask are 1 and the offsets 0.
Layer ramp(const Problem& problem) {
  Layer layer(problem);
  layer.input.fill([next = 0.0F]() mutable { return ++next; });
  layer.offset.fill([] { return 0.0F; });
  layer.mask.fill([] { return 1.0F; });
  layer.weights.fill([] { return 1.0F; });
  return layer;
}

/// Gives every pixel these channels, and `rest` in the others.
void set_channels(const Tensor& tensor, const std::vector<float>& channels, float rest = 0) {
  reference::for_each_element(tensor.shape(), [&](Index n, Index c, Index y, Index x) {
    const auto i = static_cast<std::size_t>(c);
    tensor.set(n, c, y, x, i < channels.size() ? channels[i] : rest);
  });
}

TEST_CASE("A sum over 3x3, with and without a mask, twice on one workspace", "[brief]") {
  const std::vector<float> sums{12, 21, 16, 27, 45, 33, 24, 39, 28};
  check_values(ramp({.input = {1, 1, 3, 3}, .kernel = k3, .padding = pad1, .mask = false}), sums);
  const Layer layer = ramp({.input = {1, 1, 3, 3}, .kernel = k3, .padding = pad1});
  check_values(layer, sums);
  const Prepared prepared = layer.prepare();
  for (int turn = 0; turn < 2; ++turn) {
    layer.output.bytes().poison();
    REQUIRE(prepared.run({}).ok());
    CHECK(layer.output.values() == sums);
  }
}

TEST_CASE("DCNv2 reads its points in row order, as (dy, dx)") {
  const Layer layer = ramp({.input = {1, 1, 3, 3}, .kernel = {2, 2}});
  layer.weights.assign({1, 10, 100, 1000});
  set_channels(layer.offset, {0, 0, 0.5F, -0.25F, 1, -0.5F, 0, 0});
  set_channels(layer.mask, {1, 0.5F, 1, 0});
  check_values(layer, {367.25F, 773.25F, 35.25F, 41.25F});
}

TEST_CASE("The first offset channel is dy in v2, and dx in v3 and v4") {
  for (const Op op : {Op::conv, Op::v3, Op::v4}) {
    const Layer layer = ramp({.op = op, .input = {1, 1, 3, 3}});
    set_channels(layer.offset, {1, 0, 1});
    check_values(layer, op == Op::conv ? std::vector<float>{4, 5, 6, 7, 8, 9, 0, 0, 0}
                                       : std::vector<float>{2, 3, 0, 5, 6, 0, 8, 9, 0});
  }
}

TEST_CASE("Offset groups are independent of weight groups") {
  const Layer two = ramp({.input = {1, 2, 1, 3}, .offset_groups = 2});
  two.input.assign({1, 2, 3, 11, 12, 13});
  set_channels(two.offset, {0, 0, 0, 1});
  check_values(two, {13, 15, 3});

  const Layer six = ramp({.input = {1, 6, 1, 3}, .outputs = 2, .groups = 2, .offset_groups = 3});
  six.input.assign({1, 2, 3, 11, 12, 13, 21, 22, 23, 31, 32, 33, 41, 42, 43, 51, 52, 53});
  set_channels(six.offset, {0, 0, 0, 1, 0, 2});
  check_values(six, {34, 37, 16, 128, 33, 0});
}

TEST_CASE("The four pads are separate") {
  check_values(ramp({.input = {1, 1, 3, 3}, .kernel = {2, 2}, .padding = {1, 0, 0, 1}}),
               {3, 5, 3, 12, 16, 9, 24, 28, 15});
}

TEST_CASE("A map may be smaller than the kernel, and a batch empty") {
  check_values(ramp({.input = {1, 1, 1, 2}, .kernel = k3, .padding = pad1}), {3, 3});
  const Prepared empty = Layer({.input = {0, 2, 5, 5}, .kernel = k3}).prepare();
  CHECK(empty.output == Shape{0, 1, 3, 3});
  CHECK(empty.run({}).ok());
}

TEST_CASE("Each border gives its values", "[brief]") {
  const Layer row = ramp({.op = Op::sample, .input = {1, 1, 1, 2}, .grid = {1, 5}});
  row.input.assign({4, 8});
  row.offset.assign({-1, -0.5F, 0.5F, 1.5F, 2, 0, 0, 0, 0, 0});
  check_values(row, {0, 2, 6, 4, 0});

  const auto check = [](Border border, const std::vector<float>& values) {
    const Layer column =
        ramp({.op = Op::sample, .border = border, .input = {1, 1, 3, 1}, .grid = {1, 9}});
    column.input.assign({10, 20, 30});
    column.offset.assign({0, 0, 0, 0, 0, 0, 0, 0, 0, -1.5F, -0.5F, 0, 2, 2.5F, 3, -inf, inf, nan});
    check_values(column, values);
  };
  check(Border::zero, {0, 5, 10, 30, 15, 0, 0, 0, 0});
  check(Border::clamp, {10, 10, 10, 30, 30, 30, 10, 30, 0});
  check(Border::clamp_inside, {0, 0, 10, 30, 30, 0, 0, 0, 0});
}

TEST_CASE("A NaN, infinite or huge offset contributes 0") {
  for (const float bad : {nan, inf, -inf, 3e38F, -3e38F, 0x1p31F, -0x1p31F}) {
    for (const Border border : {Border::zero, Border::clamp_inside}) {
      for (const Index axis : {0, 1}) {
        const Layer layer = ramp({.border = border, .input = {1, 1, 3, 3}});
        layer.offset.set(0, axis, 1, 1, bad);
        check_values(layer, {1, 2, 3, 4, 0, 6, 7, 8, 9});
      }
    }
  }
}

TEST_CASE("DCNv3 reads its points in column order, and scales the grid too") {
  const auto check = [](float scale, float dx, float dy, const std::vector<float>& values) {
    const Layer layer = ramp({.op = Op::v3,
                              .input = {1, 1, 3, 3},
                              .kernel = k3,
                              .padding = pad1,
                              .offset_scale = scale});
    set_channels(layer.mask, {0, 1});
    set_channels(layer.offset, {0, 0, dx, dy});
    check_values(layer, values);
  };
  check(1, 0, 0, {0, 1, 2, 0, 4, 5, 0, 7, 8});
  check(2, 0, 0, {0, 0, 1, 0, 0, 4, 0, 0, 7});
  check(1, 0.5F, -0.25F, {0.375F, 1.125F, 1.875F, 1.625F, 3.75F, 4.75F, 3.125F, 6.75F, 7.75F});
  check(2, 0.5F, -0.25F, {0, 0.5F, 1, 0, 2.5F, 3.5F, 0, 5.5F, 6.5F});
}

TEST_CASE("DCNv3 with stride 2 has an offset for each output pixel") {
  const Layer layer =
      ramp({.op = Op::v3, .input = {1, 1, 4, 4}, .kernel = k3, .stride = {2, 2}, .padding = pad1});
  set_channels(layer.mask, {0, 0, 0, 0, 1});
  check_values(layer, {1, 3, 9, 11});
}

TEST_CASE("DCNv4 applies no softmax and ignores its fillers") {
  const Layer layer = ramp({.op = Op::v4,
                            .layout = Layout::nhwc,
                            .input = {1, 1, 3, 3},
                            .kernel = k3,
                            .padding = pad1,
                            .fillers = 5});
  set_channels(layer.offset,
               {1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0},
               nan);
  check_values(layer, {4, 6, 0, 10, 12, 0, 16, 18, 0});
}

TEST_CASE("Attention's locations are (x, y), between each level's outer edges") {
  const Layer two = ramp({.op = Op::attention,
                          .input = {1, 1, 1, 5},
                          .levels = {{2, 2, 0, 1}, {1, 1, 4, 1}},
                          .grid = {1, 1}});
  two.input.assign({1, 2, 3, 4, 10});
  two.offset.assign({0.5F, 0.5F, 0.5F, 0.5F});
  two.mask.assign({0.25F, 0.75F});
  check_values(two, {8.125F});

  const Layer one =
      ramp({.op = Op::attention, .input = {1, 1, 1, 6}, .levels = {{2, 3, 0, 1}}, .grid = {1, 1}});
  one.offset.assign({0.5F, 0.25F});
  check_values(one, {2});
}

}  // namespace
}  // namespace dcnops::test
