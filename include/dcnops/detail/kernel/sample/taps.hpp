// Step 1: coordinates become four corners and their factors, vectorised across pixels.
// This is the only step that knows the border.
#pragma once

#include <cstdint>

#include "dcnops/detail/kernel/move/planes.hpp"
#include "dcnops/detail/kernel/sample/corners.hpp"
#include "dcnops/detail/simd/exp.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Applies the border. A coordinate that contributes nothing, NaN included, moves to where all of
/// its corners are outside. Every result is within [-2, size], which a slab's frame covers.
class Confinement {
 public:
  DCNOPS_INLINE Confinement(Border border, std::int64_t size) noexcept
      : border_(border), size_(static_cast<float>(size)) {}

  DCNOPS_INLINE Floats<> operator()(Floats<> at) const noexcept {
    using V = Floats<>;
    const V outside(-SlabLayout::frame);
    if (border_ == Border::zero) return select(at > V(-1), lesser(at, size_), outside);
    const V inside = lesser(at, size_ - V(1));
    if (border_ == Border::clamp_inside) return select(at >= V(0) && at < size_, inside, outside);
    return select(at >= V(0), inside, select(at < V(0), V(0), outside));
  }

 private:
  Border border_;
  Floats<> size_;
};

/// The taps of a few consecutive points, for the pixels of a tile.
struct TapRange {
  const Taps* taps;
  int points, pixels;
};

/// Makes the taps of one tile. It lives in a task's scratch memory.
class TapMaker {
 public:
  static constexpr int max_points = 9;  // in a TapRange

  void reset(const Job& job, const WorkItem& work, LineQueue& queue) noexcept {
    const Pattern& pattern = job.pattern;
    job_ = &job;
    pattern_ = &pattern;
    pixels_ = work.tile.pixels;
    in_band_.tile = counted_from(pattern.first_pixel, work.tile);
    in_band_.next = counted_from(pattern.first_pixel, work.next);
    offsets_.reset(pattern.offsets, in_band_, queue);
    own_mask_.reset(pattern.mask, in_band_, queue);
    references_.reset(pattern.references, in_band_, queue);
    // DCNv4 keeps both in one tensor, which is then read once.
    const bool together = pattern.offsets.data == pattern.mask.data &&
                          pattern.offsets.strides == pattern.mask.strides &&
                          pattern.offsets.format == pattern.mask.format &&
                          pattern.offsets_per_group == pattern.mask_per_group &&
                          pattern.offsets_per_group <= Cache::reach;
    mask_ = together ? &offsets_ : &own_mask_;
    kept_ = {};
    described_ = -1;
    softmax_group_ = -1;
    place(work.tile);
    for (int i = 0; i < pixels_; i += lanes) store_to(mask_values_ + i, Floats<>(1));
  }

  /// The taps of points [first, first + count), which a slice asks for in order. In one offset
  /// group, planes have the same taps, as do framed slabs of one width, so these are kept if all
  /// points fit.
  TapRange make(const Slice& slice, std::int64_t first, int count) noexcept {
    const bool framed = job_->source.storage == Storage::framed_slabs;
    const bool planar = job_->source.field.planar();
    const bool keep = (framed || planar) && pattern_->points <= max_points;
    const int width = planar ? 0 : slice.width;
    Taps* const taps = keep ? taps_ + first : taps_;
    if (slice.offset_group != kept_.offset_group || width != kept_.width) {
      kept_ = {slice.offset_group, width, 0};
    }
    if (!keep || first + count > kept_.points) {
      for (int i = 0; i < count; ++i) {
        framed   ? make_point<FramedMap>(slice, first + i, taps[i])
        : planar ? make_point<PlanarMap>(slice, first + i, taps[i])
                 : make_point<OpenMap>(slice, first + i, taps[i]);
      }
      kept_.points = first + count;
    }
    return {taps, count, pixels_};
  }

 private:
  using V = Floats<>;
  using Cache = PlaneCache<4>;
  static constexpr int described_points = 16;

  DCNOPS_INLINE static Tile counted_from(const Size2& origin, const Tile& t) noexcept {
    return {t.image, t.left - origin.w, t.width, t.y - origin.h, t.x, t.pixels};
  }

  /// Finds each pixel's position on the input.
  void place(const Tile& tile) noexcept {
    constexpr float ramp[max_lanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const auto step = static_cast<float>(pattern_->stride.w);
    std::int64_t y = tile.y;
    for (std::int64_t done = 0, x = tile.x; done < pixels_; done += tile.width - x, x = 0, ++y) {
      const V row(static_cast<float>(y * pattern_->stride.h));
      const std::int64_t count = smaller(pixels_ - done, tile.width - x);
      for (std::int64_t i = 0; i < count; i += lanes) {
        store_to(base_y_ + done + i, row);
        store_to(base_x_ + done + i,
                 (load(ramp) + V(static_cast<float>(tile.left + x + i))) * V(step));
      }
    }
    store_to(base_y_ + pixels_, V(0));
    store_to(base_x_ + pixels_, V(0));
  }

  DCNOPS_INLINE const Point& point(std::int64_t index) noexcept {
    const std::int64_t first = index & -std::int64_t{described_points};
    if (first != described_) {
      const auto count = smaller<std::int64_t>(described_points, pattern_->points - first);
      pattern_->describe(*job_, first, static_cast<int>(count), points_);
      described_ = first;
    }
    return points_[index - first];
  }

  DCNOPS_INLINE const float* mask_plane(std::int64_t group, std::int64_t index) noexcept {
    return mask_->plane(group * pattern_->mask_per_group + point(index).mask_channel);
  }

  DCNOPS_INLINE const float* mask_values(std::int64_t group, std::int64_t index) noexcept {
    if (pattern_->mask_mode == MaskMode::none) return mask_values_;
    if (pattern_->mask_mode == MaskMode::plain) return mask_plane(group, index);
    return mask_from_logits(group, index);
  }

  DCNOPS_NOINLINE const float* mask_from_logits(std::int64_t group, std::int64_t index) noexcept {
    const bool softmax = pattern_->mask_mode == MaskMode::softmax;
    if (softmax && group != softmax_group_) prepare_softmax(group);
    const float* const logits = mask_plane(group, index);
    for (int i = 0; i < pixels_; i += lanes) {
      const V logit = load(logits + i);
      store_to(mask_values_ + i,
               softmax ? divide(flushed_exp(logit - load(peak_ + i)), load(total_ + i))
                       : sigmoid(logit));
    }
    return mask_values_;
  }

  /// Passes over the group's logits twice, so that nothing is stored per point.
  void prepare_softmax(std::int64_t group) noexcept {
    for (std::int64_t index = 0; index < pattern_->points; ++index) {
      const float* const logits = mask_plane(group, index);
      const float* const so_far = index == 0 ? logits : peak_;
      for (int i = 0; i < pixels_; i += lanes) {
        store_to(peak_ + i, at_least(load(so_far + i), load(logits + i)));
        store_to(total_ + i, V(0));
      }
    }
    for (std::int64_t index = 0; index < pattern_->points; ++index) {
      const float* const logits = mask_plane(group, index);
      for (int i = 0; i < pixels_; i += lanes) {
        store_to(total_ + i, load(total_ + i) + flushed_exp(load(logits + i) - load(peak_ + i)));
      }
    }
    softmax_group_ = group;
  }

  /// What one axis of a point is made from.
  struct Planes {
    const float *offset, *base;
  };

  DCNOPS_INLINE Planes planes(const PointAxis& axis, std::int64_t first_channel,
                              std::int64_t reference, float* base, int slot) noexcept {
    const float* const offset = offsets_.plane(first_channel + axis.channel);
    if (pattern_->origin == Origin::window) return {offset, base};
    return {refer(offset, reference, static_cast<float>(axis.size), base, scaled_[slot]), base};
  }

  /// Sets `base` to the reference in pixels, and returns the offsets, times a box's size.
  DCNOPS_NOINLINE const float* refer(const float* offset, std::int64_t reference, float size,
                                     float* base, float* scaled) noexcept {
    const float* const centre = references_.plane(reference);
    for (int i = 0; i < pixels_; i += lanes) store_to(base + i, load(centre + i) * V(size));
    if (pattern_->origin == Origin::point) return offset;
    const float* const extent = references_.plane(reference + 2);
    for (int i = 0; i < pixels_; i += lanes)
      store_to(scaled + i, load(offset + i) * load(extent + i));
    return scaled;
  }

  template <class Map>
  DCNOPS_NOINLINE void make_point(const Slice& slice, std::int64_t index, Taps& taps) noexcept {
    const float* const mask = mask_values(slice.offset_group, index);
    const Point point = this->point(index);
    const std::int64_t first_channel = slice.offset_group * pattern_->offsets_per_group;
    const Planes along_y = planes(point.y, first_channel, point.reference_channel + 1, base_y_, 0);
    const Planes along_x = planes(point.x, first_channel, point.reference_channel, base_x_, 1);
    const Confinement rows(pattern_->border, point.y.size), columns(pattern_->border, point.x.size);
    const Map map(slice, point);
    for (int i = 0, pixels = pixels_; i < pixels; i += lanes) {
      const V y = rows(coordinate(point.y, along_y, i));
      const V x = columns(coordinate(point.x, along_x, i));
      const V top = floor(y);
      const V left = floor(x);
      const V down = y - top;
      const V across = x - left;
      const V upper = load(mask + i) * (V(1) - down);
      const V lower = load(mask + i) * down;
      store_to(taps.factor[0] + i, upper * (V(1) - across));
      store_to(taps.factor[1] + i, upper * across);
      store_to(taps.factor[2] + i, lower * (V(1) - across));
      store_to(taps.factor[3] + i, lower * across);
      map.store(top, left, taps, i);
    }
  }

  DCNOPS_INLINE static V coordinate(const PointAxis& axis, const Planes& planes, int i) noexcept {
    return mul_add(load(planes.offset + i), V(axis.scale), load(planes.base + i) + V(axis.shift));
  }

  Taps taps_[max_points];
  Cache offsets_, own_mask_;
  PlaneCache<1> references_;  // each plane is used up before the next is asked for
  alignas(64) float base_y_[tile_pixels + max_lanes], base_x_[tile_pixels + max_lanes];
  alignas(64) float mask_values_[tile_pixels], peak_[tile_pixels], total_[tile_pixels];
  alignas(64) float scaled_[2][tile_pixels];
  Point points_[described_points];
  struct {
    std::int64_t offset_group, width, points;
  } kept_;
  WorkItem in_band_;  // the tiles, as the offsets count their pixels
  const Job* job_;
  const Pattern* pattern_;
  Cache* mask_;
  std::int64_t described_, softmax_group_;
  int pixels_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
