// Assertions that the unit tests share.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <string>
#include <string_view>

#include "support/layer.hpp"

namespace dcnops::test {

/// Runs the layer on each instruction set, asserts that this one ran, and compares the output.
inline void check_on_every_isa(const Layer& layer, const reference::Output& expected) {
  INFO(layer.problem.describe());
  for (const Isa isa : available_isas()) {
    INFO("on " << isa_name(isa));
    layer.output.bytes().poison();
    const Prepared prepared = layer.prepare(isa);
    REQUIRE(std::string(prepared.status.message()).empty());
    REQUIRE(prepared.isa == isa);
    REQUIRE(prepared.output == expected.shape);
    const Status status = prepared.run({});
    INFO(status.message());
    REQUIRE(status.ok());
    const std::string mismatch = layer.mismatch(expected);
    INFO(mismatch);
    REQUIRE(mismatch.empty());
  }
}

/// Holds both the kernels and the reference to values from elsewhere, given in NCHW order.
inline void check_values(const Layer& layer, const std::vector<float>& values) {
  reference::Output expected = layer.expected();
  REQUIRE(values.size() == expected.sums.size());
  double worst = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    reference::Sum& sum = expected.sums[i];
    const double excess = std::abs(sum.value - values[i]) - 1e-6 * sum.scale;
    if (!(excess <= worst)) worst = std::isnan(excess) ? HUGE_VAL : excess;
    sum.value = values[i];
  }
  INFO(layer.problem.describe());
  CHECK(worst == 0);
  check_on_every_isa(layer, expected);
}

inline void check_error(const Status& status, StatusCode code, std::string_view message) {
  CHECK(status.code() == code);
  CHECK(std::string(status.message()) == std::string(message));
}

}  // namespace dcnops::test
