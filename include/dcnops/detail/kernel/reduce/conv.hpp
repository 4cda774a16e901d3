// DCNv1 and v2 on one tile: taps, gather and product, a chunk of columns at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/contract/product.hpp"
#include "dcnops/detail/kernel/reduce/output.hpp"
#include "dcnops/detail/kernel/sample/gather.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Writes each pixel's samples side by side in its row of the columns. Going pixel by pixel keeps
/// the corners that neighbours share in the first-level cache.
struct GatherColumns {
  template <class P, class Corners>
  DCNOPS_NOINLINE static void run(const Corners corners, int channel, const TapRange range,
                                  int width, Rows<float> columns) noexcept {
    for (std::int64_t pixel = 0; pixel < range.pixels; pixel += P::pixels) {
      float* column = columns.at(pixel, channel);
      for (const Taps* taps = range.taps; taps != range.taps + range.points;
           ++taps, column += width) {
        P samples;
        blend<Blend::replace>(*taps, corners, pixel, samples);
        samples.store(column, columns.stride);
      }
    }
  }
};

/// The same from planes, through transposes of small squares.
template <class T>
DCNOPS_NOINLINE void gather_plane_columns(const Field field, const Slice& slice,
                                          const TapRange range, Rows<float> columns) noexcept {
  const int width = slice.width;
  // Backwards, so that a square's surplus channels cannot land on the next point's that are done.
  for (int first = (width - 1) / planes_at_once * planes_at_once; first >= 0;
       first -= planes_at_once) {
    const int last = smaller(first + planes_at_once, width);
    for (std::int64_t pixel = 0; pixel < range.pixels; pixel += pair_lanes) {
      for (int point = 0; point < range.points; ++point) {
        const PlanarCorners<T> corners(field, range.taps[point], pixel);
        const T* plane = reinterpret_cast<const T*>(slice.address) + first * field.strides.c;
        for (int channel = first; channel < last; channel += pair_lanes) {
          Floats<pair_lanes> square[pair_lanes];
          DCNOPS_UNROLL
          for (int c = 0; c < pair_lanes; ++c) {
            square[c] = channel + c < last
                            ? corners.blend(plane + (channel - first + c) * field.strides.c)
                            : Floats<pair_lanes>(0);
          }
          transpose_square<pair_lanes>(square);
          DCNOPS_UNROLL
          for (int p = 0; p < pair_lanes; ++p)
            store_to<pair_lanes>(columns.at(pixel + p, point * width + channel), square[p]);
        }
      }
    }
  }
}

/// The columns follow it in memory, and then the sums of each panel.
struct ConvScratch {
  TapMaker tap_maker;
  LineQueue queue;
  alignas(64) std::byte spare[spare_bytes];
};

/// Panels [first, last) of one weight group. detail/driver/pack.hpp describes their weights.
template <class T>
class PanelRange {
 public:
  PanelRange(const Job& job, const WorkItem& work, ConvScratch& scratch, std::int64_t group,
             std::int64_t first, std::int64_t last) noexcept
      : job_(job), work_(work), scratch_(scratch), group_(group), first_(first), last_(last) {}

  void run() noexcept {
    const Source& source = job_.source;
    for (std::int64_t done = 0; done < source.group_channels;) {
      const Slice slice = slice_at(source, tile_.image, group_ * source.group_channels + done);
      request_outputs(done, done + slice.width);
      request_new_rows(scratch_.queue, job_, slice, work_);
      add_slice(slice);
      done += slice.width;
    }
    multiply_chunk();
  }

 private:
  struct Panel {
    std::int64_t first_output;
    int outputs, width;  // the width is padded to whole vectors
    const std::byte* start;

    /// The first row is the bias, and the blocks follow.
    [[nodiscard]] const std::byte* row(std::int64_t index) const noexcept {
      return start + index * width * 4;
    }
  };

  [[nodiscard]] Panel panel(std::int64_t index) const noexcept {
    const std::int64_t first = index * product_.panel_outputs;
    const auto used =
        static_cast<int>(smaller<std::int64_t>(product_.panel_outputs, filter_.outputs - first));
    return {group_ * filter_.outputs + first, used, round_up(used, product_.lanes),
            group_start_ + filter_.factor_bytes + first * filter_.panel_rows * 4};
  }

  /// Each range of input channels asks for its share of the output's lines.
  void request_outputs(std::int64_t first_channel, std::int64_t last_channel) noexcept {
    if (!scratch_.queue.open()) return;
    const std::int64_t first = first_ * product_.panel_outputs;
    const auto count =
        smaller<std::int64_t>(last_ * product_.panel_outputs, filter_.outputs) - first;
    const std::int64_t begin = count * first_channel / job_.source.group_channels;
    const std::int64_t end = count * last_channel / job_.source.group_channels;
    request_tile(scratch_.queue, job_.output, tile_, group_ * filter_.outputs + first + begin,
                 end - begin);
  }

  void add_slice(const Slice& slice) noexcept {
    for (std::int64_t point = 0; point < job_.pattern.points;) {
      if (gathered_ + slice.width > filter_.chunk_depth) multiply_chunk();
      const int room =
          smaller((filter_.chunk_depth - gathered_) / slice.width, TapMaker::max_points);
      const auto count = static_cast<int>(smaller<std::int64_t>(room, job_.pattern.points - point));
      for (int image = 0; image < work_.images; ++image)
        add_points(work_.images > 1 ? turn_to(image, slice) : slice, point, count, image);
      gathered_ += count * slice.width;
      point += count;
    }
  }

  [[nodiscard]] Tile tile_of(int image) const noexcept {
    return {tile_.image + image, tile_.left, tile_.width, tile_.y, tile_.x, tile_.pixels};
  }

  /// Starts on the taps of another of the work's images, and gives its slice.
  Slice turn_to(int image, const Slice& slice) noexcept {
    const Tile tile = tile_of(image);
    scratch_.tap_maker.reset(job_, {tile, tile, 0, 0}, scratch_.queue);
    return slice_at(job_.source, tile.image, slice.first);
  }

  /// Each image's rows follow the last one's, and so replace its surplus rows.
  void add_points(const Slice& slice, std::int64_t first, int count, int image) noexcept {
    const TapRange range = scratch_.tap_maker.make(slice, first, count);
    const Rows<float> columns{columns_.at(image * tile_.pixels, gathered_), columns_.stride};
    if (job_.source.field.planar()) {
      gather_plane_columns<T>(job_.source.field, slice, range, columns);
    } else {
      gather<GatherColumns, T>(job_.source, slice, range, slice.width, columns);
    }
  }

  void multiply_chunk() noexcept {
    const int rows = work_.images * tile_.pixels;
    const bool is_first = multiplied_ == 0;
    const bool is_last = multiplied_ + gathered_ == depth_;
    const std::int64_t next_row = row_ + product_.block_rows(gathered_);
    if (product_.encode != nullptr) {
      product_.encode(columns_.data, rows, gathered_,
                      reinterpret_cast<const float*>(group_start_) + multiplied_);
    }
    float* sums = columns_.at(tile_pixels, 0);
    for (std::int64_t index = first_; index < last_; ++index) {
      const Panel p = panel(index);
      const auto* const bias = reinterpret_cast<const float*>(p.row(0));
      const std::byte* const upcoming = index + 1 < last_
                                            ? panel(index + 1).row(row_)
                                            : panel(first_).row(is_last ? 1 : next_row);
      product_.multiply({columns_.data,
                         p.row(row_),
                         {is_first ? bias : sums, is_first ? 0 : p.width},
                         sums,
                         rows,
                         gathered_,
                         p.width,
                         upcoming,
                         scratch_.spare,
                         &scratch_.queue});
      for (int image = 0; is_last && image < work_.images; ++image) {
        write_output<T>(job_, tile_of(image), {sums + image * tile_.pixels * p.width, p.width},
                        p.first_output, p.outputs);
      }
      if (!is_first || !is_last) sums += tile_pixels * product_.panel_outputs;
    }
    multiplied_ += gathered_;
    gathered_ = 0;
    row_ = next_row;
  }

  const Job& job_;
  const WorkItem& work_;
  const Tile& tile_ = work_.tile;
  ConvScratch& scratch_;
  std::int64_t group_, first_, last_;
  const Filter& filter_ = job_.filter;
  const Product& product_ = *filter_.product;
  const std::byte* group_start_ = filter_.packed + group_ * filter_.group_bytes;
  Rows<float> columns_{reinterpret_cast<float*>(&scratch_ + 1), column_stride(product_.max_depth)};
  std::int64_t row_ = 1;  // of each panel, where the next block starts
  std::int64_t depth_ = job_.source.group_channels * job_.pattern.points;
  std::int64_t multiplied_ = 0;  // columns that are in the sums
  int gathered_ = 0;             // columns that wait in the scratch
};

/// The work's range counts panels, over all weight groups.
template <class T>
void convolve(const Job& job, const WorkItem& work, std::byte* memory) noexcept {
  auto& scratch = *reinterpret_cast<ConvScratch*>(memory);
  scratch.queue.reset(job.streams);
  scratch.tap_maker.reset(job, work, scratch.queue);
  const std::int64_t panels = divide_up(job.filter.outputs, job.filter.product->panel_outputs);
  for (std::int64_t group = work.first / panels; group * panels < work.last; ++group) {
    const std::int64_t first = larger<std::int64_t>(work.first - group * panels, 0);
    const std::int64_t last = smaller(work.last - group * panels, panels);
    PanelRange<T>(job, work, scratch, group, first, last).run();
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
