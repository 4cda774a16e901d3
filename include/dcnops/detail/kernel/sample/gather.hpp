// Step 2: blends each sample's four corners, vectorised across channels.
#pragma once

#include <cstdint>
#include <type_traits>

#include "dcnops/detail/kernel/sample/taps.hpp"
#include "dcnops/detail/simd/permute.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// `Count` vectors of `Width` channels, for each of a few pixels. A small piece takes more pixels,
/// so that it has enough independent sums. Taps exist for whole vectors of pixels.
template <int Width, int Count, int Pixels = Count <= 2 ? smaller(lanes, 4) : 1>
struct Piece {
  static constexpr int width = Width;
  static constexpr int count = Count;
  static constexpr int pixels = Pixels;

  /// Calls `visit(vector, pixel, channel)` for each vector.
  template <class Visit>
  DCNOPS_INLINE void for_each(Visit visit) noexcept {
    DCNOPS_UNROLL
    for (int p = 0; p < pixels; ++p) {
      DCNOPS_UNROLL
      for (int v = 0; v < Count; ++v) visit(vectors[p][v], p, v * Width);
    }
  }

  DCNOPS_INLINE void load_from(const float* first, std::int64_t stride) noexcept {
    for_each([=](auto& vector, int p, int c) { vector = load<Width>(first + p * stride + c); });
  }

  DCNOPS_INLINE void store(float* first, std::int64_t stride) noexcept {
    for_each([=](auto& vector, int p, int c) { store_to<Width>(first + p * stride + c, vector); });
  }

  Floats<Width> vectors[static_cast<std::size_t>(pixels)][static_cast<std::size_t>(Count)];
};

enum class Blend { replace, add };

/// Blends the samples of the piece that starts at this pixel.
template <Blend Mode, class Corners, class P>
DCNOPS_INLINE void blend(const Taps& taps, const Corners& corners, std::int64_t pixel,
                         P& piece) noexcept {
  constexpr bool spare_shuffles = sizeof *corners.at(taps, 0, 0) == 4;  // widening half uses them
  DCNOPS_UNROLL
  for (int k = 0; k < 4; ++k) {
    Floats<P::width> factors[static_cast<std::size_t>(P::pixels)];
    splat_each<P::width, P::pixels, spare_shuffles>(taps.factor[k] + pixel, factors);
    DCNOPS_UNROLL
    for (int p = 0; p < P::pixels; ++p) {
      const auto* const corner = corners.at(taps, k, pixel + p);
      DCNOPS_UNROLL
      for (int v = 0; v < P::count; ++v) {
        const auto values = load<P::width>(corner + v * P::width);
        auto& sum = piece.vectors[p][v];
        sum = Mode == Blend::replace && k == 0 ? values * factors[p]
                                               : mul_add(values, factors[p], sum);
      }
    }
  }
}

/// Covers channels [first, last) with as few pieces as possible, by calling
/// `Kernel::run<Piece>(corners, channel, args...)`. It goes backwards, so that surplus lanes at the
/// end of a sample cannot land on channels of the next that are already done.
template <class Kernel, class Corners, int Width = lanes,
          int Count = smaller(8, slice_channels / lanes), class... Args>
DCNOPS_INLINE void for_each_piece(const Slice& slice, int first, int last,
                                  const Args&... args) noexcept {
  int channel = last - (last - first) % (Count * Width);
  if constexpr (Count * Width > 1) {
    constexpr int width = Count > 1 ? Width : next_width(Width);
    if (channel < last)
      for_each_piece<Kernel, Corners, width, larger(Count / 2, 1)>(slice, channel, last, args...);
  }
  while (channel > first) {
    channel -= Count * Width;
    Kernel::template run<Piece<Width, Count>>(Corners(slice, channel), channel, args...);
  }
}

/// How many channels to gather for a slice. A slab may be read past a pixel's last channel, so
/// its odd channels take one vector; the surplus lanes are overwritten or ignored.
inline int gathered_width(const Source& source, const Slice& slice) noexcept {
  const int tail = slice.width % lanes;
  if (source.storage == Storage::in_place || tail <= 1) return slice.width;
  int padded = 4;
  while (padded < tail) padded *= 2;
  return slice.width - tail + padded;
}

/// Calls `visit(std::type_identity<Corners>)` with the corners of an operator on `T`, whose slabs
/// may have been widened to float.
template <class T, class Visit>
DCNOPS_INLINE void with_corners(const Source& source, Visit visit) noexcept {
  if constexpr (std::is_same_v<T, half>) {
    if (source.field.format.type == Type::float32) return with_corners<float>(source, visit);
  }
  if (source.storage == Storage::framed_slabs) return visit(std::type_identity<FramedCorners<T>>{});
  visit(std::type_identity<OpenCorners<T>>{});
}

/// Runs `Kernel` over a slice.
template <class Kernel, class T, class... Args>
DCNOPS_INLINE void gather(const Source& source, const Slice& slice, const Args&... args) noexcept {
  with_corners<T>(source, [&]<class Corners>(std::type_identity<Corners>) {
    for_each_piece<Kernel, Corners>(slice, 0, gathered_width(source, slice), args...);
  });
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
