// Swish on every float. The bound that this checks stands beside the function.
#include <bit>
#include <cfloat>
#include <cstdio>

#include "dcnops/swish.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

constexpr std::size_t block = 4096;

/// exp's argument is cut where it no longer matters, to avoid its slow paths.
double exact_swish(double x) {
  if (x < -700) return 0;
  if (std::abs(x) < 0x1p-60) return x / 2;
  return x > 50 ? x : x / (1 + std::exp(-x));
}

/// The exact results for a block of consecutive floats.
struct Block {
  explicit Block(std::uint32_t bits) {
    for (std::size_t i = 0; i < block; ++i) {
      x[i] = std::bit_cast<float>(bits++);
      exact[i] = exact_swish(x[i]);
    }
  }
  float x[block];
  double exact[block];
};

struct Errors {
  double ulps = 0, absolute = 0;  // where the result is a normal float, and where it is less
  std::int64_t broken_rules = 0;

  void add(float x, float actual, double exact) {
    if (std::isnan(x) != std::isnan(actual) || (x < 0 && actual > 0)) ++broken_rules;
    if (std::isnan(x) || actual == exact) return;
    const double error = std::abs(actual - exact);
    if (std::abs(exact) < FLT_MIN) {
      absolute = std::max(absolute, error);
    } else {
      const auto power =
          std::bit_cast<double>(std::bit_cast<std::uint64_t>(exact) & 0x7ffULL << 52);
      if (!(error * 0x1p23 <= ulps * power)) ulps = error * 0x1p23 / power;
    }
  }
};

TEST_CASE("Swish is within 4 ULP on all floats", "[sweep]") {
  const std::vector<Isa> isas = available_isas();
  for (auto isa = isas.rbegin(); isa != isas.rend(); ++isa) {
    Errors errors;
    for (std::uint64_t first = 0; first < 0x100000000U; first += block) {
      const Block in(static_cast<std::uint32_t>(first));
      float y[block];
      if (!swish(in.x, y, 1, {}, *isa)) FAIL("swish was refused");
      for (std::size_t i = 0; i < block; ++i) errors.add(in.x[i], y[i], in.exact[i]);
    }
    std::printf("swish on %s: %.2f ULP, and %.1e where the result is subnormal\n", isa_name(*isa),
                errors.ulps, errors.absolute);
    std::fflush(stdout);
    CHECK(errors.ulps <= 4);
    CHECK(errors.absolute <= 4 * FLT_TRUE_MIN);
    CHECK(errors.broken_rules == 0);
  }
}

}  // namespace
}  // namespace dcnops::test
