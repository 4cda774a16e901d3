// Copies the input into slabs, and draws their frames.
#pragma once

#include <cstdint>
#include <cstring>

#include "dcnops/detail/kernel/move/layout.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Calls `visit(part of a row, its first pixel in the slab)` for a tile that spans the image.
template <class Visit>
DCNOPS_INLINE void for_each_row(const Tile& tile, const SlabLayout& layout, Visit visit) noexcept {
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

template <class From, class To>
void fill_slabs(const Source& from, const Tile& tile, To* slabs) noexcept {
  const Field& field = from.field;
  const SlabLayout layout = slab_layout(field.shape, from.storage);
  for (std::int64_t first = from.slabs_begin; first < from.slabs_end;) {
    const int width = slice_width(from, first);
    const Rows<To> slab{slabs + (first - from.slabs_begin) * layout.pixels, width};
    // The hardware prefetcher follows only a few planes at once.
    const int step = field.planar ? larger(lanes, 8) : width;
    for (int c = 0, count = 0; c < width; c += count) {
      count = width - c < 2 * step ? width - c : step;
      for_each_row(tile, layout, [&](const Tile& row, std::int64_t start) {
        read_tile<Into::pixels, From>(field, row, first + c, count,
                                      Rows<To>{slab.at(start, c), width});
      });
    }
    if (from.storage == Storage::framed_slabs) draw_frame(tile, field.shape.h, layout, slab);
    first += width;
  }
}

/// Copies a tile that spans the image's width. Slabs of half input may be float.
template <class T>
void copy_to_slabs(const Source& from, const Tile& tile, const Field& slabs) noexcept {
  if (slabs.is_half) return fill_slabs<T>(from, tile, static_cast<T*>(slabs.data));
  fill_slabs<T>(from, tile, static_cast<float*>(slabs.data));
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
