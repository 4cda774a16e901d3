// The demo's layers. They are made up, not trained: the offsets swirl the picture, the first three
// channels carry its colours through, and the other weights are random.
#pragma once

#include <cmath>
#include <cstdint>
#include <dcnops/dcnops.hpp>
#include <random>
#include <vector>

using Index = std::int64_t;
inline constexpr dcnops::Layout nchw = dcnops::Layout::nchw;

struct Tensor {
  explicit Tensor(const dcnops::Shape& extents) : shape(extents), values(extents.size()) {}

  float& at(Index n, Index c, Index y, Index x) {
    return values[static_cast<std::size_t>(((n * shape.c + c) * shape.h + y) * shape.w + x)];
  }
  [[nodiscard]] dcnops::View<const float, nchw> view() const { return {values, shape}; }

  dcnops::Shape shape;
  std::vector<float> values;
};

/// A 3x3 DCNv2 with Swish.
struct Layer {
  Layer(const dcnops::Shape& input, Index outputs, Index stride)
      : params{.stride = {stride, stride},
               .padding = {1, 1, 1, 1},
               .activation = dcnops::Activation::swish},
        output({1, outputs, (input.h - 1) / stride + 1, (input.w - 1) / stride + 1}),
        weights({outputs, input.c, 3, 3}),
        offset({1, 18, output.shape.h, output.shape.w}),
        mask({1, 9, output.shape.h, output.shape.w}) {
    make_weights();
    for (Index y = 0; y < output.shape.h; ++y) {
      for (Index x = 0; x < output.shape.w; ++x) make_points(input, y, x);
    }
  }

  /// The place of a point in a plain convolution, along one axis.
  [[nodiscard]] float regular(Index output_position, Index cell) const {
    return static_cast<float>(output_position * params.stride.h + cell - 1);
  }

  dcnops::DeformConvParams params;
  Tensor output, weights, offset, mask;

 private:
  void make_weights() {
    std::mt19937 bits;
    std::normal_distribution<float> normal(0,
                                           1 / std::sqrt(9 * static_cast<float>(weights.shape.c)));
    for (float& weight : weights.values) weight = normal(bits);
    for (Index colour = 0; colour < 3; ++colour) {
      for (Index c = 0; c < weights.shape.c; ++c) {
        for (Index k = 0; k < 9; ++k) weights.at(colour, c, k / 3, k % 3) = c == colour ? 1 : 0;
      }
    }
  }

  /// Near the centre, each window is turned about the centre and spread out.
  void make_points(const dcnops::Shape& input, Index y, Index x) {
    const float centre_y = static_cast<float>(input.h) / 2;
    const float centre_x = static_cast<float>(input.w) / 2;
    const float from_y = regular(y, 1) - centre_y;
    const float from_x = regular(x, 1) - centre_x;
    const float distance = std::hypot(from_y, from_x) / std::fmin(centre_y, centre_x);
    const float strength = std::exp(-1.5F * distance * distance);
    const float sin = std::sin(0.5F * strength);
    const float cos = std::cos(0.5F * strength);
    const float spread = params.stride.h == 1 ? 1 : 1 + 8 * strength;
    // Multiples of 1/256 keep the coordinates exact, for the comparison with the reference.
    const auto rounded = [](float value) { return std::round(value * 256) / 256; };
    for (Index i = 0; i < 3; ++i) {
      for (Index j = 0; j < 3; ++j) {
        const Index k = 3 * i + j;
        const float dy = from_y + spread * static_cast<float>(i - 1);
        const float dx = from_x + spread * static_cast<float>(j - 1);
        offset.at(0, 2 * k, y, x) = rounded(centre_y + cos * dy + sin * dx - regular(y, i));
        offset.at(0, 2 * k + 1, y, x) = rounded(centre_x + cos * dx - sin * dy - regular(x, j));
        mask.at(0, k, y, x) = k == 4 ? 0.75F : 0.25F / 8;
      }
    }
  }
};
