// A module's offset convolution in its direct form: copies of the slabs' pixels, times the weights.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/contract/offsets.hpp"
#include "dcnops/detail/kernel/product/f32.hpp"
#include "dcnops/detail/kernel/sample/gather.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// One slice's slab, with zeros all around it.
template <class T>
class PaddedSlab {
 public:
  PaddedSlab(const Source& source, const Slice& slice) noexcept
      : first_(reinterpret_cast<const T*>(slice.address)),
        height_(static_cast<std::uint64_t>(source.field.shape.h)),
        width_(static_cast<std::uint64_t>(source.field.shape.w)),
        pitch_(slab_layout(source.field.shape, source.storage).pitch),
        channels_(slice.width) {}

  /// Whole vectors may be read from it.
  DCNOPS_INLINE const T* at(std::int64_t y, std::int64_t x) const noexcept {
    const bool inside =
        static_cast<std::uint64_t>(y) < height_ && static_cast<std::uint64_t>(x) < width_;
    return inside ? first_ + (y * pitch_ + x) * channels_ : reinterpret_cast<const T*>(zeros);
  }

 private:
  const T* first_;
  std::uint64_t height_, width_;
  std::int64_t pitch_, channels_;
};

/// Calls `visit(slab)` with a slice of an operator on `T`, whose slabs may have been widened.
template <class T, class Visit>
DCNOPS_INLINE void with_slab(const Source& source, const Slice& slice, Visit visit) noexcept {
  if constexpr (std::is_same_v<T, half>) {
    if (source.field.format.type == Type::float32) return with_slab<float>(source, slice, visit);
  }
  visit(PaddedSlab<T>(source, slice));
}

/// Calls `visit(outputs before it, width)` for each panel of a range.
template <class Visit>
DCNOPS_INLINE void for_each_panel(Range outputs, Visit visit) noexcept {
  constexpr int panel = f32::product.panel_outputs;
  for (std::int64_t done = 0; done < outputs.count; done += panel)
    visit(done, static_cast<int>(smaller<std::int64_t>(panel, outputs.count - done)));
}

/// A row of columns holds this many of a Winograd patch's cells, each of one slice.
inline constexpr int cells_in_a_row = f32::max_depth / slice_channels;

/// The sums follow it in memory.
struct OffsetScratch {
  static constexpr int rows =
      larger(direct_pixels, Winograd::cells / cells_in_a_row * Winograd::batch);

  LineQueue queue;
  alignas(64) float columns[rows * f32::column_stride];

  DCNOPS_INLINE float* sums() noexcept { return reinterpret_cast<float*>(this + 1); }
};

/// Copies what one point of the window covers at each pixel of a tile.
template <class T>
DCNOPS_NOINLINE void copy_point(const OffsetJob& job, const PaddedSlab<T> slab, const Tile tile,
                                Size2 point, int width, float* columns) noexcept {
  const Size2 stride = job.stride;
  const std::int64_t left = job.corner.w + point.w * job.dilation.w + tile.left * stride.w;
  std::int64_t y = job.corner.h + point.h * job.dilation.h + tile.y * stride.h, x = tile.x;
  for (int pixel = 0; pixel < tile.pixels; ++pixel, columns += f32::column_stride) {
    const T* const from = slab.at(y, left + x * stride.w);
    DCNOPS_AS_WRITTEN
    for (int c = 0; c < width; c += lanes) store_to(columns + c, load(from + c));
    if (++x == tile.width) x = 0, y += stride.h;
  }
}

template <class T>
DCNOPS_NOINLINE void sum_directly(const OffsetJob& job, const Tile& tile, Range outputs,
                                  OffsetScratch& scratch) noexcept {
  const std::int64_t channels = job.source.field.shape.c;
  const std::int64_t depth = channels * job.kernel.h * job.kernel.w;
  std::int64_t multiplied = 0;
  int held = 0;
  const auto multiply = [&] {
    for_each_panel(outputs, [&](std::int64_t before, int width) {
      const std::int64_t first = outputs.first + before;
      const float* const weights = job.filter.direct + first * depth + multiplied * width;
      float* const sums = scratch.sums() + before * direct_pixels;
      f32::multiply_width(
          {scratch.columns,
           reinterpret_cast<const std::byte*>(weights),
           {multiplied == 0 ? job.filter.bias + first : sums, multiplied == 0 ? 0 : width},
           sums,
           tile.pixels,
           held,
           width,
           reinterpret_cast<const std::byte*>(weights + held * width),
           nullptr,
           &scratch.queue});
      if (multiplied + held == depth)
        write_tile<float, Into::pixels>({sums, width}, job.band, tile, first, width);
    });
    multiplied += held;
    held = 0;
  };
  for (Size2 point{0, 0}; point.h < job.kernel.h; ++point.h) {
    for (point.w = 0; point.w < job.kernel.w; ++point.w) {
      for (std::int64_t channel = 0; channel < channels;) {
        const Slice slice = slice_at(job.source, 0, channel);
        if (held + slice.width > f32::max_depth) multiply();
        with_slab<T>(job.source, slice, [&](const auto& slab) {
          copy_point(job, slab, tile, point, slice.width, scratch.columns + held);
        });
        held += slice.width;
        channel += slice.width;
      }
    }
  }
  multiply();
}

template <class T>
void make_offsets_directly(const OffsetJob& job, Range pixels, Range outputs,
                           std::byte* memory) noexcept {
  auto& scratch = *reinterpret_cast<OffsetScratch*>(memory);
  scratch.queue.reset(false);
  const std::int64_t width = job.band.shape.w;
  sum_directly<T>(
      job,
      {0, 0, width, pixels.first / width, pixels.first % width, static_cast<int>(pixels.count)},
      outputs, scratch);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
