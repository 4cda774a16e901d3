// Moves a tile's values between the caller's tensors and the kernels' buffers.
#pragma once

#include <cstdint>

#include "dcnops/detail/contract/jobs.hpp"
#include "dcnops/detail/kernel/move/blocks.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Calls `visit(index in the field, index in the tile, count)` for each run of evenly spaced
/// pixels.
template <class Visit>
DCNOPS_INLINE void for_each_run(const Field& field, const Tile& tile, std::int64_t channel,
                                Visit visit) noexcept {
  const Strides& s = field.strides;
  std::int64_t row = tile.image * s.n + channel * s.c + tile.y * s.h + tile.left * s.w;
  const bool unbroken = s.h == tile.width * s.w;
  std::int64_t x = tile.x;
  for (std::int64_t done = 0; done < tile.pixels; row += s.h, x = 0) {
    const std::int64_t rest = tile.pixels - done;
    const std::int64_t count = unbroken ? rest : smaller(rest, tile.width - x);
    visit(row + x * s.w, done, count);
    done += count;
  }
}

/// Calls `visit(block, first channel in it, channels before it, count)` for each block of channels
/// [first, first + channels), as a channels-last field.
template <class Visit>
DCNOPS_INLINE void for_each_block(const Field& field, std::int64_t first, std::int64_t channels,
                                  Visit visit) noexcept {
  const Strides& s = field.strides;
  Field block{
      static_cast<char*>(field.data) + bytes(field, first / field.format.channel_block * s.c),
      field.shape,
      {s.n, 1, s.h, s.w},
      {field.format.type, Layout::nhwc}};
  for (std::int64_t done = 0, inner = first % field.format.channel_block;; inner = 0) {
    const std::int64_t count = smaller(field.format.channel_block - inner, channels - done);
    visit(block, inner, done, count);
    if ((done += count) == channels) return;
    block.data = static_cast<char*>(block.data) + bytes(field, s.c);
  }
}

/// Reads channels [first, first + channels) of a tile as planes or as channels-last pixels.
template <Into Result, class From, class To>
void read_tile(const Field& field, const Tile& tile, std::int64_t first, std::int64_t channels,
               Rows<To> to) noexcept {
  constexpr bool planes = Result == Into::planes;
  if (field.blocked()) {
    return for_each_block(
        field, first, channels, [&](const Field& block, auto inner, auto done, auto count) {
          read_tile<Result, From, To>(block, tile, inner, count,
                                      {planes ? to.at(done, 0) : to.at(0, done), to.stride});
        });
  }
  const std::int64_t stride = field.planar() ? field.strides.c : field.strides.w;
  for_each_run(field, tile, first, [&](std::int64_t index, std::int64_t pixel, std::int64_t count) {
    const Rows<const From> from{static_cast<const From*>(field.data) + index, stride};
    const Rows<To> run{planes ? to.at(0, pixel) : to.at(pixel, 0), to.stride};
    if (field.planar() != planes) return transpose_block<Result>(from, run, channels, count);
    copy_rows(from, run, planes ? channels : count, planes ? count : channels);
  });
}

/// Zeroes what follows the last channel in its block, since engines multiply that by zero weights.
template <class T>
DCNOPS_NOINLINE void clear_padding(const Field& field, const Tile& tile) noexcept {
  const int block = field.format.channel_block;
  for (std::int64_t inner = field.shape.c % block; inner != 0 && inner < block; ++inner) {
    for_each_run(field, tile, field.shape.c / block, [&](auto index, auto, auto count) {
      T* const to = static_cast<T*>(field.data) + index + inner;
      DCNOPS_AS_WRITTEN
      for (std::int64_t i = 0; i < count; ++i) store_to<1>(to + i * block, 0.0F);
    });
  }
}

/// Writes channels-last pixels, or planes, to channels [first, first + channels) of a tile.
template <class To, Into Given>
void write_tile(Rows<const float> from, const Field& field, const Tile& tile, std::int64_t first,
                std::int64_t channels) noexcept {
  if (field.blocked()) {
    if (first + channels == field.shape.c) clear_padding<To>(field, tile);
    return for_each_block(
        field, first, channels, [&](const Field& block, auto inner, auto done, auto count) {
          write_tile<To, Given>(
              {Given == Into::pixels ? from.at(0, done) : from.at(done, 0), from.stride}, block,
              tile, inner, count);
        });
  }
  const std::int64_t stride = field.planar() ? field.strides.c : field.strides.w;
  for_each_run(field, tile, first, [&](std::int64_t index, std::int64_t pixel, std::int64_t count) {
    const Rows<To> to{static_cast<To*>(field.data) + index, stride};
    if constexpr (Given == Into::planes) {
      const Rows<const float> planes{from.at(0, pixel), from.stride};
      if (field.planar()) return copy_rows(planes, to, channels, count);
      return transpose_block<Into::pixels>(planes, to, channels, count);
    }
    const Rows<const float> run{from.at(pixel, 0), from.stride};
    if (field.planar()) return transpose_block<Into::planes>(run, to, channels, count, true);
    std::int64_t done = 0;
    if (channels == 3 && stride == 3) {  // each pixel's vector runs on into the next pixel
      constexpr int width = lanes > 1 ? 4 : 1;
      for (; width > 1 && done + 1 < count; ++done) {
        store_to<width>(to.at(done, 0), load<width>(run.at(done, 0)));
      }
    }
    copy_rows<float, To>({run.at(done, 0), run.stride}, {to.at(done, 0), stride}, count - done,
                         channels);
  });
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
