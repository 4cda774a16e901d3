// ONNX Runtime's tensors as the core's views.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "api.hpp"
#include "dcnops/core/half.hpp"
#include "dcnops/core/view.hpp"

namespace dcnops::ort {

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

/// A borrowed, dense tensor.
struct Tensor {
  const char* name;
  ONNXTensorElementDataType type;
  Ints extents;
  void* data;
  std::size_t size;

  template <class T>
  [[nodiscard]] std::span<T> span() const {
    return {static_cast<T*>(data), size};
  }

  void expect(const Ints& expected) const {
    if (extents != expected) fail(name, ": the shape must be ", expected, ", but is ", extents);
  }

  /// The extents, which must be as many as `rank`, and within the limit. `form` describes them.
  const Ints& ranked(std::size_t rank, const char* form) const {
    if (extents.size() != rank) fail(name, ": must be ", form, ", but the shape is ", extents);
    for (const std::int64_t extent : extents) {
      if (extent < extent_limit) continue;
      fail(name, ": each extent must be below ", extent_limit, ", but the shape is ", extents);
    }
    return extents;
  }

  [[nodiscard]] Shape shape(Layout layout) const {
    const Ints e = from_layout(layout, ranked(4, "of rank 4, as only 2-D layers are supported"));
    return {e[0], e[1], e[2], e[3]};
  }

  template <class T, Layout L>
  [[nodiscard]] View<T, L> view() const {
    return {span<T>(), shape(L)};
  }

  /// The view of an input that holds `channels` values for each pixel of the output.
  template <class T, Layout L>
  [[nodiscard]] View<const T, L> per_pixel(const Shape& output, std::int64_t channels) const {
    expect(extents_of({output.n, channels, output.h, output.w}, L));
    return view<const T, L>();
  }

  /// Calls `function.operator()<T>()` for its element type, which is float or half.
  template <class Function>
  void with_type(Function function) const {
    if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16) return function.template operator()<half>();
    function.template operator()<float>();
  }

  /// Likewise, `function.operator()<T, L>()`.
  template <class Function>
  void with_type(Layout layout, Function function) const {
    with_type([&]<class T>() {
      if (layout == Layout::nhwc) return function.template operator()<T, Layout::nhwc>();
      function.template operator()<T, Layout::nchw>();
    });
  }
};

}  // namespace dcnops::ort
