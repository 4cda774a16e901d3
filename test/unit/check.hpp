// Assertions and constants that the unit tests share.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include "support/layer.hpp"

namespace dcnops::test {

inline constexpr float inf = std::numeric_limits<float>::infinity();
inline constexpr float nan = std::numeric_limits<float>::quiet_NaN();
inline constexpr Size2 k3{3, 3};
inline constexpr Layout nchw = Layout::nchw;
inline constexpr Index limit = Index{1} << 24;  // on each extent

/// Whether only the size of this build's pointers refuses it.
inline bool outgrows_pointers(const Status& status) {
  return sizeof(void*) == 4 && status.code() == StatusCode::too_large;
}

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

/// The same, for a problem that is meant to take this route.
inline void check_route(const std::string& route, const Problem& problem,
                        const Allocator& allocate = from_heap) {
  const Layer layer(problem, allocate);
  INFO(problem.describe());
  // Without vectors, no groups are clustered.
  if (available_isas().back() != Isa::scalar) CHECK(layer.prepare().route == route);
  check_on_every_isa(layer, layer.expected());
}

/// Holds both the kernels and the reference to values from elsewhere, given in NCHW order.
/// `fixed_scale` is for values that were computed in float: the tolerance is then absolute.
inline void check_values(const Layer& layer, const std::vector<float>& values,
                         bool fixed_scale = false) {
  reference::Output expected = layer.expected();
  REQUIRE(values.size() == expected.sums.size());
  int reference_errors = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    reference::Sum& sum = expected.sums[i];
    if (fixed_scale) sum.scale = 1;
    if (!(std::abs(sum.value - values[i]) <= 1e-5 * sum.scale)) ++reference_errors;
    sum.value = values[i];
  }
  INFO(layer.problem.describe());
  CHECK(reference_errors == 0);
  check_on_every_isa(layer, expected);
}

inline void check_error(const Status& status, StatusCode code, std::string_view message) {
  CHECK(status.code() == code);
  CHECK(std::string(status.message()) == std::string(message));
}

}  // namespace dcnops::test
