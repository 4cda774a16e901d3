// Every operator against the reference, on seeded random problems.
#include <cstdlib>

#include "unit/check.hpp"

namespace dcnops::test {
namespace {

/// Fixed, unless DCNOPS_TEST_SEED says where to start. A failure prints its problem's seed.
std::uint32_t first_seed() {
  const char* const text = std::getenv("DCNOPS_TEST_SEED");
  return text == nullptr ? 0 : static_cast<std::uint32_t>(std::stoul(text));
}

void check_random(Op op, std::uint32_t count) {
  for (std::uint32_t i = 0; i < count; ++i) {
    const Layer layer(random_problem(op, first_seed() + i));
    check_on_every_isa(layer, layer.expected());
  }
}

TEST_CASE("DCNv1 and v2 agree with the reference", "[random]") { check_random(Op::conv, 200); }
TEST_CASE("DCNv3 agrees with the reference", "[random]") { check_random(Op::v3, 120); }
TEST_CASE("DCNv4 agrees with the reference", "[random]") { check_random(Op::v4, 120); }
TEST_CASE("Attention agrees with the reference", "[random]") { check_random(Op::attention, 120); }
TEST_CASE("Sampling agrees with the reference", "[random]") { check_random(Op::sample, 200); }

TEST_CASE("The one-call forms give the same bits as make, plan and run", "[brief]") {
  for (const Op op : all_ops) {
    for (std::uint32_t seed = 0; seed < 12; ++seed) {
      const Layer layer(random_problem(op, seed));
      INFO(layer.problem.describe());
      REQUIRE(layer.run().ok());
      const std::vector<float> expected = layer.output.values();
      layer.output.bytes().poison();
      REQUIRE(layer.run_in_one_call().ok());
      CHECK((layer.output.values() == expected));
    }
  }
}

TEST_CASE("Shapes beyond the random ones agree with the reference") {
  const Padding same{1, 1, 1, 1};
  const Problem problems[] = {
      // More outputs than a task holds sums for.
      {.input = {1, 20, 2, 3}, .outputs = 1600, .kernel = k3, .padding = same, .bias = true},
      // Several chunks, slices and strips.
      {.input = {1, 300, 5, 29}, .outputs = 3, .kernel = k3, .padding = same},
      {.input = {1, 3, 5, 401}, .outputs = 3, .kernel = k3, .padding = same},
      {.layout = Layout::nhwc, .input = {1, 9, 5, 99}, .outputs = 3, .kernel = k3, .padding = same},
      // Slices that share their taps, until the width or the offset group changes.
      {.input = {1, 276, 4, 5}, .outputs = 6, .kernel = k3, .groups = 3, .offset_groups = 2},
      {.input = {1, 128, 5, 6}, .outputs = 96, .kernel = k3, .padding = same, .groups = 32},
      // Groups that share a vector: with many points, in several passes, and without a frame.
      {.input = {1, 128, 5, 6}, .outputs = 128, .kernel = {5, 4}, .groups = 32, .bias = true},
      {.input = {1, 111, 90, 90}, .outputs = 148, .stride = {4, 4}, .groups = 37},
      {.input = {1, 70, 1, 99}, .outputs = 140, .groups = 70, .offset_groups = 2},
      // Too thin for a frame, and with rows longer than one task's copy.
      {.input = {1, 10, 2, 700}, .outputs = 5, .kernel = k3, .padding = same},
      {.input = {1, 10, 90, 1}, .outputs = 5, .kernel = k3, .padding = same},
      {.op = Op::sample, .input = {1, 2, 5, 5000}, .grid = {5, 400}},
      // So many channels that a frame would take too much memory.
      {.types = Types::half, .input = {1, 9000, 7, 7}, .outputs = 2, .stride = {3, 3}},
      // Large enough to be prefetched.
      {.op = Op::sample, .input = {2, 16, 90, 90}, .grid = {150, 150}},
      {.input = {1, 8, 9, 9}, .outputs = 8, .kernel = {7, 7}, .padding = {3, 3, 3, 3}},
      {.input = {1, 128, 5, 6}, .outputs = 64, .kernel = k3, .padding = same, .offset_groups = 16},
      {.input = {1, 512, 5, 4}, .outputs = 512, .kernel = k3, .padding = same, .groups = 512},
      {.op = Op::v3, .layout = Layout::nhwc, .input = {1, 256, 7, 7}, .kernel = k3, .logits = true},
      {.op = Op::v4, .input = {1, 32, 9, 9}, .kernel = {7, 7}, .groups = 2, .logits = true},
      // Too large to copy at once, or to widen to float.
      {.op = Op::sample, .input = {2, 37, 100, 130}, .grid = {30, 31}},
      {.op = Op::v3, .input = {1, 30, 100, 110}, .kernel = {1, 2}, .stride = {3, 3}, .groups = 3},
      {.op = Op::attention,
       .input = {1, 30, 1, 10000},
       .groups = 3,
       .levels = {{100, 100, 0, 2}},
       .grid = {1, 2500}},
      {.types = Types::half, .input = {1, 70, 90, 90}, .outputs = 2, .stride = {4, 4}},
      // So few samples that the input is not copied.
      {.op = Op::sample, .input = {2, 70, 30, 30}, .grid = {3, 5}},
      {.op = Op::attention,
       .input = {1, 192, 1, 84},
       .groups = 8,
       .logits = true,
       .levels = {{8, 8, 0, 3}, {4, 4, 64, 40}, {2, 2, 80, 3}},
       .grid = {1, 200}},
  };
  for (const Problem& problem : problems) {
    const Layer layer(problem);
    check_on_every_isa(layer, layer.expected());
  }
}

}  // namespace
}  // namespace dcnops::test
