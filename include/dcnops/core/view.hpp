// Non-owning views of tensors. No alignment or padding is asked of the memory.
#pragma once

#include <cstdint>
#include <span>

#include "dcnops/core/target.hpp"

namespace dcnops {

enum class Layout { nchw, nhwc };

/// Extents, in this order whatever the layout.
struct Shape {
  std::int64_t n = 0, c = 0, h = 0, w = 0;

  /// The number of elements. The shapes of a successful plan cannot overflow it.
  [[nodiscard]] DCNOPS_INLINE constexpr std::size_t size() const noexcept {
    return static_cast<std::size_t>(n) * static_cast<std::size_t>(c) * static_cast<std::size_t>(h) *
           static_cast<std::size_t>(w);
  }
  DCNOPS_INLINE constexpr bool operator==(const Shape&) const noexcept = default;
};

/// Distances between neighbours, in elements. All zero means dense. The layout's innermost stride
/// (`w` for NCHW, `c` for NHWC) must be 1, and the others positive; an input's `n` may be 0.
struct Strides {
  std::int64_t n = 0, c = 0, h = 0, w = 0;

  DCNOPS_INLINE constexpr bool operator==(const Strides&) const noexcept = default;
};

DCNOPS_INLINE constexpr Strides dense_strides(Layout layout, const Shape& s) noexcept {
  if (layout == Layout::nchw) return {s.c * s.h * s.w, s.h * s.w, s.w, 1};
  return {s.h * s.w * s.c, 1, s.w * s.c, s.c};
}

/// A batch of images. `T` is const for inputs.
template <class T, Layout L>
struct View {
  std::span<T> data{};
  Shape shape{};
  Strides strides{};
  /// NCHW may interleave its channels in blocks of this many, as NC4HW4 does with 4. The strides
  /// are then those of a tensor of the shape (n, blocks, h, w * channel_block). Padding fills up
  /// the last block: an input's may hold anything, and an output's is set to zero.
  int channel_block = 1;
};

struct SequenceShape {
  std::int64_t n = 0, length = 0, c = 0;

  [[nodiscard]] DCNOPS_INLINE constexpr std::size_t size() const noexcept {
    return Shape{n, c, 1, length}.size();
  }
  DCNOPS_INLINE constexpr bool operator==(const SequenceShape&) const noexcept = default;
};

/// In elements; channels are adjacent. Both zero means dense.
struct SequenceStrides {
  std::int64_t n = 0, length = 0;
};

/// A batch of token sequences, [n, length, c].
template <class T>
struct SequenceView {
  std::span<T> data{};
  SequenceShape shape{};
  SequenceStrides strides{};
};

/// What an operator needs for one input shape and task count.
struct Plan {
  Shape output{};
  std::size_t workspace_bytes = 0;
};

struct SequencePlan {
  SequenceShape output{};
  std::size_t workspace_bytes = 0;
};

}  // namespace dcnops
