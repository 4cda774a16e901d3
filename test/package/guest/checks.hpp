// Data for the workload, and the check of its convolution.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <dcnops/reference/deform_conv.hpp>

#include "workload.hpp"

inline void require(bool condition, const char* claim) {
  if (condition) return;
  std::printf("not true: %s\n", claim);
  std::exit(1);
}

inline void fill_with_wave(std::span<float> values, float amplitude) {
  float phase = 0;
  for (float& value : values) value = amplitude * std::sin(phase += 0.7F);
}

template <dcnops::Layout L>
void check_convolution(const Workload<float>& w, dcnops::Border border) {
  const auto tensors = conv_tensors<L>(w);
  const auto expected =
      dcnops::reference::deform_conv(tensors, {w.weights, filters}, {}, conv_params, border);
  auto sum = expected.sums.begin();
  dcnops::reference::for_each_element(image, [&](auto... index) {
    const double error = dcnops::reference::at(tensors.output, index...) - (sum++)->value;
    require(std::abs(error) < 1e-4, "the convolution agrees with the reference");
  });
}
