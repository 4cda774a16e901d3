// DCNv1 and v2 on one tile: taps, gather and GEMM, a chunk of columns at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/gather.hpp"
#include "dcnops/detail/kernel/gemm.hpp"
#include "dcnops/detail/kernel/output.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// The sums of each panel follow it in memory.
struct ConvScratch {
  TapMaker tap_maker;
  Taps taps;
  alignas(64) float columns[tile_pixels * column_stride];
};

/// Panels [first, last) of one weight group. detail/driver/pack.hpp describes their weights.
template <class T>
class PanelRange {
 public:
  PanelRange(const Job& job, const Tile& tile, ConvScratch& scratch, std::int64_t group,
             std::int64_t first, std::int64_t last) noexcept
      : job_(job), tile_(tile), scratch_(scratch), group_(group), first_(first), last_(last) {}

  static std::int64_t group_outputs(const Job& job) noexcept {
    return job.output.shape.c / (job.source.field.shape.c / job.source.group_channels);
  }

  void run() noexcept {
    const Source& source = job_.source;
    const std::int64_t end = (group_ + 1) * source.group_channels;
    for (std::int64_t channel = group_ * source.group_channels; channel < end;) {
      const Slice slice = slice_at<T>(source, tile_.image, channel);
      const int width = gathered_width(source, slice);
      for (std::int64_t point = 0; point < job_.pattern.points; ++point) {
        if (gathered_ + slice.width > chunk_depth) multiply_chunk();
        scratch_.tap_maker.make(slice, point, scratch_.taps);
        for_each_piece<GatherColumns<T>>(0, width, scratch_.taps, tile_.pixels,
                                         Rows<float>{scratch_.columns + gathered_, column_stride});
        gathered_ += slice.width;
      }
      channel += slice.width;
    }
    multiply_chunk();
  }

 private:
  void multiply_chunk() noexcept {
    const std::int64_t outputs = group_outputs(job_);
    const std::int64_t depth = job_.source.group_channels * job_.pattern.points;
    const bool is_first = multiplied_ == 0;
    const bool is_last = multiplied_ + gathered_ == depth;
    auto* sums = reinterpret_cast<float*>(&scratch_ + 1);
    for (std::int64_t panel = first_; panel < last_; ++panel) {
      const std::int64_t output = panel * panel_outputs;
      const auto used = static_cast<int>(smaller<std::int64_t>(panel_outputs, outputs - output));
      const int width = round_up(used, lanes);
      const float* const bias =
          job_.packed + (group_ * round_up(outputs, lanes) + output) * (1 + depth);
      const Product product{scratch_.columns, bias + (1 + multiplied_) * width,
                            is_first ? Rows<const float>{bias, 0} : Rows<const float>{sums, width},
                            sums, gathered_};
      if (is_last) prefetch_tile(job_.output, tile_, group_ * outputs + output, used);
      multiply(product, tile_.pixels, width);
      if (is_last) write_output<T>(job_, tile_, {sums, width}, group_ * outputs + output, used);
      if (!is_first || !is_last) sums += tile_pixels * panel_outputs;
    }
    multiplied_ += gathered_;
    gathered_ = 0;
  }

  const Job& job_;
  const Tile& tile_;
  ConvScratch& scratch_;
  std::int64_t group_, first_, last_;
  std::int64_t multiplied_ = 0;  // columns that are in the sums
  int gathered_ = 0;             // columns that wait in the scratch
};

/// The work's range counts panels, over all weight groups.
template <class T>
void convolve(const Job& job, const Work& work, std::byte* memory) noexcept {
  auto& scratch = *reinterpret_cast<ConvScratch*>(memory);
  scratch.tap_maker.reset(job, work);
  const std::int64_t panels = divide_up(PanelRange<T>::group_outputs(job), panel_outputs);
  for (std::int64_t group = work.first / panels; group * panels < work.last; ++group) {
    const std::int64_t first = larger<std::int64_t>(work.first - group * panels, 0);
    const std::int64_t last = smaller(work.last - group * panels, panels);
    PanelRange<T>(job, work.tile, scratch, group, first, last).run();
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
