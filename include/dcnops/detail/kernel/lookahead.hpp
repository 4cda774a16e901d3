// Prefetching. A tile touches too many short runs for the hardware to follow, and a burst of
// prefetches stalls as loads do. So requests wait in a queue, which the arithmetic drains slowly.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/layout.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Runs of bytes that are a stride apart. Addresses are integers, since none is ever read.
struct Region {
  std::uintptr_t first, run_bytes, stride;
  std::int64_t runs;
};

/// Cache lines that are wanted soon, oldest first.
class LineQueue {
 public:
  /// Nothing is requested of a closed queue.
  void reset(bool open) noexcept {
    open_ = open;
    taken_ = added_ = 0;
    at_ = end_ = 0;
  }

  [[nodiscard]] bool open() const noexcept { return open_; }

  /// A full queue drops the request.
  void add(Region region) noexcept {
    if (region.runs <= 0 || added_ - taken_ == capacity) return;
    if (region.stride == region.run_bytes) {
      region = {region.first, region.run_bytes * static_cast<std::uintptr_t>(region.runs), 0, 1};
    }
    regions_[added_++ % capacity] = region;
  }

  /// Prefetches up to `lines` lines.
  DCNOPS_INLINE void fetch(int lines) noexcept {
    std::uintptr_t at = at_;
    for (; lines > 0; --lines, at += line) {
      if (at >= end_) {
        if (taken_ == added_) break;
        at = next_run();
      }
      prefetch(at);
    }
    at_ = at;
  }

 private:
  static constexpr std::uintptr_t line = 64;
  static constexpr unsigned capacity = 64;

  DCNOPS_INLINE std::uintptr_t next_run() noexcept {
    Region& region = regions_[taken_ % capacity];
    const std::uintptr_t first = region.first;
    end_ = first + region.run_bytes;
    region.first += region.stride;
    if (--region.runs == 0) ++taken_;
    return first & ~(line - 1);
  }

  bool open_;
  std::uintptr_t at_, end_;  // of the current run
  unsigned taken_, added_;
  Region regions_[capacity];
};

/// Requests channels [first, first + channels) of a tile.
inline void request_tile(LineQueue& queue, const Field& field, const Tile& tile, std::int64_t first,
                         std::int64_t channels) noexcept {
  if (!queue.open()) return;
  if (field.block > 1) {
    // A block is one plane, whose rows are `block` times as wide.
    const std::int64_t b = field.block;
    const Strides& s = field.strides;
    const Field planes{field.data, field.shape, {s.n, s.c, s.h, 1}, field.is_half, true, 1};
    const Tile wide{tile.image, tile.left * b, tile.width * b,
                    tile.y,     tile.x * b,    tile.pixels * field.block};
    return request_tile(queue, planes, wide, first / b, divide_up(first + channels, b) - first / b);
  }
  const std::int64_t stride = field.planar ? field.strides.c : field.strides.w;
  for_each_run(field, tile, first, [&](std::int64_t index, std::int64_t, std::int64_t count) {
    queue.add({reinterpret_cast<std::uintptr_t>(field.data) + bytes(field, index),
               bytes(field, field.planar ? count : channels), bytes(field, stride),
               field.planar ? channels : count});
  });
}

/// Requests the pixels of a slice that the next tile is likely to be the first to sample: the
/// lowest rows around it, taking the output to lie evenly over the input.
inline void request_new_rows(LineQueue& queue, const Job& job, const Slice& slice,
                             const Work& work) noexcept {
  constexpr std::int64_t margin = 7;  // pixels; most samples stay within it
  const Tile& tile = work.next;
  const Shape& in = job.source.field.shape;
  const Shape& out = job.output.shape;
  if (!queue.open() || tile.image != work.tile.image) return;
  const std::int64_t last = tile.x + tile.pixels;
  const bool in_one_row = last <= tile.width;
  const std::int64_t top = tile.y * in.h / out.h + margin;
  const std::int64_t bottom = (tile.y + divide_up(last, tile.width)) * in.h / out.h + margin;
  const std::int64_t left = (tile.left + (in_one_row ? tile.x : 0)) * in.w / out.w - margin;
  const std::int64_t right = (tile.left + smaller(last, tile.width)) * in.w / out.w + margin;
  const std::int64_t x = larger<std::int64_t>(left, 0);
  const std::int64_t row_bytes = slice.row_bytes != 0 ? slice.row_bytes : in.w * slice.pixel_bytes;
  for (std::int64_t y = top; y < smaller(smaller(bottom, top + margin), in.h); ++y) {
    const auto offset = static_cast<std::uint64_t>(y * row_bytes + x * slice.pixel_bytes);
    queue.add({static_cast<std::uintptr_t>(slice.address + offset),
               bytes(job.source.field, slice.width), slice.pixel_bytes, smaller(right, in.w) - x});
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
