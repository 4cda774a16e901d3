// Copies and transposes of rectangular blocks, converting between float and half. The last vector
// of a row overlaps the one before it, so nothing outside a block is touched.
#pragma once

#include <cstdint>

#include "dcnops/detail/contract/slices.hpp"
#include "dcnops/detail/simd/half.hpp"
#include "dcnops/detail/simd/transpose.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// to(r, c) = from(r, c).
template <class From, class To, int Width = lanes>
DCNOPS_NOINLINE void copy_rows(Rows<const From> from, Rows<To> to, std::int64_t rows,
                               std::int64_t columns) noexcept {
  if (from.stride == columns && to.stride == columns) {
    columns *= rows;
    rows = 1;
  }
  if constexpr (Width > 1) {
    if (columns < Width) return copy_rows<From, To, next_width(Width)>(from, to, rows, columns);
  }
  const std::int64_t last = columns - Width;
  for (std::int64_t r = 0; r < rows; ++r) {
    const From* const in = from.at(r, 0);
    To* const out = to.at(r, 0);
    DCNOPS_AS_WRITTEN
    for (std::int64_t c = 0; c < last; c += Width) store_to<Width>(out + c, load<Width>(in + c));
    store_to<Width>(out + last, load<Width>(in + last));
  }
}

/// Copies `count` elements that lie a step apart.
template <class From, class To>
DCNOPS_INLINE void copy_line(const From* from, std::int64_t from_step, To* to, std::int64_t to_step,
                             std::int64_t count) noexcept {
  std::int64_t i = 0;
  DCNOPS_AS_WRITTEN
  for (; i + 4 <= count; i += 4) {
    DCNOPS_UNROLL
    for (int j = 0; j < 4; ++j)
      store_to<1>(to + (i + j) * to_step, load<1>(from + (i + j) * from_step));
  }
  DCNOPS_AS_WRITTEN
  for (; i < count; ++i) store_to<1>(to + i * to_step, load<1>(from + i * from_step));
}

/// The direction of a transpose. Either way the inner loop runs along the planes, whose lines are
/// far apart and often compete for one cache set.
enum class Into { planes, pixels };

/// Transposes two or three channels, four pixels at a time. Each pixel's vector runs on into the
/// next pixel, so the last is left out. Returns the number of pixels done.
template <Into Result, class From, class To>
DCNOPS_INLINE std::int64_t transpose_few(Rows<const From> from, Rows<To> to, std::int64_t channels,
                                         std::int64_t pixels) noexcept {
  std::int64_t p = 0;
  if constexpr (lanes > 1) {
    constexpr int width = smaller(lanes, 4);
    DCNOPS_AS_WRITTEN
    for (; p + width < pixels; p += width) {
      Floats<width> square[4];
      if constexpr (Result == Into::planes) {
        load_columns<width>(from.at(p, 0), from.stride, square);
        store_to<width>(to.at(0, p), square[0]);
        store_to<width>(to.at(1, p), square[1]);
        if (channels == 3) store_to<width>(to.at(2, p), square[2]);
      } else {
        square[0] = load<width>(from.at(0, p));
        square[1] = load<width>(from.at(1, p));
        square[2] = square[3] = load<width>(from.at(channels - 1, p));
        transpose_square<width>(square);
        DCNOPS_UNROLL
        for (int i = 0; i < width; ++i) store_to<width>(to.at(p + i, 0), square[i]);
      }
    }
  }
  return p;
}

/// Turns `channels` planes of `pixels` values into channels-last pixels, or back. `own_gaps` says
/// that whatever lies between the pixels is scratch.
template <Into Result, class From, class To, int Width = lanes>
DCNOPS_NOINLINE void transpose_block(Rows<const From> from, Rows<To> to, std::int64_t channels,
                                     std::int64_t pixels, bool own_gaps = false) noexcept {
  constexpr bool split = Result == Into::planes;
  if constexpr (Width == 1) {
    const bool few = (channels == 2 || channels == 3) &&
                     (own_gaps || (split ? from.stride : to.stride) == channels);
    const std::int64_t p = few ? transpose_few<Result>(from, to, channels, pixels) : 0;
    for (std::int64_t c = 0; c < channels; ++c) {
      if constexpr (split) {
        copy_line(from.at(p, c), from.stride, to.at(c, p), 1, pixels - p);
      } else {
        copy_line(from.at(c, p), 1, to.at(p, c), to.stride, pixels - p);
      }
    }
  } else {
    if (channels < Width || pixels < Width) {
      return transpose_block<Result, From, To, next_width(Width)>(from, to, channels, pixels,
                                                                  own_gaps);
    }
    for (std::int64_t channel = 0; channel < channels; channel += Width) {
      const std::int64_t c = smaller(channel, channels - Width);
      DCNOPS_AS_WRITTEN
      for (std::int64_t pixel = 0; pixel < pixels; pixel += Width) {
        const std::int64_t p = smaller(pixel, pixels - Width);
        const From* in = split ? from.at(p, c) : from.at(c, p);
        To* out = split ? to.at(c, p) : to.at(p, c);
        if constexpr (!split) {  // pixels are too far apart for the hardware to fetch them in time
          const auto step = static_cast<std::uintptr_t>(to.stride) * sizeof(To);
          const auto ahead = reinterpret_cast<std::uintptr_t>(out) + 2 * Width * step;
          DCNOPS_UNROLL
          for (unsigned i = 0; i < Width; ++i) prefetch<1>(ahead + i * step);
        }
        Floats<Width> square[static_cast<std::size_t>(Width)];
        load_columns<Width>(in, from.stride, square);
        DCNOPS_UNROLL
        for (int i = 0; i < Width; ++i) store_to<Width>(out + i * to.stride, square[i]);
      }
    }
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
