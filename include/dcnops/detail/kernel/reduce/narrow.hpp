// Step 3 of v1 and v2 where one vector of outputs spans several weight groups. It is a depthwise
// sum in which each lane takes its group's inputs in turn, and no other group's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/reduce/sum.hpp"
#include "dcnops/detail/simd/permute.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Where each lane of a vector of outputs finds its inputs, in a vector of samples.
struct Wiring {
  explicit Wiring(const Filter& group) noexcept
      : inputs(group.inputs), groups(lanes / larger(inputs, group.outputs)) {
    for (int lane = 0; lane < lanes; ++lane) {
      const int first = smaller(lane / group.outputs, groups - 1) * inputs;
      for (int i = 0; i < inputs; ++i) source[i][lane] = static_cast<std::uint32_t>(first + i);
    }
  }

  alignas(64) std::uint32_t source[lanes][lanes];
  int inputs, groups;  // the lanes beyond the last group are surplus
};

/// Adds to the vector of sums at `slot`, whose outputs start at `output`. The factors are
/// [point][input][output].
template <class Corners>
DCNOPS_NOINLINE void add_groups(const Corners corners, const Wiring& wiring, int output, int slot,
                                const Summation s) noexcept {
  using P = Piece<lanes, 1>;
  for (std::int64_t pixel = 0; pixel < s.range.pixels; pixel += P::pixels) {
    s.prefetch<P>();
    P total;
    total.load_from(s.initial.at(pixel, s.initial.stride == 0 ? output : slot), s.initial.stride);
    const float* factors = s.factors.at(0, output);
    for (int point = 0; point < s.range.points; ++point) {
      P samples;
      blend<Blend::replace>(s.range.taps[point], corners, pixel, samples);
      for (int i = 0; i < wiring.inputs; ++i, factors += s.factors.stride) {
        total.for_each([&](auto& sum, int p, int) {
          sum = mul_add(permute(samples.vectors[p][0], wiring.source[i]), load(factors), sum);
        });
      }
    }
    total.store(s.sums.at(pixel, slot), s.sums.stride);
  }
}

/// The work's range counts slices, which are whole groups. The input is in slabs, so a vector may
/// reach past a pixel's channels.
template <class T>
void convolve_narrow(const Job& job, const WorkItem& work, std::byte* memory) noexcept {
  SumScratch& scratch = start_sums(job, work, memory);
  const Filter& group = job.filter;
  const Wiring wiring(group);
  const int used = wiring.groups * group.outputs;  // lanes of a vector
  for (std::int64_t index = work.first; index < work.last; ++index) {
    const Slice slice = slice_at(job.source, work.tile.image, slice_start(job.source, index));
    const std::int64_t first = slice.first / group.inputs * group.outputs;
    const int outputs = slice.width / group.inputs * group.outputs;
    const Rows<float> sums{scratch.sums, divide_up(outputs, used) * lanes};
    request_tile(scratch.queue, job.output, work.tile, first, outputs);
    request_new_rows(scratch.queue, job, slice, work);
    sum_slice(job, slice, bias_of(job) + first, scratch, sums, [&](const Summation& summation) {
      with_corners<T>(job.source, [&]<class Corners>(std::type_identity<Corners>) {
        for (int output = 0, slot = 0; output < outputs; output += used, slot += lanes) {
          const Corners corners(slice, output / group.outputs * group.inputs);
          add_groups(corners, wiring, output, slot, summation);
        }
      });
    });
    for (int pixel = 0; used != lanes && pixel < work.tile.pixels; ++pixel) {  // closes the gaps
      DCNOPS_AS_WRITTEN
      for (int output = used, slot = lanes; output < outputs; output += used, slot += lanes) {
        store_to(sums.at(pixel, output), load(sums.at(pixel, slot)));
      }
    }
    write_output<T>(job, work.tile, sums, first, outputs);
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
