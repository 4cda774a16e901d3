// The rules of shape that choose how an operator runs: what is copied, and in what order.
#pragma once

#include <cstdint>

#include "dcnops/detail/driver/limits.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// What a core can count on finding in its caches again.
inline constexpr std::int64_t cached_bytes = 1 << 20;

/// How an operator runs on one input shape. It does not depend on strides, which a plan lacks.
struct Routine {
  Reducer reducer;
  Source source;  // of its field, only the shape, type and layout
  Shape output;
  std::int64_t parts;       // of each tile
  std::int64_t pass_parts;  // that are copied and reduced in one pass over an image

  [[nodiscard]] std::int64_t slab_elements() const noexcept {
    if (!source.in_slabs) return 0;
    const Shape& input = source.field.shape;
    const std::int64_t slice = smaller(source.max_width, source.offset_group_channels);
    return (pass_parts == parts ? input.c : smaller(pass_parts * slice, input.c)) * input.h *
           input.w;
  }

  /// Floats spare the gather its conversions, where the room for them is small change.
  [[nodiscard]] bool half_slabs() const noexcept {
    return source.field.is_half && 2 * slab_elements() > cached_bytes;
  }

  /// Planes stream best in long runs. But where each output pixel brings in much input, squarer
  /// tiles sample less of it.
  [[nodiscard]] std::int64_t strip_width() const noexcept {
    const Shape& input = source.field.shape;
    const bool heavy = input.c * input.h * input.w / 256 >= output.h * output.w;
    return source.field.planar && !heavy ? tile_pixels : tile_pixels / 3;
  }
};

/// Whether channels-last input is worth a copy, which lets two or three leftover channels of a
/// group be read as one vector, and converts half once for all the samples of a pixel.
inline bool gains_from_copy(const Field& input, std::int64_t group_channels,
                            std::int64_t samples) noexcept {
  const std::int64_t pixels = input.shape.h * input.shape.w;
  const bool widens = input.is_half && 2 * input.shape.c * pixels <= cached_bytes;
  return (samples >= pixels / 16 && group_channels % 4 > 1) || (samples >= 4 * pixels && widens);
}

/// Where an operator's samples fall: near their pixel, or anywhere on the map.
enum class Reach { local, anywhere };

/// The routine that adds up `points` samples per output pixel, in groups of `group_channels`.
inline Routine sum_routine(const Reducer& reducer, const Field& input, const Shape& output,
                           std::int64_t group_channels, std::int64_t points,
                           Reach reach = Reach::local) noexcept {
  const std::int64_t pixels = input.shape.h * input.shape.w;
  const std::int64_t samples = capped_product(output.h * output.w, points);
  const std::int64_t cached_channels = cached_bytes / 4 / pixels;

  // Groups are independent, so a large image can be copied and sampled a few channels at a time.
  // Planes that are hardly sampled, or that share no taps, are read where they are.
  const bool in_passes = input.planar ? samples >= pixels / 16 && group_channels > 1
                                      : reach == Reach::anywhere && samples >= pixels / 4 &&
                                            larger(cached_channels, group_channels) < input.shape.c;
  const bool copy = in_passes || (!input.planar && gains_from_copy(input, group_channels, samples));
  std::int64_t width = input.planar && !copy ? 1 : slice_channels;
  if (input.planar && points == 1) {  // the copy is most of the work: staying cached is worth taps
    while (width > larger<std::int64_t>(cached_channels, 16)) width /= 2;
  }
  const std::int64_t slices = output.c / group_channels * divide_up(group_channels, width);
  const auto per_pass = larger<std::int64_t>(cached_channels / smaller(width, group_channels), 1);
  return {reducer,
          {input, copy, width, group_channels, output.c},
          output,
          slices,
          in_passes ? smaller(per_pass, slices) : slices};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
