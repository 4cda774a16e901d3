// The rules of shape that choose how an operator runs: what is copied, and in what order.
#pragma once

#include <cstdint>

#include "dcnops/detail/driver/limits.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// What a core can count on finding in its caches again.
inline constexpr std::int64_t cached_bytes = 1 << 20;

/// The float channels of a map that fit in those bytes.
inline std::int64_t cached_channels(const Shape& map) noexcept {
  return cached_bytes / 4 / (map.h * map.w);
}

/// What an operator samples: the input as one map, or levels within it that a plan cannot see.
enum class Reach { one_map, levels };

/// How an operator runs on one input shape. It does not depend on strides, which a plan lacks.
struct Routine {
  Reducer reducer;
  Source source;  // of its field, only the shape, type and layout
  Shape output;
  std::int64_t units;           // of each tile
  std::int64_t units_per_pass;  // that are copied and reduced in one pass over an image
  bool half_slabs = false;
  std::int64_t slab_bytes = 0;

  /// Has the input copied. A frame makes taps cheap, and floats spare the gather its conversions,
  /// but the slabs may outgrow the image only by the allowance that the manual states.
  void use_slabs(Reach reach) noexcept {
    constexpr std::int64_t allowance = 1'000'000;
    constexpr std::int64_t framed_limit = (std::int64_t{1} << 32) / (slice_channels * 4);
    const Field& input = source.field;
    const Shape& map = input.shape;
    const std::int64_t slice = smaller(source.max_width, source.offset_group_channels);
    const std::int64_t channels =
        units_per_pass == units ? map.c : smaller(units_per_pass * slice, map.c);
    const std::int64_t budget = map.c * map.h * map.w * element_bytes(input.is_half) + allowance;
    const auto size = [&](Storage storage, bool is_half) {
      return channels * slab_layout(map, storage).pixels * element_bytes(is_half);
    };
    const std::int64_t framed = slab_layout(map, Storage::framed_slabs).pixels;
    const bool frame = reach == Reach::one_map &&
                       framed < smaller(framed_limit, 2 * map.h * map.w + 64) &&
                       size(Storage::framed_slabs, input.is_half) <= budget;
    source.storage = frame ? Storage::framed_slabs : Storage::slabs;
    half_slabs = size(source.storage, false) > budget;
    slab_bytes = size(source.storage, half_slabs);
  }

  /// Planes and thin pixels stream best in long runs, and squarer tiles sample fewer pixels.
  [[nodiscard]] std::int64_t strip_width() const noexcept {
    return source.field.planar || source.field.shape.c <= 8 ? 2 * tile_pixels : tile_pixels / 2;
  }
};

/// Whether channels-last input is worth a copy: to read two or three leftover channels of a group
/// as one vector, or because each pixel is sampled often, and the copy stays in the outer cache or
/// brings together groups that are a cache line or less.
inline bool gains_from_copy(const Shape& input, std::int64_t group_channels,
                            std::int64_t samples) noexcept {
  const std::int64_t pixels = input.h * input.w;
  const bool stays_cached = input.c * pixels * 4 <= 4 * cached_bytes;
  return (samples >= pixels / 16 && group_channels % 4 > 1) ||
         (samples >= 4 * pixels && (stays_cached || group_channels <= 16));
}

/// The routine whose units are slices of `width` channels, within groups of `group_channels`. A
/// pass takes as many as stay cached.
inline Routine sliced_routine(const Reducer& reducer, const Field& input, const Shape& output,
                              std::int64_t width, std::int64_t group_channels,
                              bool in_passes) noexcept {
  const std::int64_t slices = input.shape.c / group_channels * divide_up(group_channels, width);
  const auto per_pass =
      larger<std::int64_t>(cached_channels(input.shape) / smaller(width, group_channels), 1);
  return {reducer,
          {input, Storage::in_place, width, group_channels, input.shape.c},
          output,
          slices,
          in_passes ? smaller(per_pass, slices) : slices};
}

/// The routine that adds up `points` samples per output pixel, in groups of `group_channels`.
inline Routine sum_routine(const Reducer& reducer, const Field& input, const Shape& output,
                           std::int64_t group_channels, std::int64_t points,
                           Reach reach = Reach::one_map) noexcept {
  const std::int64_t pixels = input.shape.h * input.shape.w;
  const std::int64_t samples = capped_product(output.h * output.w, points);
  const std::int64_t cached = cached_channels(input.shape);

  // Groups are independent, so a large image can be copied and sampled a few channels at a time.
  // Planes that are hardly sampled, or that share no taps, are read where they are.
  const bool in_passes = input.planar ? samples >= pixels / 16 && group_channels > 1
                                      : reach == Reach::levels && samples >= pixels / 4 &&
                                            larger(cached, group_channels) < input.shape.c;
  const bool copy =
      in_passes || (!input.planar && gains_from_copy(input.shape, group_channels, samples));
  std::int64_t width = input.planar && !copy ? 1 : slice_channels;
  if (input.planar && points == 1) {  // the copy is most of the work: staying cached is worth taps
    while (width > larger<std::int64_t>(cached, 16)) width /= 2;
  }
  Routine routine = sliced_routine(reducer, input, output, width, group_channels, in_passes);
  if (copy) routine.use_slabs(reach);
  return routine;
}

/// The routine of a convolution whose weight groups share vectors. `dense` has a group's channels.
inline Routine narrow_routine(const Reducer& reducer, const Source& dense, const Shape& output,
                              std::int64_t group_outputs) noexcept {
  const std::int64_t width = slice_channels / group_outputs * dense.group_channels;
  Routine routine =
      sliced_routine(reducer, dense.field, output, width, dense.offset_group_channels, true);
  routine.use_slabs(Reach::one_map);
  return routine;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
