// Runs one DCNv2 + Swish layer and checks its numbers.
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <vector>

#include <dcnops/dcnops.hpp>

int main() {
  constexpr std::size_t channels = 8, size = 6, pixels = size * size, points = 9;
  constexpr float dy = 0.25F, dx = 0.5F, mask_value = 0.5F, weight = 1.0F / (channels * points);

  // Bilinear sampling is exact on a ramp, so the result is known wherever a window stays inside.
  const auto ramp = [](float y, float x) { return 2 * y - x; };
  std::vector<float> input, offset, output(pixels);
  for (std::size_t i = 0; i < channels * pixels; ++i) {
    const std::size_t y = i / size % size, x = i % size;
    input.push_back(ramp(static_cast<float>(y), static_cast<float>(x)));
  }
  for (std::size_t i = 0; i < 2 * points; ++i) offset.insert(offset.end(), pixels, i % 2 ? dx : dy);
  const std::vector<float> mask(points * pixels, mask_value), weights(channels * points, weight);
  const std::vector<float> bias{-1};

  const dcnops::DeformTensors<float, dcnops::Layout::nchw> tensors{
      .input = {input, {1, channels, size, size}},
      .offset = {offset, {1, 2 * points, size, size}},
      .mask = {mask, {1, points, size, size}},
      .output = {output, {1, 1, size, size}}};
  const dcnops::Status status =
      dcnops::deform_conv(tensors, {weights, {1, channels, 3, 3}}, bias,
                          {.padding = {1, 1, 1, 1}, .activation = dcnops::Activation::swish});
  if (!status) {
    std::puts(status.message());
    return 1;
  }

  for (std::size_t y = 1; y < size - 2; ++y) {
    for (std::size_t x = 1; x < size - 2; ++x) {
      const float centre = ramp(static_cast<float>(y) + dy, static_cast<float>(x) + dx);
      const float sum = mask_value * centre + bias[0];
      const float expected = sum / (1 + std::exp(-sum)), actual = output[y * size + x];
      if (!(std::abs(actual - expected) < 1e-5F)) {
        std::printf("at (%zu, %zu): expected %g, got %g\n", y, x, expected, actual);
        return 1;
      }
    }
  }
  std::printf("dcnops %d.%d.%d is right on %s\n", DCNOPS_VERSION_MAJOR, DCNOPS_VERSION_MINOR,
              DCNOPS_VERSION_PATCH, dcnops::isa_name());
}
