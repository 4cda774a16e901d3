// Step 2: blends each sample's four corners, vectorised across channels. This is the only step that
// knows the input's type.
#pragma once

#include <cstdint>
#include <type_traits>

#include "dcnops/detail/kernel/gemm.hpp"
#include "dcnops/detail/kernel/taps.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// `Count` vectors of `Width` channels, for each of a few pixels. A narrow piece takes more pixels,
/// so that it has as many independent sums. Taps exist for whole vectors of pixels.
template <class T, int Width, int Count>
struct Piece {
  using Element = T;  // of the source
  static constexpr int width = Width;
  static constexpr int count = Count;
  static constexpr int pixels = smaller(lanes, 4 / Count);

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

/// Blends the samples of the piece that starts at this pixel and at this channel of the slice.
template <Blend Mode, class P>
DCNOPS_INLINE void blend(const Taps& taps, std::int64_t pixel, std::int64_t channel,
                         P& piece) noexcept {
  DCNOPS_UNROLL
  for (int k = 0; k < 4; ++k) {
    DCNOPS_UNROLL
    for (int p = 0; p < P::pixels; ++p) {
      const auto address = static_cast<std::uintptr_t>(taps.corner[k][pixel + p]);
      const auto* const corner = reinterpret_cast<const typename P::Element*>(address) + channel;
      const Floats<P::width> weight(taps.weight[k][pixel + p]);
      DCNOPS_UNROLL
      for (int v = 0; v < P::count; ++v) {
        const auto values = load<P::width>(corner + v * P::width);
        auto& sum = piece.vectors[p][v];
        sum = Mode == Blend::replace && k == 0 ? values * weight : mul_add(values, weight, sum);
      }
    }
  }
}

/// Covers `width` channels with as few pieces as possible: `Kernel::run<Piece>(channel, args...)`.
template <class Kernel, class T, int Width = lanes, class... Args>
DCNOPS_INLINE void for_each_piece(int channel, int width, const Args&... args) noexcept {
  if constexpr (Width == lanes) {
    for (; width - channel >= 4 * Width; channel += 4 * Width) {
      Kernel::template run<Piece<T, Width, 4>>(channel, args...);
    }
  }
  const int count = (width - channel) / Width;
  if (count == 1) Kernel::template run<Piece<T, Width, 1>>(channel, args...);
  if constexpr (Width == (Width > 1 ? lanes : 1)) {  // the widths between occur at most once
    if (count == 2) Kernel::template run<Piece<T, Width, 2>>(channel, args...);
    if (count == 3) Kernel::template run<Piece<T, Width, 3>>(channel, args...);
  }
  if constexpr (Width > 1) {
    channel += count * Width;
    if (channel < width) for_each_piece<Kernel, T, narrower(Width)>(channel, width, args...);
  }
}

/// How many channels to gather for a slice. A slab may be read past a pixel's last channel, so
/// its odd channels take one vector; the surplus lanes are overwritten or ignored.
inline int gathered_width(const Source& source, const Slice& slice) noexcept {
  const int tail = slice.width % lanes;
  if (!source.in_slabs || tail <= 1) return slice.width;
  int padded = 4;
  while (padded < tail) padded *= 2;
  return slice.width - tail + padded;
}

/// Runs `Kernel` over a slice of an operator on `T`, whose slabs may have been widened to float.
template <class Kernel, class T, class... Args>
DCNOPS_INLINE void gather(const Source& source, const Slice& slice, const Args&... args) noexcept {
  const int width = gathered_width(source, slice);
  if constexpr (std::is_same_v<T, half>) {
    if (source.field.is_half) return for_each_piece<Kernel, half>(0, width, args...);
  }
  for_each_piece<Kernel, float>(0, width, args...);
}

/// Writes each pixel's sample to its row of the columns.
struct GatherColumns {
  template <class P>
  DCNOPS_NOINLINE static void run(int channel, const Taps& taps, int pixels,
                                  float* columns) noexcept {
    for (std::int64_t pixel = 0; pixel < pixels; pixel += P::pixels) {
      P samples;
      blend<Blend::replace>(taps, pixel, channel, samples);
      samples.store(columns + pixel * column_stride + channel, column_stride);
    }
  }
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
