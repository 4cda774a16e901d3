// Step 3 of v3, v4, attention, sampling and depthwise v1 and v2: a running sum of samples.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/gather.hpp"
#include "dcnops/detail/kernel/output.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

struct SumScratch {
  TapMaker tap_maker;
  LineQueue queue;
  alignas(64) float sums[tile_pixels * (slice_channels + max_lanes)];
};

/// The operands of sums = initial + the samples of a few points, for one slice.
struct Summation {
  TapRange range;
  Rows<const float> factors;  // of a depthwise layer: [point][channel]
  Rows<const float> initial;  // the bias or zeros, with stride 0, or the sums so far
  Rows<float> sums;
  LineQueue* queue;  // to fetch meanwhile; or null
};

template <bool Depthwise>
struct AddSamples {
  template <class P, class Corners>
  DCNOPS_NOINLINE static void run(const Corners corners, int channel, const Summation s) noexcept {
    // A sum has little arithmetic to hide behind, so its pace is near that of main memory.
    const int lines = P::pixels * P::count * P::width * (s.range.points + 2) / 24 + 1;
    for (std::int64_t pixel = 0; pixel < s.range.pixels; pixel += P::pixels) {
      if (s.queue != nullptr) s.queue->fetch(lines);
      P total;
      total.load_from(s.initial.at(pixel, channel), s.initial.stride);
      for (int point = 0; point < s.range.points; ++point) {
        if constexpr (Depthwise) {
          P samples;
          blend<Blend::replace>(s.range.taps[point], corners, pixel, samples);
          total.for_each([&](auto& sum, int p, int c) {
            const auto factors = load<P::width>(s.factors.at(point, channel + c));
            sum = mul_add(samples.vectors[p][c / P::width], factors, sum);
          });
        } else {
          blend<Blend::add>(s.range.taps[point], corners, pixel, total);
        }
      }
      total.store(s.sums.at(pixel, channel), s.sums.stride);
    }
  }
};

template <class T, bool Depthwise>
void sum_slice(const Job& job, const Slice& slice, SumScratch& scratch, Rows<float> sums) noexcept {
  const std::int64_t points = job.pattern.points;
  const std::int64_t channels = job.output.shape.c;
  const float* const bias = Depthwise ? job.packed + slice.first : zeros;
  Summation summation{
      {}, {bias, channels}, {bias, 0}, sums, job.streams ? &scratch.queue : nullptr};
  for (std::int64_t first = 0; first < points; first += summation.range.points) {
    const std::int64_t rest = points - first;
    const auto count = static_cast<int>(divide_up(rest, divide_up(rest, TapMaker::max_points)));
    summation.range = scratch.tap_maker.make(slice, first, count);
    if constexpr (Depthwise) summation.factors.data = bias + (1 + first) * channels;
    gather<AddSamples<Depthwise>, T>(job.source, slice, summation);
    summation.initial = {sums.data, sums.stride};
  }
}

/// The work's range counts slices. Narrow ones are written out together, in whole vectors.
template <class T, bool Depthwise>
void sum_samples(const Job& job, const Work& work, std::byte* memory) noexcept {
  auto& scratch = *reinterpret_cast<SumScratch*>(memory);
  scratch.queue.reset(job.streams);
  scratch.tap_maker.reset(job, work, scratch.queue);
  const Source& source = job.source;
  const std::int64_t group = source.offset_group_channels;
  const std::int64_t end = slice_start(source, work.last);
  for (std::int64_t first = slice_start(source, work.first); first < end;) {
    const auto room = smaller<std::int64_t>(slice_channels, end - first);
    const std::int64_t surplus = group % lanes == 0 ? 0 : lanes / 2;  // see gathered_width
    const Rows<float> sums{scratch.sums, round_up(room + surplus, lanes)};
    request_tile(scratch.queue, job.output, work.tile, first, room);
    std::int64_t held = 0;
    while (held < room) {
      const Slice slice = slice_at(source, work.tile.image, first + held);
      if (held + slice.width > room) break;
      request_new_rows(scratch.queue, job, slice, work);
      sum_slice<T, Depthwise>(job, slice, scratch, {sums.at(0, held), sums.stride});
      held += slice.width;
    }
    write_output<T>(job, work.tile, sums, first, held);
    first += held;
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
