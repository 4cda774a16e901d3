// Decides whether the input is read where it is or copied into slabs, and how much at a time.
#pragma once

#include <cstdint>

#include "dcnops/detail/driver/limits.hpp"
#include "dcnops/detail/driver/specs.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Where an operator samples: around a sliding window, anywhere, or anywhere in levels of the
/// input.
enum class Reach { window, map, levels };

/// How much of the input must be at hand at once. Where groups are independent, a large image can
/// be copied and sampled a few channels at a time.
enum class Passes { one, several };

/// What a call asks of one image.
struct Demand {
  std::int64_t samples;         // of each channel
  std::int64_t group_channels;  // that are gathered together
  Passes passes;
  Reach reach = Reach::window;
};

struct Staging {
  Storage storage = Storage::in_place;
  Type type = Type::float32;     // of the slabs
  std::int64_t pass_slices = 0;  // that are copied and reduced together; 0 for all
  std::int64_t band_rows = 0;    // the most that a band of the grid may sample
  std::int64_t band_tasks = 0;   // the most for which bands pay; 0 for no bands
};

inline std::int64_t slab_bytes(const Shape& map, std::int64_t channels, Storage storage,
                               Type type) noexcept {
  return channels * slab_layout(map, storage).pixels * element_bytes(type);
}

/// From one image's slabs to the next's.
inline std::int64_t image_bytes(const Shape& input, const Staging& staging) noexcept {
  return round_up(slab_bytes(input, input.c, staging.storage, staging.type), 64);
}

/// The float channels of a map that stay cached.
inline std::int64_t cached_channels(const Shape& map, const Tuning& tuning) noexcept {
  return tuning.cached_bytes / 4 / (map.h * map.w);
}

inline std::int64_t outer_bytes(const Tuning& tuning) noexcept {
  return tuning.outer_caches * tuning.cached_bytes;
}

/// The bytes that a plan reserves for slabs, and that any staging keeps within. They grow with each
/// extent, whichever route that leads to, so a workspace also serves every smaller input.
inline std::int64_t slab_room(const Field& input, Passes passes, const Tuning& tuning) noexcept {
  const Shape& map = input.shape;
  const std::int64_t framed = slab_bytes(map, 1, Storage::framed_slabs, Type::float32);
  const std::int64_t image = slab_bytes(map, map.c, Storage::slabs, input.format.type);
  const std::int64_t whole =
      smaller(capped_product(map.c, framed / 4) * 4, image + tuning.slab_allowance);
  if (passes == Passes::one) return whole;
  return smaller(whole, larger(2 * tuning.cached_bytes, slice_channels * framed));
}

/// Whether NHWC groups of this width can be worth a copy that does not stay cached: two or three
/// leftover channels are then read as one vector, or groups of a cache line or less come together.
constexpr bool is_awkward(std::int64_t group_channels, const Tuning& tuning) noexcept {
  return group_channels % 4 > 1 || group_channels <= tuning.thin_channels;
}

inline bool gains_from_copy(const Field& input, const Demand& demand,
                            const Tuning& tuning) noexcept {
  if (input.blocked()) return true;  // no kernel samples blocks in place
  const Shape& map = input.shape;
  const std::int64_t pixels = map.h * map.w;
  // Short rows and a small image cost more than their pixels.
  const std::int64_t copied =
      input.planar() ? map.h * (map.w + tuning.row_overhead) + tuning.copy_overhead / map.c
                     : pixels;
  // A copy of all planes at once is dearer, and most so if it goes to main memory itself.
  const bool at_once = input.planar() && demand.passes == Passes::one;
  const bool spills = at_once && map.c * pixels > tuning.cached_bytes;
  // Samples from all over a large plane miss the caches one by one, as do any from main memory.
  const bool scatters = (demand.reach != Reach::window && pixels > tuning.scattering_pixels) ||
                        (map.n * map.c * pixels > outer_bytes(tuning) && !spills);
  const std::int64_t sparse_pixels = scatters  ? tuning.sparse_pixels_scattered
                                     : at_once ? tuning.sparse_pixels_at_once
                                               : tuning.sparse_pixels;
  const bool is_sparse = demand.samples < copied / sparse_pixels;
  if (input.planar()) return !is_sparse || map.w < 2;
  if (is_sparse) return false;
  if (demand.group_channels % 4 > 1) return true;
  // A head is a small part of each token, and a pass brings it together.
  if (demand.reach == Reach::levels && demand.samples >= pixels / tuning.sparse_tokens &&
      larger(cached_channels(map, tuning), demand.group_channels) < map.c) {
    return true;
  }
  const bool stays_cached = map.c * pixels * 4 <= outer_bytes(tuning);
  return demand.samples >= tuning.dense_samples * pixels &&
         (stays_cached || is_awkward(demand.group_channels, tuning));
}

/// Has `source` copied into `room`. A frame makes taps cheap, and floats spare the gather its
/// conversions, so it takes each if it fits.
inline Staging in_slabs(const Source& source, const Demand& demand, std::int64_t room,
                        const Tuning& tuning) noexcept {
  constexpr std::int64_t framed_limit = (std::int64_t{1} << 32) / (slice_channels * 4);
  const Shape& map = source.field.shape;
  const Type own = source.field.format.type;
  const std::int64_t slice = smaller(source.max_width, source.offset_group_channels);
  // A window reads its slabs many times over, while the input and the output pass through the
  // cache.
  const std::int64_t cached =
      cached_channels(map, tuning) / (demand.reach == Reach::window ? 4 : 1);
  const std::int64_t slices =
      demand.passes == Passes::one ? 0 : larger<std::int64_t>(cached / slice, 1);
  const std::int64_t channels = slices == 0 ? map.c : smaller(slices * slice, map.c);
  const bool is_worth_a_frame = !source.field.planar() || map.w >= tuning.framed_width ||
                                demand.samples >= tuning.dense_samples * map.h * map.w;
  const bool frame = is_worth_a_frame && demand.reach != Reach::levels &&
                     slab_layout(map, Storage::framed_slabs).pixels <
                         smaller(framed_limit, 2 * map.h * map.w + tuning.frame_allowance) &&
                     slab_bytes(map, channels, Storage::framed_slabs, own) <= room;
  const Storage storage = frame ? Storage::framed_slabs : Storage::slabs;
  const Type type = slab_bytes(map, channels, storage, Type::float32) <= room ? Type::float32 : own;
  const std::int64_t row_bytes = channels * map.w * element_bytes(type);
  const std::int64_t band = larger(outer_bytes(tuning) / row_bytes, tuning.band_rows);
  const bool in_bands = frame && demand.reach == Reach::map && 2 * band <= map.h;
  return {storage, type, slices, band, in_bands ? map.c / tuning.band_channels : 0};
}

inline Staging choose_staging(const Source& source, const Demand& demand, std::int64_t room,
                              const Tuning& tuning) noexcept {
  if (gains_from_copy(source.field, demand, tuning)) return in_slabs(source, demand, room, tuning);
  return {};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
