// Runs a stack of DCNv2 + Swish layers on a photograph, checks every output against the reference,
// and draws the first layer's sampling points beside the result.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <dcnops/reference/reference.hpp>
#include <filesystem>
#include <stdexcept>

#include "image.hpp"
#include "network.hpp"

namespace {

constexpr Index longer_side = 448;
constexpr float gain = 0.25F;  // puts most colours where Swish is nearly the identity

void check(const dcnops::Status& status) {
  if (!status) throw std::runtime_error(status.message());
}

Tensor resize(dcnops::View<const float, nchw> from, dcnops::Size2 size) {
  std::vector<float> grid;
  for (Index y = 0; y < size.h; ++y) {
    for (Index x = 0; x < size.w; ++x) {
      grid.push_back(static_cast<float>(2 * x + 1) / static_cast<float>(size.w) - 1);
      grid.push_back(static_cast<float>(2 * y + 1) / static_cast<float>(size.h) - 1);
    }
  }
  from.shape.c = 3;
  Tensor to({1, 3, size.h, size.w});
  const dcnops::SampleTensors<float, nchw> t{
      from, {grid, {1, 2, size.h, size.w}}, {to.values, to.shape}};
  check(dcnops::sample<dcnops::Border::clamp>(t, {dcnops::Coordinates::normalized}));
  return to;
}

Tensor to_input(const Image& image) {
  Tensor planes({1, 3, image.height, image.width});
  const std::uint8_t* value = image.rgb.data();
  for (Index y = 0; y < image.height; ++y) {
    for (Index x = 0; x < image.width; ++x) {
      for (Index c = 0; c < 3; ++c) planes.at(0, c, y, x) = gain * static_cast<float>(*value++);
    }
  }
  const auto scaled = [&](Index side) {
    return std::max<Index>(side * longer_side / std::max(image.height, image.width), 1);
  };
  return resize(planes.view(), {scaled(image.height), scaled(image.width)});
}

/// Runs one layer as an engine would, and prints its line of the table.
void run(Layer& layer, const Tensor& input) {
  const auto op = dcnops::make_deform_conv<float, nchw>(layer.params, layer.weights.shape);
  check(op.status());
  const auto plan = op->plan(input.shape);
  check(plan.status());
  std::vector<std::byte> packed(op->packed_bytes()), workspace(plan->workspace_bytes);
  check(op->pack(layer.weights.values, {}, packed));
  const dcnops::DeformTensors<float, nchw> t{
      input.view(), layer.offset.view(), layer.mask.view(), {layer.output.values, plan->output}};
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int turn = 0; turn < 5; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    check(op->run(t, packed, workspace));
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }

  const auto expected = dcnops::reference::deform_conv(
      t, {layer.weights.values, layer.weights.shape}, {}, layer.params);
  double error = 0;
  for (std::size_t i = 0; i < expected.sums.size(); ++i) {
    const auto [value, scale] = expected.sums[i];
    const double scaled = std::abs(layer.output.values[i] - value) / (scale + 1e-30);
    if (!(scaled <= 1e-5)) throw std::runtime_error("the result differs from the reference");
    error = std::max(error, scaled);
  }
  const dcnops::Shape& out = plan->output;
  const double flops = 18 * static_cast<double>(out.size()) * static_cast<double>(input.shape.c);
  std::printf("DCNv2 + Swish %2d -> %2d at %3d x %3d  %7.2f ms  %6.1f GFLOP/s  error %.1e\n",
              static_cast<int>(input.shape.c), static_cast<int>(out.c), static_cast<int>(out.w),
              static_cast<int>(out.h), 1e3 * best.count(), flops / best.count() / 1e9, error);
}

/// Paints a square of 3x3 pixels, with a dark rim.
void dot(Tensor& picture, float y, float x, std::array<float, 3> colour) {
  for (Index i = -2; i <= 2; ++i) {
    for (Index j = -2; j <= 2; ++j) {
      const Index row = std::lround(y) + i;
      const Index column = std::lround(x) + j;
      if (row < 0 || row >= picture.shape.h || column < 0 || column >= picture.shape.w) continue;
      const float light = std::abs(i) < 2 && std::abs(j) < 2 ? 255 * gain : 0;
      Index c = 0;
      for (const float part : colour) picture.at(0, c++, row, column) = light * part;
    }
  }
}

void draw_points(Tensor& picture, Layer& layer) {
  constexpr Index spacing = 25;
  for (Index y = spacing / 2; y < layer.output.shape.h; y += spacing) {
    for (Index x = spacing / 2; x < layer.output.shape.w; x += spacing) {
      for (Index k = 0; k < 9; ++k) {
        dot(picture, layer.regular(y, k / 3) + layer.offset.at(0, 2 * k, y, x),
            layer.regular(x, k % 3) + layer.offset.at(0, 2 * k + 1, y, x), {0, 0.9F, 1});
      }
      dot(picture, layer.regular(y, 1), layer.regular(x, 1), {1, 1, 1});
    }
  }
}

Image side_by_side(Tensor left, Tensor right) {
  Image image{left.shape.h, 2 * left.shape.w, {}};
  for (Index y = 0; y < image.height; ++y) {
    for (Index x = 0; x < image.width; ++x) {
      Tensor& side = x < left.shape.w ? left : right;
      for (Index c = 0; c < 3; ++c) {
        const float value = side.at(0, c, y, x % left.shape.w) / gain;
        image.rgb.push_back(static_cast<std::uint8_t>(std::clamp(value, 0.0F, 255.0F)));
      }
    }
  }
  return image;
}

void demo(const std::string& path) {
  const std::string result = "demo.png";
  Tensor input = to_input(read_image(path));
  if (std::error_code absent; std::filesystem::equivalent(path, result, absent)) {
    throw std::runtime_error("the result would replace " + path + "; rename it");
  }
  std::printf("instruction set: %s, one thread\n", dcnops::isa_name());
  Layer first(input.shape, 32, 2);
  Layer second(first.output.shape, 64, 1);
  Layer third(second.output.shape, 64, 1);
  run(first, input);
  run(second, first.output);
  run(third, second.output);
  std::printf("every output agrees with the reference (error: relative to its sum of products)\n");

  draw_points(input, first);
  write_png(side_by_side(input, resize(third.output.view(), {input.shape.h, input.shape.w})),
            result);
  std::printf(
      "wrote %s: left, where the white pixels sample in the first layer; right, the output\n",
      result.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc > 2) throw std::runtime_error("expected one image at most");
    demo(argc == 2 ? argv[1] : DCNOPS_DEMO_IMAGE);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "demo: %s\n", error.what());
    return 1;
  }
}
