// Loops over every variant of every operator, for the promises that have no exceptions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "support/routes.hpp"
#include "support/twins.hpp"
#include "unit/check.hpp"

namespace dcnops::test {

/// Calls `check(problem)` for each operator, type, layout and border, with random shapes.
/// Each `round` has other shapes.
template <class Check>
void for_every_variant(std::uint32_t round, Check check) {
  std::uint32_t seed = 1000 * (round + 1);
  const auto vary = [&](auto make) {
    for (const Types types : {Types::single, Types::half, Types::half_with_float_offsets}) {
      for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
        for (const Border border : {Border::zero, Border::clamp, Border::clamp_inside}) {
          Problem problem = make(seed);
          if (problem.op == Op::attention && layout == Layout::nchw) continue;
          if (problem.is_module && types == Types::half_with_float_offsets) continue;
          ++seed;
          problem.types = types;
          problem.layout = layout;
          problem.border = border;
          INFO(problem.describe());
          check(problem);
        }
      }
    }
  };
  for (const Op op : all_ops) vary([op](std::uint32_t each) { return small_problem(op, each); });
  vary(small_module);
}

/// Calls `check(problem)` with a small random problem for each route, and asserts that all were
/// found.
template <class Check>
void for_every_route(std::uint32_t round, Check check) {
  const std::vector<Problem> problems = problem_for_each_route(round);
  CHECK(problems.size() == all_routes().size());
  for (const Problem& problem : problems) {
    INFO(route_of(problem) << ": " << problem.describe());
    check(problem);
  }
}

/// Calls `check(isa)` for each instruction set of this CPU.
template <class Check>
void for_every_isa(Check check) {
  for (const Isa isa : available_isas()) {
    INFO("on " << isa_name(isa));
    check(isa);
  }
}

/// Calls `check(isa, product)` for each real narrow product of this CPU, and for every twin.
template <class Check>
void for_every_product(Check check) {
  for_every_isa([&](Isa isa) {
    for (const detail::Product* product : real_products(isa)) {
      INFO(product_name(product->id));
      check(isa, *product);
    }
  });
  for (const detail::Product* twin : twins()) {
    INFO("the twin of " << product_name(twin->id));
    check(available_isas().back(), *twin);
  }
}

/// Of its `relative_error`, as the manual has it.
inline double stated_bound(const detail::Product& product) {
  if (product.precision() == Precision::bits8) return 0.02;
  return product.encoding == detail::Encoding::halves ? 0.003 : 0.0005;
}

inline void require_ok(const Status& status) {
  INFO(status.message());
  REQUIRE(status.ok());
}

/// Runs the layer on an output of NaN, and asserts that `isa` ran.
inline void run_on(Isa isa, const Layer& layer, const Executor& executor = {}) {
  layer.output.bytes().poison();
  const Prepared prepared = layer.prepare(isa, executor.tasks());
  require_ok(prepared.status);
  REQUIRE(prepared.isa == isa);
  if (layer.problem.product != nullptr)
    REQUIRE(prepared.product == product_name(layer.problem.product->id));
  require_ok(prepared.run(executor));
}

inline void check_output(const Layer& layer) {
  const std::string mismatch = layer.mismatch(layer.expected());
  INFO(mismatch);
  CHECK(mismatch.empty());
}

inline std::vector<std::byte> bits_of(const Tensor& tensor) {
  return {tensor.bytes().span().begin(), tensor.bytes().span().end()};
}

inline bool has_bits(const Tensor& tensor, const std::vector<std::byte>& bits) {
  return std::equal(bits.begin(), bits.end(), tensor.bytes().span().begin());
}

}  // namespace dcnops::test
