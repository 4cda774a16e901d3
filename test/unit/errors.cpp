// Bad input gets a message that names the argument, the rule and the sizes, and writes nothing.
#include <algorithm>
#include <limits>

#include "dcnops/dcnops.hpp"
#include "unit/check.hpp"

namespace dcnops::test {
namespace {

using enum StatusCode;

/// Valid tensors, which each test spoils in one way. The output must stay as it is.
struct Fixture {
  Fixture() = default;
  Fixture(const Fixture&) = delete;
  ~Fixture() { CHECK(std::count(y.begin(), y.end(), 7.0F) == 64); }

  [[nodiscard]] Status conv() const { return deform_conv(t, weights, bias, params); }

  std::vector<float> x = std::vector<float>(64), offset = std::vector<float>(288),
                     mask = std::vector<float>(144), y = std::vector<float>(64, 7),
                     w = std::vector<float>(144), bias = std::vector<float>(4);
  DeformTensors<float, nchw> t{
      {x, {1, 4, 4, 4}}, {offset, {1, 18, 4, 4}}, {mask, {1, 9, 4, 4}}, {y, {1, 4, 4, 4}}};
  Weights<float> weights{w, {4, 4, 3, 3}};
  DeformConvParams params{.padding = {1, 1, 1, 1}};
};

TEST_CASE_METHOD(Fixture, "Shapes that disagree are refused") {
  SECTION("offset") {
    params.stride = {2, 2};
    constexpr auto message =
        "offset: the shape (n, c, h, w) must be (1, 18, 2, 2), but is (1, 18, 4, 4)";
    check_error(conv(), shape_mismatch, message);
    check_error(dcn_v3(t, {.stride = {2, 2}, .padding = params.padding}), shape_mismatch, message);
  }
  SECTION("mask") {
    t.mask.shape.c = 8;
    check_error(conv(), shape_mismatch,
                "mask: the shape (n, c, h, w) must be (1, 9, 4, 4), but is (1, 8, 4, 4)");
  }
  SECTION("output") {
    t.output.shape.n = 2;
    check_error(conv(), shape_mismatch,
                "output: the shape (n, c, h, w) must be (1, 4, 4, 4), but is (2, 4, 4, 4)");
  }
  SECTION("channels") {
    t.input.shape.c = 3;
    check_error(conv(), shape_mismatch,
                "input: must have 4 channels for weights (4, 4, 3, 3) in 1 groups, but has 3");
  }
  SECTION("bias") {
    bias.resize(5);
    check_error(conv(), shape_mismatch, "bias: must have 4 elements, but has 5");
  }
  SECTION("kernel") {
    params.dilation = {1, 3};
    check_error(conv(), shape_mismatch,
                "input: with its padding it must cover the 3x7 pixels of the dilated kernel, but "
                "is 6x6");
  }
  SECTION("v4's row") {
    check_error(dcn_v4<Border::zero, float, nchw, float>({t.input, t.offset, t.output},
                                                         {.padding = params.padding}),
                invalid_argument, "offset_mask channels: must be at least 27, but is 18");
  }
  SECTION("grid") {
    const SampleTensors<float, nchw> s{t.input, {offset, {1, 3, 4, 4}}, t.output};
    check_error(sample(s), shape_mismatch,
                "grid: the shape (n, c, h, w) must be (1, 2, 4, 4), but is (1, 3, 4, 4)");
  }
}

TEST_CASE_METHOD(Fixture, "Bad settings are refused") {
  const auto refuses = [&](DeformConvParams p, StatusCode code, const char* message) {
    p.padding.bottom = p.padding.left = p.padding.right = 1;
    check_error(deform_conv(t, weights, bias, p), code, message);
  };
  refuses({.stride = {1, 0}}, invalid_argument, "stride.w: must be at least 1, but is 0");
  refuses({.padding = {-1}}, invalid_argument, "padding.top: must be at least 0, but is -1");
  refuses({.dilation = {limit, 1}}, too_large,
          "dilation.h: must be below 16777216, but is 16777216");
  refuses({.groups = 0}, invalid_argument, "groups: must be at least 1, but is 0");
  refuses({.groups = 3}, shape_mismatch, "groups: 3 must divide the 4 output channels");
  refuses({.offset_groups = 3}, shape_mismatch,
          "offset_groups: 3 must divide the 4 input channels");
  refuses({.activation = Activation::relu, .activation_alpha = 1.0F}, invalid_argument,
          "activation_alpha: is given, but the activation has none");
  refuses({.activation = Activation::clip, .activation_beta = nan}, invalid_argument,
          "activation_beta: must be finite, but is NaN");
  check_error(dcn_v3(t, {.groups = 3}), shape_mismatch,
              "groups: 3 must divide the 4 input channels");
  check_error(dcn_v3(t, {.offset_scale = nan}), invalid_argument,
              "offset_scale: must be finite, but is NaN");
  check_error(dcn_v3(t, {.kernel = {1, 1}, .remove_center = true}), invalid_argument,
              "remove_center: leaves no point of a 1x1 kernel");
  t.mask = {};
  refuses({.padding = {1}, .mask_is_logits = true}, invalid_argument,
          "mask: is absent, but mask_is_logits is set");
}

TEST_CASE_METHOD(Fixture, "Bad spans and strides are refused") {
  SECTION("short") {
    t.offset.data = t.offset.data.first(287);
    check_error(conv(), buffer_too_small, "offset: needs 288 elements, but the span has 287");
  }
  SECTION("a shape without data") {
    t.mask.data = {};
    check_error(conv(), buffer_too_small, "mask: needs 144 elements, but the span has 0");
  }
  SECTION("weights") {
    weights.data = weights.data.first(100);
    check_error(conv(), buffer_too_small, "weights: needs 144 elements, but the span has 100");
  }
  SECTION("strides that reach too far") {
    t.input.strides = {80, 20, 5, 1};
    check_error(conv(), buffer_too_small, "input: needs 79 elements, but the span has 64");
  }
  SECTION("stride 0") {
    t.input.strides = {64, 0, 4, 1};
    check_error(conv(), invalid_argument, "input: stride c must be at least 1, but is 0");
  }
  SECTION("the other layout's strides") {
    t.input.strides = {64, 1, 16, 4};
    check_error(conv(), invalid_argument, "input: stride w must be 1, but is 4");
  }
  SECTION("an output that overlaps itself") {
    t.output.strides = {64, 15, 4, 1};
    check_error(conv(), overlap,
                "output: stride c must be at least 16 to keep the elements apart, but is 15");
  }
  SECTION("an output that overlaps an input") {
    t.input.data = y;
    check_error(conv(), overlap, "output: must not overlap input, but 256 of its 256 bytes do");
  }
  SECTION("Swish") {
    const std::span<float> all = y;
    check_error(swish(all.first(8), all.subspan(1, 8)), overlap,
                "output: must not overlap input, but 28 of its 32 bytes do");
    check_error(hard_swish(bias, y), shape_mismatch,
                "output: must have the input's 4 elements, but has 64");
  }
}

TEST_CASE_METHOD(Fixture, "Sizes that overflow are refused") {
  const auto op = make_deform_conv<float, nchw>(params, weights.shape);
  check_error(op->plan({1, 4, limit, 1}).status(), too_large,
              "input: each extent must be below 16777216, but the shape is (1, 4, 16777216, 1)");
  CHECK(op->plan({limit - 1, 4, limit - 9, limit - 9}).status().code() == too_large);
  CHECK(make_deform_conv<float, nchw>({}, {limit - 1, limit - 1, 999, 999}).status().code() ==
        too_large);
  t.input.strides = {1, std::numeric_limits<Index>::max(), 4, 1};
  CHECK(conv().code() == too_large);
}

TEST_CASE_METHOD(Fixture, "Bad packed weights and workspaces are refused") {
  const auto op = make_deform_conv<float, nchw>(params, weights.shape);
  const std::size_t bytes = op->plan(t.input.shape)->workspace_bytes;
  std::vector<std::byte> packed(op->packed_bytes()), workspace(bytes);
  check_error(op->run(t, packed, workspace), wrong_packing,
              "packed: holds no packed weights; call pack first");
  CHECK(op->pack(w, bias, std::span(packed).subspan(1)).code() == buffer_too_small);
  REQUIRE(op->pack(w, bias, packed).ok());
  CHECK(op->run(t, std::span(packed).first(packed.size() - 1), workspace).code() ==
        buffer_too_small);
  check_error(op->run(t, packed, std::span(workspace).first(9)), buffer_too_small,
              "workspace: needs " + std::to_string(bytes) + " bytes, but the span has 9");
  check_error(op->plan(t.input.shape, 0).status(), invalid_argument,
              "tasks: must be from 1 to 4096, but is 0");

  params.offset_groups = 2;
  REQUIRE(make_deform_conv<float, nchw>(params, weights.shape)->pack(w, bias, packed).ok());
  check_error(op->run(t, packed, workspace), wrong_packing,
              "packed: holds weights (4, 4, 3, 3) in 1 groups and 2 offset groups, but this "
              "operator has (4, 4, 3, 3) in 1 and 1");

  const auto failed = make_deform_conv<float, nchw>({.groups = 0}, weights.shape);
  check_error(failed->run(t, packed, workspace), invalid_argument,
              "operator: is empty; check the status of its make call");
}

TEST_CASE_METHOD(Fixture, "Weights packed for another instruction set are refused", "[brief]") {
  if (active_isa() == Isa::scalar) SKIP("this build has one instruction set");
  const auto scalar = make_deform_conv<float, nchw>(params, weights.shape, Isa::scalar);
  const auto wide = make_deform_conv<float, nchw>(params, weights.shape);
  std::vector<std::byte> packed(scalar->packed_bytes());
  std::vector<std::byte> workspace(wide->plan(t.input.shape)->workspace_bytes);
  REQUIRE(scalar->pack(w, bias, packed).ok());
  check_error(wide->run(t, packed, workspace), wrong_packing,
              std::string("packed: was packed for scalar, but this operator runs on ") +
                  isa_name() + "; pack it again");
}

TEST_CASE_METHOD(Fixture, "Attention's levels are checked against the value") {
  const auto run = [&](const std::vector<Level>& levels, Index heads = 1) {
    const AttentionTensors<float> a{
        {x, {1, 16, 4}}, levels, {offset, {1, 16, 4}}, {mask, {1, 16, 2}}, {y, {1, 16, 4}}};
    return deform_attention(a, {.heads = heads});
  };
  check_error(run({}), invalid_argument, "levels: must hold at least one level");
  check_error(run({{4, 4, 0, 2}}, 3), shape_mismatch, "heads: 3 must divide the 4 value channels");
  check_error(run({{4, -4, 0, 2}}), invalid_argument,
              "levels[0]: must be at least 1x1 with 0 or more points, but is 4x-4 with 2");
  check_error(run({{3, 4, 0, 1}, {2, 2, 13, 1}}), shape_mismatch,
              "levels[1]: must lie within the value's 16 tokens, but is 2x2 from token 13");
  check_error(run({{3, 4, 0, 2}}), shape_mismatch,
              "levels: must reach the end of the value's 16 tokens, but end at 12");
  check_error(run({{4, 4, 0, 3}}), shape_mismatch,
              "locations: the shape (n, length, c) must be (1, 16, 6), but is (1, 16, 4)");
  CHECK(run({{4, 4, -1, 2}}).code() == shape_mismatch);
  CHECK(run({{Index{1} << 32, Index{1} << 32, 0, 2}}).code() == shape_mismatch);
}

}  // namespace
}  // namespace dcnops::test
