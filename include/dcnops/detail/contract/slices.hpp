// How channels are cut into slices. Packing and the kernels must agree on it.
#pragma once

#include <cstdint>

#include "dcnops/detail/base/numbers.hpp"
#include "dcnops/detail/contract/jobs.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

DCNOPS_INLINE constexpr std::int64_t element_bytes(Type type) noexcept {
  return type == Type::float16 ? 2 : 4;
}

DCNOPS_INLINE std::size_t bytes(const Field& field, std::int64_t elements) noexcept {
  return static_cast<std::size_t>(elements) *
         static_cast<std::size_t>(element_bytes(field.format.type));
}

/// The width of the slice that starts at channel `first`.
inline int slice_width(const Source& source, std::int64_t first) noexcept {
  const auto rest = [first](std::int64_t group) { return group - first % group; };
  return static_cast<int>(smaller(
      source.max_width, smaller(rest(source.offset_group_channels), rest(source.group_channels))));
}

/// The first channel of a slice, where only offset groups end slices.
inline std::int64_t slice_start(const Source& source, std::int64_t slice) noexcept {
  const std::int64_t per_group = divide_up(source.offset_group_channels, source.max_width);
  return slice / per_group * source.offset_group_channels + slice % per_group * source.max_width;
}

/// The weight groups whose inputs fit one vector, and whose outputs fit a slice's sums.
DCNOPS_INLINE std::int64_t clustered_groups(int vector_lanes, std::int64_t inputs,
                                            std::int64_t outputs) noexcept {
  return smaller(vector_lanes / inputs, slice_channels / outputs);
}

/// Where the map lies in a slab, in pixels. One row's right margin is the next row's left.
struct SlabLayout {
  static constexpr int frame = 2;  // both corners of a sample may be outside

  std::int64_t pitch, origin, pixels;
};

inline SlabLayout slab_layout(const Shape& map, Storage storage) noexcept {
  const std::int64_t frame = storage == Storage::framed_slabs ? SlabLayout::frame : 0;
  const std::int64_t pitch = map.w + frame;
  return {pitch, frame * pitch + frame, (map.h + 2 * frame) * pitch + frame};
}

/// Channels of one image that share their taps and are adjacent in memory.
struct Slice {
  std::int64_t first;
  int width;
  std::int64_t offset_group;
  Range rows;             // that a slab holds
  std::uint64_t address;  // of their first pixel
  std::uint32_t pixel_bytes;
  std::uint32_t row_bytes;  // 0 where rows follow each other without a gap
};

inline Slice slice_at(const Source& source, std::int64_t image, std::int64_t first) noexcept {
  const Field& field = source.field;
  const int width = slice_width(source, first);
  Strides strides = field.strides;
  std::int64_t index = image * strides.n + first * strides.c;
  if (source.storage != Storage::in_place) {
    const SlabLayout slab = slab_layout({1, 1, source.rows.count, field.shape.w}, source.storage);
    strides.w = width;
    strides.h = source.storage == Storage::framed_slabs ? slab.pitch * width : 0;
    index = (image - source.first_image) * strides.n +
            (first - source.first_channel) * slab.pixels + slab.origin * width;
  }
  return {first,
          width,
          first / source.offset_group_channels,
          source.rows,
          reinterpret_cast<std::uintptr_t>(field.data) + bytes(field, index),
          static_cast<std::uint32_t>(bytes(field, strides.w)),
          static_cast<std::uint32_t>(bytes(field, strides.h))};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
