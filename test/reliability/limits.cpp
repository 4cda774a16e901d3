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
    require_ok(plan(first_refused - 1).status());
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

TEST_CASE("An offset_scale that could overflow the grid is refused", "[limits]") {
  require_ok(make_dcn_v3<float>({.offset_scale = -0x1.fffffep23F}).status());
  for (const float scale : {0x1p24F, -3e38F}) {
    check_error(make_dcn_v3<float>({.offset_scale = scale}).status(), StatusCode::too_large,
                "offset_scale: its magnitude must be below 16777216");
  }
}

}  // namespace
}  // namespace dcnops::test
