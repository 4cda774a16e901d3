// Shapes that ONNX's operators take and the kernels do not, such as a row of 2^24 pixels. A node
// stands in for those operators, so it runs these too: slowly, on the reference.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "dcnops/detail/node/node.hpp"
#include "dcnops/reference/tensor.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

inline bool is_empty(const Ints& extents) { return std::ranges::count(extents, 0) != 0; }

inline Status do_nothing(const Run& /*run*/) { return {}; }

/// Views for the reference, which reads any strides. It holds the floats of those in half.
class FloatViews {
 public:
  std::span<const float> values(std::span<const std::byte> data, Type type) {
    if (type == Type::float32)
      return {reinterpret_cast<const float*>(data.data()), data.size() / sizeof(float)};
    const auto* const first = reinterpret_cast<const half*>(data.data());
    return widened_.emplace_back(first, first + data.size() / sizeof(half));
  }

  template <Layout L = Layout::nchw>
  View<const float, L> image(const AnyInput& view) {
    const bool dense = view.strides == Strides{};
    return {values(view.data, view.format.type), view.shape,
            dense ? dense_strides(view.format.layout, view.shape) : view.strides,
            view.format.channel_block};
  }

  SequenceView<const float> sequence(const AnyInput& view) {
    return {values(view.data, view.format.type),
            as_sequence(view.shape),
            {view.strides.n, view.strides.w}};
  }

 private:
  std::vector<std::vector<float>> widened_;
};

/// `output` has no gaps but the padding of its last channel block.
inline Status store(const reference::Output& result, const AnyOutput& output) {
  const bool dense = output.strides == Strides{};
  const Strides s = dense ? dense_strides(output.format.layout, output.shape) : output.strides;
  const int block = output.format.channel_block;
  if (block > 1) std::ranges::fill(output.data, std::byte{0});
  auto sum = result.sums.begin();
  reference::for_each_element(output.shape, [&](auto n, auto c, auto y, auto x) {
    const std::int64_t at = n * s.n + c / block * s.c + y * s.h + (x * block + c % block) * s.w;
    const auto value = static_cast<float>(sum++->value);
    if (output.format.type == Type::float32)
      reinterpret_cast<float*>(output.data.data())[at] = value;
    else
      reinterpret_cast<half*>(output.data.data())[at] = half(value);
  });
  return {};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
