// Step 2: blends each sample's four corners, vectorised across channels. This is the only step that
// knows the input's type.
#pragma once

#include <cstdint>

#include "dcnops/detail/kernel/taps.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// `Count` vectors of `Width` channels.
template <int Width, int Count>
struct Piece {
  static constexpr int width = Width;
  static constexpr int count = Count;
  Floats<Width> vectors[static_cast<std::size_t>(Count)];
};

/// The sample of one pixel, from channel `channel` of its slice on.
template <class T, class P>
DCNOPS_INLINE P blend(const Taps& taps, std::int64_t pixel, std::int64_t channel) noexcept {
  P sample;
  DCNOPS_UNROLL
  for (int k = 0; k < 4; ++k) {
    const auto address = static_cast<std::uintptr_t>(taps.corner[k][pixel]);
    const T* const corner = reinterpret_cast<const T*>(address) + channel;
    const Floats<P::width> weight(taps.weight[k][pixel]);
    DCNOPS_UNROLL
    for (int v = 0; v < P::count; ++v) {
      const auto values = load<P::width>(corner + v * P::width);
      sample.vectors[v] = k == 0 ? values * weight : mul_add(values, weight, sample.vectors[v]);
    }
  }
  return sample;
}

/// Covers `width` channels with as few pieces as possible: `Kernel::run<Piece>(channel, args...)`.
template <class Kernel, int Width = lanes, class... Args>
DCNOPS_INLINE void for_each_piece(int channel, int width, const Args&... args) noexcept {
  if constexpr (Width == lanes) {
    for (; width - channel >= 4 * Width; channel += 4 * Width) {
      Kernel::template run<Piece<Width, 4>>(channel, args...);
    }
  }
  const int count = (width - channel) / Width;
  if (count == 1) Kernel::template run<Piece<Width, 1>>(channel, args...);
  if constexpr (Width == lanes || Width == 1) {
    if (count == 2) Kernel::template run<Piece<Width, 2>>(channel, args...);
    if (count == 3) Kernel::template run<Piece<Width, 3>>(channel, args...);
  }
  if constexpr (Width > 1) {
    channel += count * Width;
    if (channel < width) for_each_piece<Kernel, narrower(Width)>(channel, width, args...);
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

/// Writes each pixel's sample to its row.
template <class T>
struct GatherColumns {
  template <class P>
  DCNOPS_NOINLINE static void run(int channel, const Taps& taps, int pixels,
                                  Rows<float> to) noexcept {
    float* out = to.at(0, channel);
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel, out += to.stride) {
      const P sample = blend<T, P>(taps, pixel, channel);
      DCNOPS_UNROLL
      for (int v = 0; v < P::count; ++v) store_to<P::width>(out + v * P::width, sample.vectors[v]);
    }
  }
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
