// A node's tensors, as an engine describes them and as the core's views.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "dcnops/any.hpp"
#include "dcnops/detail/node/text.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

enum class Element { absent, float32, float16, int32, int64, other };

/// Puts four extents from logical order, (n, c, h, w), into a layout's.
template <class T>
std::vector<T> to_layout(Layout layout, const std::vector<T>& e) {
  return layout == Layout::nchw ? e : std::vector<T>{e[0], e[2], e[3], e[1]};
}

template <class T>
std::vector<T> from_layout(Layout layout, const std::vector<T>& e) {
  return layout == Layout::nchw ? e : std::vector<T>{e[0], e[3], e[1], e[2]};
}

inline Ints extents_of(const Shape& shape, Layout layout) {
  return to_layout<std::int64_t>(layout, {shape.n, shape.c, shape.h, shape.w});
}

struct Tensor {
  Element element = Element::absent;
  Ints extents{};
  std::span<std::byte> data{};  // a node that is being bound reads none
  const char* name = "";        // set by `bind`
  /// Above 1, the order is (blocks, n, h, w, block), as in MNN. `Bound::blockable` says where it
  /// may be.
  int channel_block = 1;

  [[nodiscard]] bool present() const { return element != Element::absent; }
  [[nodiscard]] Type type() const {
    return element == Element::float16 ? Type::float16 : Type::float32;
  }

  Status expect(const Ints& expected) const {
    if (extents == expected) return {};
    return refusal(name, ": the shape must be ", expected, ", but is ", extents);
  }

  /// Checks that the extents are as many as `rank`, and safe to multiply. `form` describes them.
  Status check_rank(std::size_t rank,
                    const char* form = "of rank 4, as only 2-D layers are supported") const {
    if (extents.size() != rank)
      return refusal(name, ": must be ", form, ", but the shape is ", extents);
    std::int64_t elements = 1;
    for (const std::int64_t extent : extents)
      elements = capped_product(elements, larger<std::int64_t>(extent, 1));
    if (elements < element_limit) return {};
    return refusal(name, ": must have fewer than ", element_limit, " elements, but the shape is ",
                   extents);
  }

  /// Checks that it holds `channels` values for each pixel of the output.
  Status expect_per_pixel(const Shape& output, std::int64_t channels, Layout layout) const {
    return expect(extents_of({output.n, channels, output.h, output.w}, layout));
  }

  // These need a checked rank.

  [[nodiscard]] Shape shape(Layout layout) const {
    const Ints& e = extents;
    return layout == Layout::nchw ? Shape{e[0], e[1], e[2], e[3]} : Shape{e[0], e[3], e[1], e[2]};
  }

  template <class Byte = const std::byte>
  [[nodiscard]] AnyView<Byte> view(Layout layout) const {
    const Shape s = shape(layout);
    if (channel_block == 1) return {data, {type(), layout}, s};
    const std::int64_t row = s.w * channel_block;
    return {data, {type(), layout, channel_block}, s, {s.h * row, s.n * s.h * row, row, 1}};
  }

  /// All axes from the third on are a token's channels.
  template <class Byte = const std::byte>
  [[nodiscard]] AnyView<Byte> sequence() const {
    std::int64_t channels = 1;
    for (std::size_t i = 2; i < extents.size(); ++i) channels *= extents[i];
    return {data, {type(), Layout::nhwc}, {extents[0], channels, 1, extents[1]}};
  }

  /// Element `index` of a tensor of integers. Exporters write int64, and int32 for TensorRT.
  [[nodiscard]] std::int64_t integer(std::size_t index) const {
    if (element == Element::int32) return reinterpret_cast<const std::int32_t*>(data.data())[index];
    return reinterpret_cast<const std::int64_t*>(data.data())[index];
  }
};

/// One for each input of the node's kind. Those that it lacks are absent.
using Inputs = std::vector<Tensor>;

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
