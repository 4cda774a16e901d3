// The activations, and the softmax.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "dcnops/reference/tensor.hpp"

namespace dcnops::reference {

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// NaN stays NaN.
inline double clip(double x, double low, double high) {
  if (x < low) x = low;
  return x > high ? high : x;
}

/// x * gate, where a closed gate stops even an infinite x.
inline double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

inline double activate(double x, Activation kind, std::optional<float> alpha = {},
                       std::optional<float> beta = {}) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  switch (kind) {
    case Activation::none: break;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::leaky_relu: return x < 0 ? x * alpha.value_or(0.01F) : x;
    case Activation::clip: return clip(x, alpha.value_or(-infinity), beta.value_or(infinity));
    case Activation::sigmoid: return sigmoid(x);
    case Activation::swish: return gated(x, sigmoid(x * alpha.value_or(1.0F)));
    case Activation::hard_swish:
      return gated(x, clip(x * alpha.value_or(1.0F / 6) + beta.value_or(0.5F), 0, 1));
    case Activation::mish: return gated(x, std::tanh(std::log1p(std::exp(x))));
  }
  return x;
}

/// Applies the activation of an operator's params.
template <class Params>
Sum activate(const Sum& sum, const Params& p) {
  const double value = activate(sum.value, p.activation, p.activation_alpha, p.activation_beta);
  return {value, std::fmax(sum.scale, std::abs(value))};
}

inline void softmax(std::vector<double>& values) {
  double peak = -std::numeric_limits<double>::infinity();
  double total = 0;
  for (const double value : values) peak = std::fmax(peak, value);
  for (double& value : values) total += value = std::exp(value - peak);
  for (double& value : values) value /= total;
}

}  // namespace dcnops::reference
