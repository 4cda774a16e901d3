// Step 3 of v3, v4, attention, sampling and depthwise v1 and v2: a running sum of samples.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/gather.hpp"
#include "dcnops/detail/kernel/output.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Points whose samples are added up in registers.
inline constexpr int chunk_points = 5;

struct SumScratch {
  TapMaker tap_maker;
  Taps taps[chunk_points];
  alignas(64) float sums[tile_pixels * (slice_channels + max_lanes)];
};

/// The operands of sums = initial + the samples of a few points, for one slice.
struct Summation {
  const Taps* taps;
  int points, pixels;
  Rows<const float> factors;  // of a depthwise layer: [point][channel]
  Rows<const float> initial;  // the bias or zeros, with stride 0, or the sums so far
  Rows<float> sums;
};

template <bool Depthwise>
struct AddSamples {
  template <class P>
  DCNOPS_NOINLINE static void run(int channel, const Summation s) noexcept {
    for (std::int64_t pixel = 0; pixel < s.pixels; pixel += P::pixels) {
      P total;
      total.load_from(s.initial.at(pixel, channel), s.initial.stride);
      for (int point = 0; point < s.points; ++point) {
        if constexpr (Depthwise) {
          P samples;
          blend<Blend::replace>(s.taps[point], pixel, channel, samples);
          total.for_each([&](auto& sum, int p, int c) {
            const auto factors = load<P::width>(s.factors.at(point, channel + c));
            sum = mul_add(samples.vectors[p][c / P::width], factors, sum);
          });
        } else {
          blend<Blend::add>(s.taps[point], pixel, channel, total);
        }
      }
      total.store(s.sums.at(pixel, channel), s.sums.stride);
    }
  }
};

template <class T, bool Depthwise>
void sum_slice(const Job& job, const Slice& slice, int pixels, SumScratch& scratch,
               Rows<float> sums) noexcept {
  const std::int64_t points = job.pattern.points;
  const std::int64_t channels = job.output.shape.c;
  const float* const bias = Depthwise ? job.packed + slice.first : zeros;
  Summation summation{scratch.taps, 0, pixels, {bias, channels}, {bias, 0}, sums};
  for (std::int64_t first = 0; first < points; first += summation.points) {
    const std::int64_t rest = points - first;
    summation.points = static_cast<int>(divide_up(rest, divide_up(rest, chunk_points)));
    for (int i = 0; i < summation.points; ++i) {
      scratch.tap_maker.make(slice, first + i, scratch.taps[i]);
    }
    if constexpr (Depthwise) summation.factors.data = bias + (1 + first) * channels;
    gather<AddSamples<Depthwise>, T>(job.source, slice, summation);
    summation.initial = {sums.data, sums.stride};
  }
}

/// The work's range counts slices. Narrow ones are written out together, in whole vectors.
template <class T, bool Depthwise>
void sum_samples(const Job& job, const Work& work, std::byte* memory) noexcept {
  auto& scratch = *reinterpret_cast<SumScratch*>(memory);
  scratch.tap_maker.reset(job, work);
  const Source& source = job.source;
  const std::int64_t group = source.offset_group_channels;
  const std::int64_t end = slice_start(source, work.last);
  for (std::int64_t first = slice_start(source, work.first); first < end;) {
    const auto room = smaller<std::int64_t>(slice_channels, end - first);
    const std::int64_t surplus = group % lanes == 0 ? 0 : lanes / 2;  // see gathered_width
    const Rows<float> sums{scratch.sums, round_up(room + surplus, lanes)};
    prefetch_tile(job.output, work.tile, first, room);
    std::int64_t held = 0;
    while (held < room) {
      const Slice slice = slice_at(source, work.tile.image, first + held);
      if (held + slice.width > room) break;
      sum_slice<T, Depthwise>(job, slice, work.tile.pixels, scratch,
                              {sums.at(0, held), sums.stride});
      held += slice.width;
    }
    write_output<T>(job, work.tile, sums, first, held);
    first += held;
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
