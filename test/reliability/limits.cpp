// Sizes at and past the limits, and empty ones.
#include <limits>

#include "dcnops/dcnops.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

TEST_CASE("Empty batches, grids and queries succeed without a workspace", "[limits]") {
  for_every_variant(30, [](Problem problem) {
    const bool has_grid = problem.op == Op::attention || problem.op == Op::sample;
    (has_grid && problem.border == Border::clamp ? problem.grid.w : problem.input.n) = 0;
    const Layer layer(problem);
    const Prepared prepared = layer.prepare();
    require_ok(prepared.status);
    CHECK(prepared.output == problem.output_shape());
    CHECK(prepared.workspace.span().empty());
    require_ok(prepared.run({}));
    require_ok(layer.run_in_one_call());
  });
}

TEST_CASE("Plans accept the largest extent and refuse the next", "[limits]") {
  const auto check = [](auto plan, Index first_refused = limit) {
    // With 32-bit pointers, the limit on elements comes before the one on counts.
    const bool fits = sizeof(std::size_t) > 4 || first_refused == limit;
    CHECK(plan(first_refused - 1).status().code() ==
          (fits ? StatusCode::ok : StatusCode::too_large));
    for (const Index extent : {first_refused, Index{1} << 32, std::numeric_limits<Index>::max()}) {
      CHECK(plan(extent).status().code() == StatusCode::too_large);
    }
    for (const Index extent : {Index{-1}, std::numeric_limits<Index>::min()}) {
      CHECK(plan(extent).status().code() == StatusCode::invalid_argument);
    }
  };
  const auto conv = make_deform_conv<float, Layout::nhwc>({}, {1, 1, 1, 1});
  const auto v3 = make_dcn_v3<float>({.kernel = {1, 1}});
  const auto grid = make_sample<float, Layout::nhwc>();
  const auto attention = make_deform_attention<float>({});
  for (Index Shape::*axis : {&Shape::n, &Shape::c, &Shape::h, &Shape::w}) {
    const auto shape = [axis](Index extent) {
      Shape s{1, 1, 1, 1};
      s.*axis = extent;
      return s;
    };
    check([&](Index extent) { return v3->plan(shape(extent)); });
    check([&](Index extent) { return grid->plan(shape(extent), {1, 1}); });
    if (axis == &Shape::c) continue;  // the weights fix them
    check([&](Index extent) { return conv->plan(shape(extent)); });
  }
  const Index counts = Index{1} << 31;
  check([&](Index extent) { return grid->plan({1, 1, 1, 1}, {extent, 1}); }, counts);
  check([&](Index extent) { return attention->plan({1, extent, 1}, 1); }, counts);
  check([&](Index extent) { return attention->plan({1, 1, 1}, extent); }, counts);
}

TEST_CASE("Sizes that overflow 32 bits are refused before any write", "[limits][brief]") {
  // In 32 bits each of these counts wraps around to 0, which any span would serve.
  constexpr Index side = 1 << 16;
  constexpr StatusCode refusal =
      sizeof(std::size_t) == 4 ? StatusCode::too_large : StatusCode::buffer_too_small;
  for (const Op op : all_ops) {
    Layer layer(small_problem(op, 0));
    const std::vector<std::byte> before = bits_of(layer.output);
    const Shape shape = layer.input.shape();
    const Shape huge = op == Op::attention ? Shape{shape.n * side, shape.c, 1, side}
                                           : Shape{shape.n, shape.c, side, side};
    layer.input = layer.input.relabelled(huge, {});
    CHECK(layer.run_in_one_call().code() == refusal);
    CHECK(has_bits(layer.output, before));
  }

  std::vector<float> x(2), grid(2), y(1, 7);
  SampleTensors<float, nchw> t{{x, {1, 1, 2, 1}}, {grid, {1, 2, 1, 1}}, {y, {1, 1, 1, 1}}};
  t.input.strides = {1, 1, side * side, 1};
  CHECK(sample(t).code() == refusal);
  CHECK(y[0] == 7);

  // Neither the weights nor an output that padding enlarges have a span yet.
  const auto fits = [](const Status& status) {
    CHECK(status.code() == (sizeof(std::size_t) == 4 ? StatusCode::too_large : StatusCode::ok));
  };
  fits(make_deform_conv<float, nchw>({}, {side, side, 1, 1}).status());
  const auto padded =
      make_deform_conv<float, nchw>({.padding = {0, 0, side - 1, side - 1}}, {1, 1, 1, 1});
  fits(padded->plan({1, 1, 1, 1}).status());
}

TEST_CASE("The largest workspace does not wrap around in 32 bits", "[limits][brief]") {
  const Shape input{1, 64, 1448, 1448};  // just below 2^27 elements
  const auto conv = make_deform_conv<float, nchw>({.stride = {8, 8}}, {2048, 64, 3, 3});
  const auto bytes = [&](int tasks) -> std::uint64_t {
    const Result<Plan> plan = conv->plan(input, tasks);
    require_ok(plan.status());
    return plan->workspace_bytes;
  };
  CHECK(bytes(1) > input.size() * sizeof(float));
  CHECK(bytes(Executor::max_tasks) == bytes(1) + (Executor::max_tasks - 1) * (bytes(2) - bytes(1)));
}

TEST_CASE("An offset_scale that could overflow the grid is refused", "[limits]") {
  require_ok(make_dcn_v3<float>({.offset_scale = -0x1.fffffep23F}).status());
  for (const float scale : {0x1p24F, -3e38F}) {
    check_error(make_dcn_v3<float>({.offset_scale = scale}).status(), StatusCode::too_large,
                "offset_scale: its magnitude must be below 16777216");
  }
}

}  // namespace
}  // namespace dcnops::test
