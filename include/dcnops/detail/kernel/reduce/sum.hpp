// Step 3 of v3, v4, attention, sampling and depthwise v1 and v2: a running sum of samples.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/reduce/output.hpp"
#include "dcnops/detail/kernel/sample/gather.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

struct SumScratch {
  TapMaker tap_maker;
  LineQueue queue;
  alignas(64) float sums[tile_pixels * (slice_channels + max_lanes)];
};

/// The operands of sums = initial + the samples of a few points, for one slice.
struct Summation {
  TapRange range;
  Rows<const float> factors;  // the weights of these points, if there are any
  Rows<const float> initial;  // the bias or zeros, with stride 0, or the sums so far
  Rows<float> sums;
  LineQueue* queue;  // to fetch meanwhile; or null

  /// Fetches one piece's share. A sum has little arithmetic to hide behind, so its pace is near
  /// that of main memory: a piece moves its offsets, and two more shares for its input and output.
  template <class P>
  DCNOPS_INLINE void prefetch() const noexcept {
    if (queue != nullptr)
      queue->fetch(P::pixels * P::count * P::width * (range.points + 2) / 24 + 1);
  }
};

/// Blends and weighs one pixel's vectors in turn, since its samples and its sums would not all fit
/// the registers.
template <class Corners, class P>
DCNOPS_INLINE void add_weighted(const Taps& taps, const Corners& corners, std::int64_t pixel,
                                const float* weights, P& total) noexcept {
  using V = Floats<P::width>;
  V factors[4];
  decltype(corners.at(taps, 0, 0)) at[4];
  DCNOPS_UNROLL
  for (int k = 0; k < 4; ++k) {
    factors[k] = V(taps.factor[k][pixel]);
    at[k] = corners.at(taps, k, pixel);
  }
  total.for_each([&](V& sum, int /*pixel*/, int c) DCNOPS_INLINE_LAMBDA {
    V sample = load<P::width>(at[0] + c) * factors[0];
    DCNOPS_UNROLL
    for (int k = 1; k < 4; ++k) sample = mul_add(load<P::width>(at[k] + c), factors[k], sample);
    sum = mul_add(sample, load<P::width>(weights + c), sum);
  });
}

template <bool Depthwise>
struct AddSamples {
  template <class Usual, class Corners>
  DCNOPS_NOINLINE static void run(const Corners corners, int channel, const Summation s) noexcept {
    // With AVX-512's registers, four pixels always share a load of the weights.
    using P = Piece<Usual::width, Usual::count, Depthwise && lanes == 16 ? 4 : Usual::pixels>;
    for (std::int64_t pixel = 0; pixel < s.range.pixels; pixel += P::pixels) {
      s.prefetch<P>();
      P total;
      total.load_from(s.initial.at(pixel, channel), s.initial.stride);
      for (int point = 0; point < s.range.points; ++point) {
        if constexpr (Depthwise && P::pixels == 1) {
          add_weighted(s.range.taps[point], corners, pixel, s.factors.at(point, channel), total);
        } else if constexpr (Depthwise) {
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

/// Of a filter that is one panel of floats.
inline const float* bias_of(const Job& job) noexcept {
  return reinterpret_cast<const float*>(job.filter.packed);
}

inline SumScratch& start_sums(const Job& job, const WorkItem& work, std::byte* memory) noexcept {
  auto& scratch = *reinterpret_cast<SumScratch*>(memory);
  scratch.queue.reset(job.streams);
  scratch.tap_maker.reset(job, work, scratch.queue);
  return scratch;
}

/// Calls `add(summation)` for a few points at a time. The weights follow the bias, unless it is
/// null.
template <class Add>
DCNOPS_INLINE void sum_slice(const Job& job, const Slice& slice, const float* bias,
                             SumScratch& scratch, Rows<float> sums, Add add) noexcept {
  const std::int64_t points = job.pattern.points;
  const std::int64_t channels = job.output.shape.c;
  Summation summation{{},
                      {nullptr, channels},
                      {bias != nullptr ? bias : zeros, 0},
                      sums,
                      job.streams ? &scratch.queue : nullptr};
  for (std::int64_t first = 0; first < points; first += summation.range.points) {
    const std::int64_t rest = points - first;
    const auto count = static_cast<int>(divide_up(rest, divide_up(rest, TapMaker::max_points)));
    summation.range = scratch.tap_maker.make(slice, first, count);
    if (bias != nullptr) summation.factors.data = bias + (1 + first * job.filter.inputs) * channels;
    add(summation);
    summation.initial = {sums.data, sums.stride};
  }
}

/// The work's range counts slices. Small ones are written out together, in whole vectors.
template <class T, bool Depthwise>
void sum_samples(const Job& job, const WorkItem& work, std::byte* memory) noexcept {
  SumScratch& scratch = start_sums(job, work, memory);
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
      sum_slice(job, slice, Depthwise ? bias_of(job) + slice.first : nullptr, scratch,
                {sums.at(0, held), sums.stride},
                [&](const Summation& s) { gather<AddSamples<Depthwise>, T>(source, slice, s); });
      held += slice.width;
    }
    write_output<T>(job, work.tile, sums, first, held);
    first += held;
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
