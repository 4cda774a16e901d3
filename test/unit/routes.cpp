// Shapes beyond the random ones take the route that is meant for them, and agree with the
// reference.
#include <algorithm>

#include "unit/check.hpp"

namespace dcnops::test {
namespace {

constexpr Padding pad_1{1, 1, 1, 1};

TEST_CASE("A product has several chunks, slices, strips and ranges of panels") {
  const char* const framed = "product from framed slabs";
  // More outputs than a task holds sums for.
  check_route(
      framed,
      {.input = {1, 20, 2, 3}, .outputs = 1600, .kernel = k3, .padding = pad_1, .bias = true});
  check_route(framed, {.input = {1, 300, 5, 29}, .outputs = 3, .kernel = k3, .padding = pad_1});
  check_route(framed, {.input = {1, 3, 5, 401}, .outputs = 3, .kernel = k3, .padding = pad_1});
  check_route(framed, {.layout = Layout::nhwc,
                       .input = {1, 9, 5, 99},
                       .outputs = 3,
                       .kernel = k3,
                       .padding = pad_1});
  check_route(framed,
              {.input = {1, 8, 9, 9}, .outputs = 8, .kernel = {7, 7}, .padding = {3, 3, 3, 3}});
  // Slices that share their taps, until the width or the offset group changes.
  check_route(framed, {.input = {1, 276, 4, 5},
                       .outputs = 6,
                       .kernel = k3,
                       .padding = pad_1,
                       .groups = 3,
                       .offset_groups = 2});
  check_route(framed, {.input = {1, 128, 5, 6},
                       .outputs = 64,
                       .kernel = k3,
                       .padding = pad_1,
                       .offset_groups = 16});
}

TEST_CASE("Small weight groups share vectors, whatever their ratio") {
  const char* const framed = "clustered from framed slabs";
  check_route(
      framed,
      {.input = {1, 64, 5, 6}, .outputs = 32, .kernel = k3, .padding = pad_1, .groups = 32});
  check_route(framed, {.input = {1, 64, 5, 6},
                       .outputs = 64,
                       .kernel = {5, 4},
                       .padding = pad_1,
                       .groups = 32,
                       .bias = true});
  check_route(framed, {.input = {1, 37, 5, 6},
                       .outputs = 111,
                       .kernel = {5, 4},
                       .padding = pad_1,
                       .groups = 37,
                       .bias = true});
  // A cluster's outputs fill several vectors, and the last cluster is short.
  for (const Index multiplier : {5, 9, 13, 16}) {
    check_route(framed, {.input = {1, 23, 5, 6},
                         .outputs = 23 * multiplier,
                         .kernel = {5, 4},
                         .padding = pad_1,
                         .groups = 23,
                         .bias = true});
  }
  check_route("clustered from framed slabs in passes",
              {.input = {1, 74, 90, 90}, .outputs = 148, .stride = {3, 3}, .groups = 37});
  check_route("clustered from slabs",
              {.input = {1, 70, 1, 99}, .outputs = 140, .groups = 70, .offset_groups = 2});
  check_route(
      "depthwise from framed slabs",
      {.input = {1, 512, 5, 4}, .outputs = 512, .kernel = k3, .padding = pad_1, .groups = 512});
}

TEST_CASE("A map gets no frame if it is too thin, or if that would take too much memory") {
  check_route("product from slabs",
              {.input = {1, 10, 2, 700}, .outputs = 5, .kernel = k3, .padding = pad_1});
  check_route("product from slabs",
              {.input = {1, 10, 90, 1}, .outputs = 5, .kernel = k3, .padding = pad_1});
  // Its rows are also longer than one task's copy.
  check_route("sum from slabs", {.op = Op::sample, .input = {1, 5, 3, 5000}, .grid = {5, 400}});
  Problem many{.types = Types::half, .input = {1, 9615, 7, 7}, .outputs = 1, .kernel = k3};
  check_route("product from framed half slabs", many);
  many.input.c = 9616;
  check_route("product from slabs", many);
}

TEST_CASE("A large map is copied in passes, or kept in half") {
  check_route("sum from framed slabs in passes",
              {.op = Op::sample, .input = {2, 37, 100, 130}, .grid = {30, 31}});
  check_route(
      "sum from framed slabs in passes",
      {.op = Op::v3, .input = {1, 30, 100, 110}, .kernel = {1, 2}, .stride = {3, 3}, .groups = 3});
  check_route("sum from slabs in passes", {.op = Op::attention,
                                           .input = {1, 30, 1, 10000},
                                           .groups = 3,
                                           .levels = {{100, 100, 0, 2}},
                                           .grid = {1, 2500}});
  check_route("product from framed half slabs",
              {.types = Types::half, .input = {1, 70, 90, 90}, .outputs = 2, .stride = {2, 3}});
  // Large enough to be prefetched.
  check_route("sum from framed slabs",
              {.op = Op::sample, .input = {2, 16, 90, 90}, .grid = {150, 150}});
}

TEST_CASE("An input that is hardly sampled is not copied") {
  check_route("sum from planes", {.op = Op::sample, .input = {2, 70, 30, 30}, .grid = {3, 5}});
  check_route("product from planes", {.input = {1, 70, 64, 64}, .outputs = 9, .stride = {4, 4}});
  check_route("product from planes",
              {.input = {1, 7, 64, 64}, .outputs = 9, .kernel = {5, 4}, .stride = {16, 16}});
  check_route("clustered from planes", {.input = {1, 70, 64, 64},
                                        .outputs = 105,
                                        .kernel = k3,
                                        .stride = {16, 16},
                                        .groups = 35,
                                        .bias = true});
  check_route(
      "depthwise from planes",
      {.input = {1, 70, 64, 64}, .outputs = 70, .stride = {8, 8}, .groups = 70, .bias = true});
  check_route("sum from pixels", {.op = Op::attention,
                                  .input = {1, 192, 1, 84},
                                  .groups = 8,
                                  .logits = true,
                                  .levels = {{8, 8, 0, 3}, {4, 4, 64, 40}, {2, 2, 80, 3}},
                                  .grid = {1, 200}});
}

TEST_CASE("A few planes are sampled in runs, with the bits that tiles give") {
  std::uint32_t seed = 0;
  for (const Border border : {Border::zero, Border::clamp, Border::clamp_inside}) {
    for (const Types types : {Types::single, Types::half, Types::half_with_float_offsets}) {
      // The smallest map under the shortest run, and runs of several pieces.
      const bool is_small = ++seed % 2 == 0;
      Layer layer({.op = Op::sample,
                   .types = types,
                   .border = border,
                   .input = {2, 1 + seed % 4, is_small ? 2 : 31, is_small ? 2 : 45},
                   .grid = is_small ? Size2{4, 4} : Size2{61, 71},
                   .coordinates = static_cast<Coordinates>(seed / 2 % 3),
                   .seed = seed});
      layer.input.set(1, 0, 1, 0, nan);
      layer.offset.set(0, 1, 2, 1, nan);
      layer.offset.set(0, 0, 3, 3, -inf);
      REQUIRE(layer.prepare().route == "sum from few planes");
      check_on_every_isa(layer, layer.expected());
      Layer tiled = layer;
      tiled.problem.tuning.few_planes = 0;
      REQUIRE(tiled.prepare().route != "sum from few planes");
      for (const Isa isa : available_isas()) {
        REQUIRE(layer.run(isa).ok());
        const std::vector<float> in_runs = layer.output.values();
        REQUIRE(tiled.run(isa).ok());
        CHECK(std::ranges::equal(in_runs, tiled.output.values(), [](float a, float b) {
          return a == b || (std::isnan(a) && std::isnan(b));
        }));
      }
    }
  }
}

TEST_CASE("So are planes and outputs with gaps, a row at a time") {
  Layer layer({.op = Op::sample, .input = {2, 3, 9, 7}, .grid = {5, 19}, .gap = 3});
  const std::vector<float> grid = layer.offset.values();
  CHECK(layer.prepare().route != "sum from few planes");  // the grid's pairs are apart
  layer.offset = Tensor(layer.offset.shape(), {Layout::nhwc});
  layer.offset.assign(grid);
  CHECK(layer.prepare().route == "sum from few planes");
  check_on_every_isa(layer, layer.expected());
}

TEST_CASE("Images of a few pixels share a product's tile, and keep their bits") {
  for (const Size2 map : {Size2{1, 1}, {1, 3}, {5, 5}}) {
    for (const Precision precision : {Precision::full, Precision::bits8}) {
      // More images than one tile holds, and more columns than one chunk.
      Layer layer(
          {.types = map.w == 3 ? Types::half : Types::single,
           .layout = map.w == 1 && precision == Precision::full ? Layout::nhwc : Layout::nchw,
           .input = {100 / (map.h * map.w), 66, map.h, map.w},
           .outputs = 17,
           .kernel = k3,
           .padding = pad_1,
           .bias = true,
           .spread = 0.5F,
           .precision = precision});
      for (const Isa isa : available_isas()) {
        layer.problem.tuning = {};
        REQUIRE(layer.run(isa).ok());
        const std::vector<float> alone = layer.output.values();
        layer.output.bytes().poison();
        layer.problem.tuning.joined_outputs = 17;
        REQUIRE(layer.prepare(isa).route.starts_with("joined product"));
        auto backwards = [](int count, Task task) {
          while (count > 0) task(--count);
        };
        REQUIRE(layer.run(isa, Executor(3, backwards)).ok());
        CHECK((layer.output.values() == alone));
      }
    }
  }
  check_route("joined product in place",
              {.input = {3, 5, 30, 30}, .outputs = 130, .stride = {14, 14}});
  check_route("joined product from slabs",
              {.input = {3, 5, 3, 3}, .outputs = 130, .kernel = k3, .padding = pad_1});
}

TEST_CASE("A softmax spans more points and channels than are held at once") {
  check_route("sum from framed slabs", {.op = Op::v3,
                                        .layout = Layout::nhwc,
                                        .input = {1, 256, 7, 7},
                                        .kernel = k3,
                                        .logits = true});
  check_route(
      "sum from framed slabs",
      {.op = Op::v4, .input = {1, 32, 9, 9}, .kernel = {7, 7}, .groups = 2, .logits = true});
}

}  // namespace
}  // namespace dcnops::test
