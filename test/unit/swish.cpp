// The stand-alone Swish and HardSwish.
#include "dcnops/swish.hpp"

#include <bit>
#include <cfloat>
#include <limits>

#include "dcnops/reference/activation.hpp"
#include "unit/check.hpp"

namespace dcnops::test {
namespace {

double exact_swish(float x, float alpha = 1) {
  return reference::activate(x, Activation::swish, alpha);
}

TEST_CASE("Swish is within 4 ULP wherever its result is normal") {
  std::vector<float> x;
  for (std::uint64_t bits = 0; bits < 0x100000000U; bits += 8191) {
    x.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  std::vector<float> y(x.size());
  for (const Isa isa : available_isas()) {
    REQUIRE(swish(x, y, 1, {}, isa).ok());
    double worst = 0;
    int wrong = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double exact = exact_swish(x[i]);
      if (std::isnan(exact) != std::isnan(y[i]) || (x[i] < 0 && y[i] > 0)) ++wrong;
      if (!std::isfinite(exact) || std::abs(exact) < FLT_MIN) continue;
      worst = std::fmax(worst, std::abs(y[i] - exact) / std::ldexp(1.0, std::ilogb(exact) - 23));
    }
    INFO(isa_name(isa));
    CHECK(worst <= 4);
    CHECK(wrong == 0);
  }
}

TEST_CASE("Swish gives the defined values at the ends of its range", "[brief]") {
  for (const Isa isa : available_isas()) {
    INFO(isa_name(isa));
    std::vector<float> v{inf, -inf, 65504, -65504, std::nanf(""), -18, -100};
    REQUIRE(swish(v, v, 1, {}, isa).ok());
    CHECK(std::vector(v.begin(), v.begin() + 4) == std::vector<float>{inf, 0, 65504, 0});
    CHECK(std::isnan(v[4]));
    CHECK(std::abs(v[5] + 2.7414e-7F) < 1e-11F);
    CHECK((v[6] <= 0 && v[6] > -1e-40F));
  }
}

TEST_CASE("Swish of every half is right in every lane") {
  constexpr std::size_t count = 65536;
  std::vector<half> x(count + 15);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = half::from_bits(static_cast<std::uint16_t>(i));
  for (const Isa isa : available_isas()) {
    INFO(isa_name(isa));
    std::vector<half> y = x;
    REQUIRE(swish(y, y, 1, {}, isa).ok());
    int wrong = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const double exact = exact_swish(static_cast<float>(x[i]));
      const double actual = static_cast<float>(y[i]);
      const double rounding = std::ldexp(1.001, std::max(std::ilogb(exact), -14) - 11);
      const bool right = std::isnan(exact)
                             ? std::isnan(actual)
                             : actual == exact || std::abs(actual - exact) <= rounding;
      if (!right) ++wrong;
    }
    std::vector<half> shifted(count);
    for (std::size_t shift = 1; shift < 16; ++shift) {
      REQUIRE(swish(std::span(x).subspan(shift, count), shifted, 1, {}, isa).ok());
      for (std::size_t i = 0; i < count; ++i) {
        const bool both_nan =
            (shifted[i].bits & 0x7fff) > 0x7c00 && (y[i + shift].bits & 0x7fff) > 0x7c00;
        if (!both_nan && shifted[i].bits != y[i + shift].bits) ++wrong;
      }
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("Swish with alpha and HardSwish agree with the reference at every length", "[brief]") {
  for (const Isa isa : available_isas()) {
    double worst = 0;
    for (std::size_t count = 0; count < 70; ++count) {
      std::vector<float> x(count), soft(count), hard(count), custom(count);
      for (std::size_t i = 0; i < count; ++i) x[i] = static_cast<float>(i) / 7 - 4;
      REQUIRE((swish(x, soft, -1.7F, {}, isa) && hard_swish(x, hard, 1.0F / 6, 0.5F, {}, isa) &&
               hard_swish(x, custom, 0.2F, 0.4F, {}, isa)));
      for (std::size_t i = 0; i < count; ++i) {
        const double error =
            std::abs(soft[i] - exact_swish(x[i], -1.7F)) +
            std::abs(hard[i] - reference::activate(x[i], Activation::hard_swish)) +
            std::abs(custom[i] - reference::activate(x[i], Activation::hard_swish, 0.2F, 0.4F));
        worst = std::isnan(error) ? 1 : std::fmax(worst, error);
      }
    }
    INFO(isa_name(isa));
    CHECK(worst < 2e-6);
  }
}

}  // namespace
}  // namespace dcnops::test
