// Reading views, and the result of a reference operator.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "dcnops/core/tensors.hpp"

namespace dcnops::reference {

using Index = std::int64_t;

template <Scalar T>
double widen(T value) {
  return static_cast<double>(static_cast<float>(value));
}

template <class T, Layout L>
T& element(const View<T, L>& view, Index n, Index c, Index y, Index x) {
  const Index block = view.channel_block;
  const auto [images, channels, h, w] = view.shape;
  const Shape blocks{images, (channels + block - 1) / block, h, w * block};
  const Strides s = view.strides == Strides{} ? dense_strides(L, blocks) : view.strides;
  const Index column = x * block + c % block;
  return view.data[static_cast<std::size_t>(n * s.n + c / block * s.c + y * s.h + column * s.w)];
}

template <class T, Layout L>
double at(const View<T, L>& view, Index n, Index c, Index y, Index x) {
  return widen(element(view, n, c, y, x));
}

/// A sequence as an image of one row.
template <class T>
View<T, Layout::nhwc> as_image(const SequenceView<T>& view) {
  const auto [n, length] = view.strides;
  return {view.data,
          {view.shape.n, view.shape.c, 1, view.shape.length},
          n == 0 && length == 0 ? Strides{} : Strides{n, 1, 0, length}};
}

/// A sum, and the sum of its terms' magnitudes, in proportion to which it is rounded.
struct Sum {
  double value = 0, scale = 0;

  void add(double factor, const Sum& term) {
    value += factor * term.value;
    scale += std::abs(factor) * term.scale;
  }
};

/// Dense, in the order (n, c, h, w) whatever the operator's layout.
struct Output {
  Shape shape;
  std::vector<Sum> sums;
};

/// Calls `function(n, c, y, x)` for each element, in the order of an Output.
template <class Function>
void for_each_element(const Shape& shape, Function function) {
  for (Index n = 0; n < shape.n; ++n) {
    for (Index c = 0; c < shape.c; ++c) {
      for (Index y = 0; y < shape.h; ++y) {
        for (Index x = 0; x < shape.w; ++x) function(n, c, y, x);
      }
    }
  }
}

template <class Function>
Output tabulate(const Shape& shape, Function function) {
  Output output{shape, {}};
  output.sums.reserve(shape.size());
  for_each_element(shape, [&](auto... index) { output.sums.push_back(function(index...)); });
  return output;
}

}  // namespace dcnops::reference
