// A Problem with tensors: it runs through the public API, and checks itself against the reference.
#pragma once

#include <functional>
#include <string>

#include "dcnops/core/executor.hpp"
#include "dcnops/core/status.hpp"
#include "dcnops/reference/tensor.hpp"
#include "support/problem.hpp"

namespace dcnops::test {

/// An operator that has been made, packed and planned. `run` calls nothing but its `run`.
struct Prepared {
  Status status;
  Isa isa = Isa::scalar;  // that the operator reports
  Shape output{};         // that its plan gives
  Bytes packed{}, workspace{};
  std::function<Status(const Executor&)> run{};
  std::string route{};    // as `route_name` gives it
  std::string product{};  // that a convolution reports for its packed weights
};

/// The RMS of the difference, over the RMS of `expected`.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected);

struct Layer {
  /// Random, with coordinates that are exact in float, so that the reference falls on the same
  /// side of each border. The output and v4's fillers start as NaN.
  explicit Layer(const Problem& problem, const Allocator& allocate = from_heap);

  /// The result refers to this layer's tensors. Its buffers have exactly the planned sizes.
  [[nodiscard]] Prepared prepare(Isa max_isa = Isa::widest, int tasks = 1) const;

  /// Make, pack, plan and run.
  Status run(Isa max_isa = Isa::widest, const Executor& executor = {}) const;

  /// The operator's one-call form.
  Status run_in_one_call(Isa max_isa = Isa::widest, const Executor& executor = {}) const;

  [[nodiscard]] reference::Output expected() const;

  /// Describes the first output that is further from `expected` than 1e-5 of its scale, and half's
  /// rounding and what a narrow product may add, or that differs from it in being finite. Empty if
  /// there is none.
  [[nodiscard]] std::string mismatch(const reference::Output& expected) const;

  Problem problem;
  Allocator allocate;
  // `offset` is also v4's offset_mask, attention's locations and sample's grid; `mask` is also
  // attention's weights. Those that the problem lacks are empty.
  Tensor input, offset, mask, weights, bias, output, references;
  Tensor offset_weights, offset_bias;  // of a module, which has no `offset` or `mask`
};

}  // namespace dcnops::test
