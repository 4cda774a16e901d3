// Step 3 of every reduction but the product, on planes that are read in place. The sums are planes
// too, so NCHW needs no transpose at all.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/reduce/sum.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// The operands of sums += the samples of a few points, for a few planes.
template <class T>
struct PlanarSummation {
  Field field;
  TapRange range;
  const T* first_plane;
  int planes;
  Rows<float> sums;  // [output][pixel]
};

template <class T>
DCNOPS_NOINLINE void add_planes(const PlanarSummation<T> s, bool is_first) noexcept {
  using V = Floats<pair_lanes>;
  for (std::int64_t pixel = 0; pixel < s.range.pixels; pixel += pair_lanes) {
    for (int point = 0; point < s.range.points; ++point) {
      const PlanarCorners<T> corners(s.field, s.range.taps[point], pixel);
      for (int c = 0; c < s.planes; ++c) {
        float* const sum = s.sums.at(c, pixel);
        const V so_far = is_first && point == 0 ? V(0) : load<pair_lanes>(sum);
        store_to<pair_lanes>(sum, corners.blend(s.first_plane + c * s.field.strides.c, so_far));
      }
    }
  }
}

/// The planes are whole weight groups, and the weights are [point][input][output].
template <class T>
DCNOPS_NOINLINE void add_weighted_planes(const PlanarSummation<T> s, const Filter& filter,
                                         Rows<const float> weights) noexcept {
  using V = Floats<pair_lanes>;
  const int inputs = filter.inputs, outputs = filter.outputs;
  for (std::int64_t pixel = 0; pixel < s.range.pixels; pixel += pair_lanes) {
    for (int point = 0; point < s.range.points; ++point) {
      const PlanarCorners<T> corners(s.field, s.range.taps[point], pixel);
      for (int c = 0, input = 0, first = 0; c < s.planes; ++c) {
        const V samples = corners.blend(s.first_plane + c * s.field.strides.c);
        DCNOPS_AS_WRITTEN
        for (int output = first; output < first + outputs; ++output) {
          const V weight(load<1>(weights.at(point * inputs + input, output)));
          float* const sum = s.sums.at(output, pixel);
          store_to<pair_lanes>(sum, mul_add(samples, weight, load<pair_lanes>(sum)));
        }
        if (++input == inputs) input = 0, first += outputs;
      }
    }
  }
}

/// The work's range counts slices, which are whole weight groups.
template <class T>
void sum_planes(const Job& job, const WorkItem& work, std::byte* memory) noexcept {
  SumScratch& scratch = start_sums(job, work, memory);
  const Field& field = job.source.field;
  const Filter& filter = job.filter;
  const std::int64_t points = job.pattern.points;
  const int block = larger(planes_at_once / filter.inputs, 1);  // of groups
  const Rows<float> sums{scratch.sums, round_up(work.tile.pixels, lanes)};
  const std::int64_t end = slice_start(job.source, work.last);
  for (std::int64_t channel = slice_start(job.source, work.first); channel < end;) {
    const Slice slice = slice_at(job.source, work.tile.image, channel);
    const int groups = slice.width / filter.inputs;
    const std::int64_t first_output = channel / filter.inputs * filter.outputs;
    const float* const bias = filter.packed != nullptr ? bias_of(job) + first_output : nullptr;
    for (int output = 0; output < groups * filter.outputs; ++output) {
      // Without a bias, only the surplus pixels need a value.
      const Floats<> initial(bias != nullptr ? load<1>(bias + output) : 0);
      for (auto i = bias != nullptr ? 0 : sums.stride - lanes; i < sums.stride; i += lanes)
        store_to(sums.at(output, i), initial);
    }
    for (std::int64_t first = 0; first < points; first += TapMaker::max_points) {
      const auto count =
          static_cast<int>(smaller<std::int64_t>(TapMaker::max_points, points - first));
      const TapRange range = scratch.tap_maker.make(slice, first, count);
      for (int group = 0; group < groups; group += block) {
        const int output = group * filter.outputs;
        const PlanarSummation<T> s{
            field,
            range,
            reinterpret_cast<const T*>(slice.address) + group * filter.inputs * field.strides.c,
            smaller(block, groups - group) * filter.inputs,
            {sums.at(output, 0), sums.stride}};
        const std::int64_t row = job.output.shape.c;
        if (bias == nullptr)
          add_planes(s, first == 0);
        else
          add_weighted_planes(s, filter, {bias + (1 + first * filter.inputs) * row + output, row});
      }
    }
    write_output<T, Into::planes>(job, work.tile, sums, first_output, groups * filter.outputs);
    channel += slice.width;
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
