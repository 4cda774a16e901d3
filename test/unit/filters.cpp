// Filters that are hard for a narrow product keep its bound, or get a wider one.
#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

#include "dcnops/dcnops.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

using Values = std::vector<float>;

constexpr Shape filter_shape{44, 72, 3, 3};
constexpr std::size_t filter_depth = 72 * 9;

/// The same on every platform, which std::normal_distribution is not.
Values gaussian(std::size_t count, std::uint32_t seed) {
  std::mt19937 bits(seed);
  const auto uniform = [&] { return static_cast<float>((bits() >> 8) + 1) * 0x1p-24F; };
  Values values(count);
  for (float& value : values) {
    value = std::sqrt(-2 * std::log(uniform()));
    value *= std::cos(6.2831853F * uniform());
  }
  return values;
}

/// `weight(Gaussian value, output, channel, point)` gives each one.
Values filter_from(
    const std::function<float(float, std::size_t, std::size_t, std::size_t)>& weight) {
  Values values = gaussian(filter_shape.size(), 1);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = weight(values[i], i / filter_depth, i % filter_depth / 9, i % 9);
  return values;
}

/// With unequal channels, of which the weak ones keep few weights.
Values pruned(float share) {
  const Values scales = gaussian(72, 2);
  Values values =
      filter_from([&](float g, auto, auto c, auto) { return g * std::exp(0.7F * scales[c]); });
  Values sorted = values;
  std::ranges::sort(sorted, {}, [](float w) { return std::abs(w); });
  const float least =
      std::abs(sorted[static_cast<std::size_t>(share * static_cast<float>(sorted.size()))]);
  std::ranges::replace_if(
      values, [&](float w) { return std::abs(w) < least; }, 0.0F);
  return values;
}

/// Each run of that many weights adds up to zero.
Values zero_sum(std::ptrdiff_t run) {
  Values values = gaussian(filter_shape.size(), 1);
  for (auto first = values.begin(); first != values.end(); first += run) {
    const float mean = std::accumulate(first, first + run, 0.0F) / static_cast<float>(run);
    std::for_each(first, first + run, [&](float& w) { w -= mean; });
  }
  return values;
}

Values near_identity(float spread, float level) {
  return filter_from([=](float g, auto o, auto c, auto point) {
    return spread * g + level + (o == c && point == 4 ? 1.0F : 0.0F);
  });
}

enum class Outcome { stays, widens, either };

struct HardFilter {
  const char* name;
  Values weights;
  Outcome outcome;
};

std::vector<HardFilter> hard_filters() {
  using enum Outcome;
  return {
      {"Gaussian", gaussian(filter_shape.size(), 1), stays},
      {"half pruned", pruned(0.5F), stays},
      {"mostly pruned", pruned(0.9F), stays},
      {"dead channels",
       filter_from([](float g, auto, auto c, auto) { return c % 4 == 0 ? g : g * 1e-40F; }), stays},
      {"one strong channel",
       filter_from([](float g, auto, auto c, auto) { return c == 3 ? 20 * g : g; }), either},
      {"near the identity", near_identity(0.02F, 0), either},
      {"the identity and a faint blur", near_identity(0, 0.003F), either},
      {"faint channels of one sign",
       filter_from([](float g, auto, auto c, auto) { return c < 18 ? g : 0.003F; }), either},
      {"heavy tails", filter_from([](float g, auto...) { return std::sinh(2 * g); }), either},
      {"zero sums", zero_sum(filter_depth), widens},
      {"zero sums in each channel", zero_sum(9), widens},
  };
}

/// With no zeros at the border and no mask, so that a level can cancel.
Problem unpadded() {
  return {.border = Border::clamp,
          .input = {1, 72, 6, 7},
          .outputs = 44,
          .kernel = k3,
          .mask = false,
          .spread = 0.5F};
}

std::vector<std::pair<const char*, Values>> ordinary_inputs() {
  const auto through = [](auto function) {
    Values values = gaussian(unpadded().input.size(), 3);
    std::ranges::transform(values, values.begin(), function);
    return values;
  };
  return {{"Gaussian", through([](float x) { return x; })},
          {"ReLU", through([](float x) { return std::max(x, 0.0F); })},
          {"SiLU", through([](float x) { return x / (1 + std::exp(-x)); })},
          {"a level of 3", through([](float x) { return x + 3; })},
          {"a level of 30", through([](float x) { return x + 30; })}};
}

TEST_CASE("A hard filter keeps the bound on ordinary input, if need be with a wider product",
          "[precision]") {
  const auto inputs = ordinary_inputs();
  for (const HardFilter& filter : hard_filters()) {
    INFO(filter.name);
    Layer layer(unpadded());
    layer.weights.assign(filter.weights);
    const auto output_for = [&](const Prepared& prepared, const Values& input) {
      require_ok(prepared.status);
      layer.input.assign(input);
      require_ok(prepared.run({}));
      return layer.output.values();
    };
    std::vector<Values> expected;
    expected.reserve(inputs.size());
    for (const Prepared full = layer.prepare(); const auto& input : inputs)
      expected.push_back(output_for(full, input.second));

    layer.problem.may_widen = true;
    for_every_product([&](Isa isa, const detail::Product& product) {
      layer.problem.product = &product;
      const Prepared prepared = layer.prepare(isa);
      if (filter.outcome != Outcome::either)
        CHECK(prepared.product ==
              (filter.outcome == Outcome::stays ? product_name(product.id) : "float32"));
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        INFO(inputs[i].first);
        CHECK(relative_error(output_for(prepared, inputs[i].second), expected[i]) <
              stated_bound(product));
      }
    });
  }
}

TEST_CASE("An operator reports the product that its packed weights need", "[precision][brief]") {
  const auto op = make_deform_conv<float, nchw>({.precision = Precision::bits8}, filter_shape);
  if (op->precision() != Precision::bits8) SKIP("this CPU has no 8-bit product");
  const auto wider = make_deform_conv<float, nchw>({.precision = Precision::bits16}, filter_shape);
  std::vector<std::byte> packed(op->packed_bytes());
  REQUIRE(op->pack(pruned(0.5F), {}, packed).ok());
  CHECK(op->precision(packed) == Precision::bits8);
  CHECK(std::string(op->product_name(packed)) == op->product_name());
  REQUIRE(op->pack(zero_sum(9), {}, packed).ok());
  CHECK(op->precision(packed) == wider->precision());
  CHECK(std::string(op->product_name(packed)) == wider->product_name());

  Problem p = unpadded();
  p.precision = Precision::bits8;
  const Layer layer(p);
  layer.weights.assign(zero_sum(9));
  layer.input.assign(ordinary_inputs().back().second);
  REQUIRE(layer.run().ok());
  const Values planned = layer.output.values();
  REQUIRE(layer.run_in_one_call().ok());
  CHECK((layer.output.values() == planned));
  Layer full = layer;
  full.problem.precision = Precision::full;
  REQUIRE(full.run().ok());
  CHECK(relative_error(planned, full.output.values()) < 0.02);
}

}  // namespace
}  // namespace dcnops::test
