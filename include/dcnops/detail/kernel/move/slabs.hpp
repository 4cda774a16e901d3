// Copies the input into slabs, and draws their frames.
#pragma once

#include <cstdint>
#include <cstring>

#include "dcnops/detail/kernel/move/layout.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Calls `visit(part of a row, its first pixel in the slab)` for a tile that spans the image.
template <class Visit>
DCNOPS_INLINE void for_each_row(const Tile& tile, const SlabLayout& layout, Visit visit) noexcept {
  if (layout.pitch == tile.width)
    return visit(tile, tile.y * tile.width + tile.x);  // no frame breaks the rows
  Tile row = tile;
  for (int left = tile.pixels; left > 0; left -= row.pixels, row.x = 0, ++row.y) {
    row.pixels = static_cast<int>(smaller<std::int64_t>(left, tile.width - row.x));
    visit(row, layout.origin + row.y * layout.pitch + row.x);
  }
}

/// Clears the parts of the frame that follow the tile's rows, and precede the image's first.
template <class T>
void draw_frame(const Tile& tile, std::int64_t height, const SlabLayout& layout,
                Rows<T> slab) noexcept {
  const auto clear = [&](std::int64_t begin, std::int64_t end) {
    std::memset(static_cast<void*>(slab.at(begin, 0)), 0,
                static_cast<std::size_t>((end - begin) * slab.stride) * sizeof(T));
  };
  if (tile.y == 0 && tile.x == 0) clear(0, layout.origin);
  for_each_row(tile, layout, [&](const Tile& row, std::int64_t start) {
    if (row.x + row.pixels < tile.width) return;
    clear(start + row.pixels, row.y + 1 < height ? start - row.x + layout.pitch : layout.pixels);
  });
}

/// Copies up to `Count` vectors of each pixel, and returns their channels. Each lies within one
/// block. Together they fill a cache line of the slab at a time.
template <int Width, int Count, class From, class To>
DCNOPS_NOINLINE int copy_from_blocks(const Field& field, const Tile& tile, const SlabLayout& layout,
                                     std::int64_t first, int channels, Rows<To> slab) noexcept {
  const int block = field.format.channel_block;
  if constexpr (Width > 4) {
    if (channels < Width || block % Width != 0 || first % Width != 0)
      return copy_from_blocks<Width / 2, 2 * Count, From>(field, tile, layout, first, channels,
                                                          slab);
  }
  if constexpr (Count > 1) {
    if (channels < Count * Width)
      return copy_from_blocks<Width, Count / 2, From>(field, tile, layout, first, channels, slab);
  }
  const From* vectors[static_cast<std::size_t>(Count)];
  for (int v = 0; v < Count; ++v)
    vectors[v] = static_cast<const From*>(field.data) + field.channel_index(first + v * Width);
  for_each_row(tile, layout, [&](const Tile& row, std::int64_t start) {
    for_each_run(field, row, 0, [&](std::int64_t index, std::int64_t pixel, std::int64_t count) {
      To* to = slab.at(start + pixel, 0);
      for (; count > 0; --count, index += block, to += slab.stride) {
        DCNOPS_UNROLL
        for (int v = 0; v < Count; ++v)
          store_to<Width>(to + v * Width, load<Width>(vectors[v] + index));
      }
    });
  });
  return Count * Width;
}

template <class From, class To>
void fill_slabs(const Field& field, const Tile& tile, std::int64_t channels,
                const Source& to) noexcept {
  const SlabLayout layout = slab_layout(field.shape, to.storage);
  for (std::int64_t done = 0; done < channels;) {
    const std::int64_t first = to.first_channel + done;
    const int width = slice_width(to, first);
    const Rows<To> slab{static_cast<To*>(to.field.data) + done * layout.pixels, width};
    // The hardware prefetcher follows only a few planes at once.
    const int step = field.planar() ? larger(lanes, 8) : width;
    for (int c = 0, count = 0; c < width; c += count) {
      if constexpr (lanes > 1) {
        if (field.format.channel_block % 4 == 0 && (first + c) % 4 == 0 && width - c >= 4) {
          count = copy_from_blocks<lanes, 16 / lanes, From>(
              field, tile, layout, first + c, width - c, Rows<To>{slab.at(0, c), width});
          continue;
        }
      }
      count = width - c < 2 * step ? width - c : step;
      for_each_row(tile, layout, [&](const Tile& row, std::int64_t start) {
        read_tile<Into::pixels, From>(field, row, first + c, count,
                                      Rows<To>{slab.at(start, c), width});
      });
    }
    if (to.storage == Storage::framed_slabs) draw_frame(tile, field.shape.h, layout, slab);
    done += width;
  }
}

/// Slabs of half input may be float.
template <class T>
void copy_to_slabs(const Field& from, const Tile& tile, std::int64_t channels,
                   const Source& to) noexcept {
  if (to.field.format.type == type_of<T>) return fill_slabs<T, T>(from, tile, channels, to);
  fill_slabs<T, float>(from, tile, channels, to);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
