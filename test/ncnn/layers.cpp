// Our layers inside a Net, against the core library and against ncnn's own layers.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "dcnops/dcnops.hpp"
#include "model.hpp"

namespace dcnops::test {
namespace {

using ncnn::Mat;
using Mats = std::vector<Mat>;

/// Repeats the test with packing and fp16 storage on and off.
ncnn::Option each_option() {
  ncnn::Option options;
  options.use_packing_layout = GENERATE(false, true);
  options.use_fp16_storage = options.use_fp16_packed = GENERATE(false, true);
  options.use_fp16_arithmetic = options.use_fp16_storage;  // which packs in eights
  options.num_threads = options.use_packing_layout ? 3 : 1;
  options.use_sgemm_convolution = false;  // the tests' ncnn has only the plain Gemm
  return options;
}

Floats run(const Model& model, const Mats& inputs, const ncnn::Option& options,
           Layers layers = Layers::ours) {
  Network network(layers, options);
  REQUIRE(network.load(model) == 0);
  Mat output;
  REQUIRE(network.run(inputs, output) == 0);
  return dense(output);
}

/// As one of our layers stores them.
Floats stored(Floats values, const ncnn::Option& options) {
  if (!stores_half(options)) return values;
  for (float& value : values) value = static_cast<float>(half(value));
  return values;
}

void check_close(const Floats& actual, const Floats& expected, const ncnn::Option& options) {
  const float tolerance = stores_half(options) ? 6e-4F : 1e-4F;
  REQUIRE(actual.size() == expected.size());
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= tolerance * (1 + std::abs(expected[i])))) ++wrong;
  }
  CHECK(wrong == 0);
}

/// Random values that both 16-bit formats hold exactly, as a Mat and dense for the core library.
struct Input {
  explicit Input(const Mat& like, float deviation = 1, float mean = 0)
      : values(random_floats(count(like), deviation)) {
    for (float& value : values) value = std::round((value + mean) * 16) / 16;
    mat = filled(like, values);
  }

  [[nodiscard]] View<const float, Layout::nchw> nchw() const {
    return {values, {1, mat.c, mat.h, mat.w}};
  }
  [[nodiscard]] View<const float, Layout::nhwc> nhwc() const {
    return {values, {1, mat.w, mat.c, mat.h}};
  }

  Floats values;
  Mat mat;
};

TEST_CASE("DeformableConv2D equals ncnn's own layer, with each of its parameters") {
  struct Geometry {
    const char* params;
    int taps, out_h, out_w;
  };
  const auto geometry = GENERATE(values<Geometry>({
      {"1=3 4=1", 9, 7, 9},
      {"1=1", 1, 7, 9},
      {"1=2 3=2 2=2 4=1 14=2", 4, 5, 5},
      {"1=3 11=2 2=1 12=3 3=2 13=1 4=2 15=0 14=1 16=3", 6, 8, 5},
  }));
  const auto [c, oc, bias, mask] = GENERATE(table<int, int, bool, bool>(
      {{3, 5, true, true}, {4, 8, false, true}, {8, 4, true, false}, {12, 16, false, false}}));
  const ncnn::Option options = each_option();
  CAPTURE(geometry.params, c, options.use_packing_layout);

  const int weights = oc * c * geometry.taps;
  const Model model{"DeformableConv2D",
                    "0=" + std::to_string(oc) + " 5=" + (bias ? "1" : "0") +
                        " 6=" + std::to_string(weights) + " " + geometry.params,
                    mask ? 3 : 2,
                    weight_file(random_floats(static_cast<std::size_t>(weights)),
                                random_floats(bias ? static_cast<std::size_t>(oc) : 0))};
  Mats inputs{random_mat({9, 7, c}),
              random_mat({geometry.out_w, geometry.out_h, 2 * geometry.taps}, 2)};
  if (mask) inputs.push_back(random_mat({geometry.out_w, geometry.out_h, geometry.taps}));
  check_close(run(model, inputs, options), run(model, inputs, options, Layers::built_in), options);
}

TEST_CASE("ncnn's seven activations equal its own") {
  const std::string activation =
      GENERATE("9=0", "9=1", "9=2 -23310=1,0.2", "9=3 -23310=2,-0.5,1.5", "9=3 -23310=2,0,6", "9=4",
               "9=5", "9=6 -23310=2,0.25,0.4");
  const ncnn::Option options = each_option();
  CAPTURE(activation);
  const Model model{"DeformableConv2D", "0=8 1=3 4=1 5=1 6=288 " + activation, 3,
                    weight_file(random_floats(288), random_floats(8))};
  const Mats inputs{random_mat({5, 3, 4}), random_mat({5, 3, 18}), random_mat({5, 3, 9})};
  check_close(run(model, inputs, options), run(model, inputs, options, Layers::built_in), options);
}

TEST_CASE("Parameter 22 gives the core library's bits at each precision") {
  const int precision = GENERATE(0, 1, 2);
  const Input x(Mat(5, 3, 64)), offset(Mat(5, 3, 18), 2);
  const Floats weights = random_floats(128 * 64 * 9);
  Floats expected(128 * 3 * 5);
  const DeformTensors<float, Layout::nchw> t{
      x.nchw(), offset.nchw(), {}, {expected, {1, 128, 3, 5}}};
  REQUIRE(deform_conv(t, {weights, {128, 64, 3, 3}}, {},
                      {.padding = {1, 1, 1, 1}, .precision = static_cast<Precision>(precision)})
              .ok());
  const Model model{"dcnops.DeformConv", "0=128 1=3 4=1 6=73728 22=" + std::to_string(precision), 2,
                    weight_file(weights, {})};
  CHECK(run(model, {x.mat, offset.mat}, {}) == stored(expected, {}));
}

TEST_CASE("Groups, offset groups, borders, mask logits and Swish equal the core library") {
  const int border = GENERATE(0, 1, 2);
  ncnn::Option options = each_option();
  options.use_bf16_storage = GENERATE(false, true);
  CAPTURE(options.use_fp16_storage, options.use_bf16_storage);
  const Input x(Mat(5, 7, 12)), offset(Mat(5, 7, 72), 2), mask(Mat(5, 7, 36));
  const Floats weights = random_floats(8 * 6 * 9), bias = random_floats(8);
  const DeformConvParams params{.padding = {1, 1, 1, 1},
                                .groups = 2,
                                .offset_groups = 4,
                                .mask_is_logits = true,
                                .activation = Activation::swish};
  Floats expected(8 * 7 * 5);
  const DeformTensors<float, Layout::nchw> t{
      x.nchw(), offset.nchw(), mask.nchw(), {expected, {1, 8, 7, 5}}};
  REQUIRE(with_border(static_cast<Border>(border), [&]<Border B>() {
            return deform_conv<B>(t, {weights, {8, 6, 3, 3}}, bias, params);
          }).ok());

  const Model model{"dcnops.DeformConv",
                    "0=8 1=3 4=1 5=1 6=432 7=2 8=4 9=7 18=1 17=" + std::to_string(border), 3,
                    weight_file(weights, bias)};
  CHECK(run(model, {x.mat, offset.mat, mask.mat}, options) == stored(expected, options));
}

TEST_CASE("The convolution leaves its output packed, unless packing is off") {
  const ncnn::Option options = each_option();
  Network network(Layers::ours, options);
  REQUIRE(network.load({"DeformableConv2D", "0=12 1=1 6=36", 2, weight_file(Floats(36), {})}) == 0);
  Mat output;
  REQUIRE(network.run({random_mat({5, 3, 3}), random_mat({5, 3, 2})}, output, true) == 0);
  CHECK(output.elempack == (options.use_packing_layout ? 4 : 1));
}

TEST_CASE("An image of two dimensions is one channel, though ncnn packs its rows") {
  const ncnn::Option options = each_option();
  const Input x(Mat(5, 8)), offset(Mat(5, 8, 2), 2), mask(Mat(5, 8));
  const Model model{"DeformableConv2D", "0=3 1=1 6=3", 3, weight_file(random_floats(3), {})};
  CHECK(run(model, {x.mat, offset.mat, mask.mat}, options) ==
        run(model, {x.mat.reshape(5, 8, 1), offset.mat, mask.mat.reshape(5, 8, 1)}, options));
}

TEST_CASE("Packed blobs, and float16 ones where ncnn has them, pass with no conversion") {
  const int pack = GENERATE(1, 4, 8, 16);
  ScarceAllocator blobs;
  blobs.allowed = 1;  // the output
  ncnn::Option options;
  const bool in_half = stores_half(options);
  if (std::getenv("DCNOPS_TEST_HALF") != nullptr) REQUIRE(in_half);

  const Input x(Mat(5, 3, 32)), offset(Mat(5, 3, 32), 2), mask(Mat(5, 3, 16));
  const Model model{"dcnops.DeformConv", "0=8 1=2 14=1 16=0 15=1 6=1024 8=4", 3,
                    weight_file(random_floats(1024), {}), false};
  Mats inputs{x.mat, offset.mat, mask.mat};
  const Floats expected = run(model, inputs, options);
  for (Mat& input : inputs) {
    ncnn::convert_packing(Mat(input), input, pack);
    if (in_half) ncnn::cast_float32_to_float16(Mat(input), input);
    REQUIRE(input.elempack == pack);
  }
  options.blob_allocator = &blobs;
  Network network(Layers::ours, options);
  REQUIRE(network.load(model) == 0);
  Mat output;
  REQUIRE(network.run(inputs, output, true) == 0);
  CHECK(output.elembits() == (in_half ? 16 : 32));
  CHECK(output.elempack == (in_half ? 8 : 4));
  if (in_half) ncnn::cast_float16_to_float32(Mat(output), output);
  ncnn::convert_packing(Mat(output), output, 1);
  CHECK(dense(output) == expected);
}

TEST_CASE("Weights may be stored as float16") {
  const Input x(Mat(4, 3, 3)), offset(Mat(4, 3, 2)), weights(Mat(3, 1, 2));
  std::string bin = "\x47\x6b\x30\x01";
  for (const float weight : weights.values) {
    const unsigned short bits = ncnn::float32_to_float16(weight);
    bin.append(reinterpret_cast<const char*>(&bits), sizeof bits);
  }
  const auto with = [&](const std::string& file) {
    return run({"DeformableConv2D", "0=2 1=1 6=6", 2, file}, {x.mat, offset.mat}, {});
  };
  CHECK(with(bin) == with(weight_file(weights.values, {})));
}

TEST_CASE("DCNv3 and DCNv4 equal the core library") {
  const int c = GENERATE(6, 8);
  const ncnn::Option options = each_option();
  const std::string ids = "1=3 3=1 13=2 4=1 7=2 18=1 19=1.5 20=1";
  const DcnV3Params params{.stride = {2, 1},
                           .padding = {1, 1, 1, 1},
                           .groups = 2,
                           .offset_scale = 1.5F,
                           .remove_center = true,
                           .softmax = true};
  const Input x(Mat(c, 5, 8)), offset(Mat(32, 5, 4), 2), mask(Mat(16, 5, 4)), both(Mat(49, 5, 4));
  const Shape shape{1, c, 4, 5};
  Floats expected(shape.size());

  using V3 = DeformTensors<float, Layout::nhwc>;
  REQUIRE(dcn_v3(V3{x.nhwc(), offset.nhwc(), mask.nhwc(), {expected, shape}}, params).ok());
  CHECK(run({"dcnops.DCNv3", ids, 3}, {x.mat, offset.mat, mask.mat}, options) ==
        stored(expected, options));

  using V4 = DcnV4Tensors<float, Layout::nhwc>;
  REQUIRE(dcn_v4(V4{x.nhwc(), both.nhwc(), {expected, shape}}, params).ok());
  CHECK(run({"dcnops.DCNv4", ids, 2}, {x.mat, both.mat}, options) == stored(expected, options));
}

TEST_CASE("Attention equals the core library, with flat and with nested blobs") {
  const bool flat = GENERATE(false, true);
  const ncnn::Option options = each_option();
  // 3 heads of 5 channels, 24 tokens, 4 queries, and 3 + 2 points.
  const Input value(flat ? Mat(15, 24) : Mat(5, 3, 24));
  const Input locations(flat ? Mat(30, 4) : Mat(2, 5, 3, 4), 0.3F, 0.5F);
  const Input weights(flat ? Mat(15, 4) : Mat(5, 3, 4));
  const Level levels[] = {{3, 6, 0, 3}, {2, 3, 18, 2}};
  Floats expected(4 * 15);
  const AttentionTensors<float> t{{value.values, {1, 24, 15}},
                                  levels,
                                  {locations.values, {1, 4, 30}},
                                  {weights.values, {1, 4, 15}},
                                  {expected, {1, 4, 15}}};
  REQUIRE(deform_attention(t, {.heads = 3, .softmax = true}).ok());
  const Model model{"dcnops.DeformableAttention", "7=3 18=1 -23321=8,3,6,0,3,2,3,18,2", 3};
  CHECK(run(model, {value.mat, locations.mat, weights.mat}, options) == expected);
}

TEST_CASE("Swish and HardSwish equal the core library and ncnn's own, in 1 to 4 dimensions") {
  const Input x(GENERATE(Mat(7), Mat(3, 8), Mat(3, 5, 3), Mat(3, 5, 8), Mat(3, 1, 3, 12)), 3);
  const ncnn::Option options = each_option();
  Floats expected(x.values.size());
  const auto check = [&](const Model& model, const Status& core) {
    REQUIRE(core.ok());
    CHECK(run(model, {x.mat}, options) == stored(expected, options));
    check_close(run(model, {x.mat}, options, Layers::built_in), expected, options);
  };
  check({"Swish"}, swish(x.values, expected));
  check({"HardSwish"}, hard_swish(x.values, expected, 0.2F));
  check({"HardSwish", "0=0.125 1=0.75"}, hard_swish(x.values, expected, 0.125F, 0.75F));
}

TEST_CASE("Threads share one Net, with inputs of different sizes") {
  Network network;
  const Floats weights = random_floats(144);
  REQUIRE(network.load({"DeformableConv2D", "0=4 1=3 4=1 6=144", 2, weight_file(weights, {})}) ==
          0);
  constexpr int threads = 3;
  Mats inputs[threads];
  Mat expected[threads];
  for (int i = 0; i < threads; ++i) {
    inputs[i] = {random_mat({5 + 9 * i, 6, 4}), random_mat({5 + 9 * i, 6, 18})};
    REQUIRE(network.run(inputs[i], expected[i]) == 0);
  }
  int right[threads] = {};
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    workers.emplace_back([&, i] {
      for (int repeat = 0; repeat < 10; ++repeat) {
        Mat output;
        if (network.run(inputs[i], output) == 0 && dense(output) == dense(expected[i])) ++right[i];
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
  for (const int times : right) CHECK(times == 10);
}

}  // namespace
}  // namespace dcnops::test
