// Every operator against the reference, on seeded random problems.
#include <cstdlib>

#include "reliability/every.hpp"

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

TEST_CASE("Every route agrees with the reference", "[random]") {
  for (std::uint32_t round = 0; round < 3; ++round) {
    for_every_route(first_seed() + 10 + round,
                    [](const Problem& problem) { check_route(route_of(problem), problem); });
  }
}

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

}  // namespace
}  // namespace dcnops::test
