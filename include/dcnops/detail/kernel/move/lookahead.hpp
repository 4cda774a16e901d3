// What is worth prefetching for a tile.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/move/layout.hpp"
#include "dcnops/detail/kernel/move/queue.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Requests channels [first, first + channels) of a tile.
inline void request_tile(LineQueue& queue, const Field& field, const Tile& tile, std::int64_t first,
                         std::int64_t channels) noexcept {
  if (!queue.open()) return;
  if (field.blocked()) {
    // A block is one plane, whose rows are `block` times as wide.
    const std::int64_t b = field.format.channel_block;
    const Strides& s = field.strides;
    const Field planes{
        field.data, field.shape, {s.n, s.c, s.h, 1}, {field.format.type, Layout::nchw}};
    const Tile wide{tile.image, tile.left * b, tile.width * b,
                    tile.y,     tile.x * b,    tile.pixels * field.format.channel_block};
    return request_tile(queue, planes, wide, first / b, divide_up(first + channels, b) - first / b);
  }
  const std::int64_t stride = field.planar() ? field.strides.c : field.strides.w;
  for_each_run(field, tile, first, [&](std::int64_t index, std::int64_t, std::int64_t count) {
    queue.add({reinterpret_cast<std::uintptr_t>(field.data) + bytes(field, index),
               bytes(field, field.planar() ? count : channels), bytes(field, stride),
               field.planar() ? channels : count});
  });
}

/// Requests the pixels of a slice that the next tile is likely to be the first to sample: the
/// lowest rows around it, taking the output to lie evenly over the input.
inline void request_new_rows(LineQueue& queue, const Job& job, const Slice& slice,
                             const WorkItem& work) noexcept {
  constexpr std::int64_t margin = 7;  // pixels; most samples stay within it
  const Tile& tile = work.next;
  const Shape& in = job.source.field.shape;
  const Shape& out = job.output.shape;
  if (!queue.open() || tile.image != work.tile.image || job.source.field.planar()) return;
  const std::int64_t last = tile.x + tile.pixels;
  const bool in_one_row = last <= tile.width;
  const std::int64_t top = tile.y * in.h / out.h + margin;
  const std::int64_t bottom = (tile.y + divide_up(last, tile.width)) * in.h / out.h + margin;
  const std::int64_t left = (tile.left + (in_one_row ? tile.x : 0)) * in.w / out.w - margin;
  const std::int64_t right = (tile.left + smaller(last, tile.width)) * in.w / out.w + margin;
  const std::int64_t x = larger<std::int64_t>(left, 0);
  const std::int64_t row_bytes = slice.row_bytes != 0 ? slice.row_bytes : in.w * slice.pixel_bytes;
  for (std::int64_t y = top; y < smaller(smaller(bottom, top + margin), in.h); ++y) {
    const auto offset =
        static_cast<std::uint64_t>((y - slice.rows.first) * row_bytes + x * slice.pixel_bytes);
    queue.add({static_cast<std::uintptr_t>(slice.address + offset),
               bytes(job.source.field, slice.width), slice.pixel_bytes, smaller(right, in.w) - x});
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
