// How channels are cut into slices. Packing and the kernels must agree on it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "dcnops/detail/kernel/jobs.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

template <class T>
DCNOPS_INLINE constexpr T smaller(T a, T b) noexcept {
  return b < a ? b : a;
}

template <class T>
DCNOPS_INLINE constexpr T larger(T a, T b) noexcept {
  return a < b ? b : a;
}

template <class T>
DCNOPS_INLINE constexpr T divide_up(T a, std::type_identity_t<T> b) noexcept {
  return (a + b - 1) / b;
}

template <class T>
DCNOPS_INLINE constexpr T round_up(T a, std::type_identity_t<T> b) noexcept {
  return divide_up(a, b) * b;
}

/// The width of the slice that starts at channel `first`.
inline int slice_width(const Source& source, std::int64_t first) noexcept {
  const auto rest = [first](std::int64_t group) { return group - first % group; };
  return static_cast<int>(smaller(
      source.max_width, smaller(rest(source.offset_group_channels), rest(source.group_channels))));
}

/// Channels of one image that share their taps and are adjacent in memory.
struct Slice {
  std::int64_t first;
  int width;
  std::int64_t offset_group;
  std::uint64_t address;
  std::uint32_t pixel_bytes;
  std::uint32_t row_bytes;  // 0 where rows follow each other without a gap
};

template <class T>
Slice slice_at(const Source& source, std::int64_t image, std::int64_t first) noexcept {
  const Field& field = source.field;
  const int width = slice_width(source, first);
  Strides strides = field.strides;
  if (source.in_slabs) strides = {0, field.shape.h * field.shape.w, 0, width};
  const T* const data = static_cast<const T*>(field.data) + image * strides.n + first * strides.c;
  const auto bytes = [](std::int64_t stride) {
    return static_cast<std::uint32_t>(static_cast<std::size_t>(stride) * sizeof(T));
  };
  return {first,
          width,
          first / source.offset_group_channels,
          reinterpret_cast<std::uintptr_t>(data),
          bytes(strides.w),
          bytes(strides.h)};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
