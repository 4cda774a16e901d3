// Step 3 of v1 and v2 where one vector of samples spans several weight groups. It is a depthwise
// sum in which each lane takes its group's inputs in turn, and no other group's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/reduce/sum.hpp"
#include "dcnops/detail/simd/permute.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// A cluster is the groups whose samples share a vector. This says where each of their outputs
/// finds its inputs in it.
struct Wiring {
  explicit Wiring(const Filter& group) noexcept
      : inputs(group.inputs),
        outputs(static_cast<int>(clustered_groups(lanes, inputs, group.outputs)) * group.outputs) {
    for (int output = 0; output < round_up(outputs, lanes); ++output) {
      const int first = smaller(output, outputs - 1) / group.outputs * inputs;
      for (int i = 0; i < inputs; ++i) source[i][output] = static_cast<std::uint32_t>(first + i);
    }
  }

  alignas(64) std::uint32_t source[max_lanes / 2][slice_channels];
  int inputs, outputs;  // of one group, and of a cluster
};

/// Adds to the sums at `slot` for one cluster, whose outputs are `outputs`. The factors are
/// [point][input][output].
template <class Corners>
DCNOPS_NOINLINE void add_groups(const Corners corners, const Wiring& wiring, Range outputs,
                                std::int64_t slot, const Summation s) noexcept {
  using P = Piece<lanes, 1>;
  const std::int64_t initial = s.initial.stride == 0 ? outputs.first : slot;
  for (std::int64_t pixel = 0; pixel < s.range.pixels; pixel += P::pixels) {
    s.prefetch<P>();
    P samples[TapMaker::max_points];
    for (int point = 0; point < s.range.points; ++point)
      blend<Blend::replace>(s.range.taps[point], corners, pixel, samples[point]);
    for (std::int64_t lane = 0; lane < outputs.count; lane += lanes) {
      P total;
      total.load_from(s.initial.at(pixel, initial + lane), s.initial.stride);
      const float* factors = s.factors.at(0, outputs.first + lane);
      for (int point = 0; point < s.range.points; ++point) {
        const P held = samples[point];
        for (int i = 0; i < wiring.inputs; ++i, factors += s.factors.stride) {
          total.for_each([&](auto& sum, int p, int) {
            const auto values = permute(held.vectors[p][0], wiring.source[i] + lane);
            sum = mul_add(values, load(factors), sum);
          });
        }
      }
      total.store(s.sums.at(pixel, slot + lane), s.sums.stride);
    }
  }
}

/// The work's range counts slices, which are whole groups. The input is in slabs, so a vector may
/// reach past a pixel's channels.
template <class T>
void convolve_clusters(const Job& job, const WorkItem& work, std::byte* memory) noexcept {
  SumScratch& scratch = start_sums(job, work, memory);
  const Filter& group = job.filter;
  const Wiring wiring(group);
  const int used = wiring.outputs, width = round_up(used, lanes);  // of a cluster's sums
  for (std::int64_t index = work.first; index < work.last; ++index) {
    const Slice slice = slice_at(job.source, work.tile.image, slice_start(job.source, index));
    const std::int64_t first = slice.first / group.inputs * group.outputs;
    const int outputs = slice.width / group.inputs * group.outputs;
    const Rows<float> sums{scratch.sums, divide_up(outputs, used) * width};
    request_tile(scratch.queue, job.output, work.tile, first, outputs);
    request_new_rows(scratch.queue, job, slice, work);
    sum_slice(job, slice, bias_of(job) + first, scratch, sums, [&](const Summation& summation) {
      with_corners<T>(job.source, [&]<class Corners>(std::type_identity<Corners>) {
        for (int output = 0, slot = 0; output < outputs; output += used, slot += width) {
          const Corners corners(slice, output / group.outputs * group.inputs);
          add_groups(corners, wiring, {output, smaller(used, outputs - output)}, slot, summation);
        }
      });
    });
    for (int output = used, slot = width; used != width && output < outputs;
         output += used, slot += width) {
      for (int lane = 0; lane < width; lane += lanes) {  // closes the gaps between clusters
        DCNOPS_AS_WRITTEN
        for (int pixel = 0; pixel < work.tile.pixels; ++pixel)
          store_to(sums.at(pixel, output + lane), load(sums.at(pixel, slot + lane)));
      }
    }
    write_output<T>(job, work.tile, sums, first, outputs);
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
