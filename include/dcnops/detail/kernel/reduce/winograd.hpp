// A module's offset convolution by Winograd's algorithm, which takes a quarter of the products.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/reduce/offsets.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::winograd {

using V = Floats<>;
inline constexpr int block = Winograd::block, patch = Winograd::patch, cells = Winograd::cells,
                     batch = Winograd::batch;
inline constexpr float a = Winograd::a, b = Winograd::b;

/// A block's rounding error follows the norm of its cells' sums, and reaches all of its pixels.
/// Beyond this norm, or if that is not finite, the block is summed directly.
inline constexpr float norm_limit = 192;

/// Where a cell of a batch's first block lies in the columns.
constexpr int column_of(int cell) noexcept {
  return cell / cells_in_a_row * batch * f32::column_stride +
         cell % cells_in_a_row * slice_channels;
}

/// One axis of the input's transform, in place.
template <int Step>
DCNOPS_INLINE void spread_line(V* line) noexcept {
  V d[patch];
  DCNOPS_UNROLL
  for (int i = 0; i < patch; ++i) d[i] = line[i * Step];
  const V product(a * a * b * b), sum(-a * a - b * b);
  const V even_a = mul_add(V(-b * b), d[2], d[4]), odd_a = mul_add(V(-b * b), d[1], d[3]);
  const V even_b = mul_add(V(-a * a), d[2], d[4]), odd_b = mul_add(V(-a * a), d[1], d[3]);
  line[0] = mul_add(product, d[0], mul_add(sum, d[2], d[4]));
  line[Step] = mul_add(V(a), odd_a, even_a);
  line[2 * Step] = mul_add(V(-a), odd_a, even_a);
  line[3 * Step] = mul_add(V(b), odd_b, even_b);
  line[4 * Step] = mul_add(V(-b), odd_b, even_b);
  line[5 * Step] = mul_add(product, d[1], mul_add(sum, d[3], d[5]));
}

/// One axis of the output's transform. The first four of the line's six become the result.
template <int Step>
DCNOPS_INLINE void collect_line(V* line) noexcept {
  const V even_a = line[Step] + line[2 * Step], odd_a = line[Step] - line[2 * Step];
  const V even_b = line[3 * Step] + line[4 * Step], odd_b = line[3 * Step] - line[4 * Step];
  line[0] = line[0] + even_a + even_b;
  line[Step] = mul_add(V(a), odd_a, V(b) * odd_b);
  line[2 * Step] = mul_add(V(a * a), even_a, V(b * b) * even_b);
  line[3 * Step] = mul_add(V(a * a * a), odd_a, mul_add(V(b * b * b), odd_b, line[5 * Step]));
}

/// Transforms `width` channels of the patch that starts at `corner`, into a row of the columns.
template <class T>
DCNOPS_NOINLINE void spread_patch(const PaddedSlab<T> slab, Size2 corner, int width,
                                  float* columns) noexcept {
  const T* pixels[cells];
  for (int y = 0; y < patch; ++y) {
    DCNOPS_UNROLL
    for (int x = 0; x < patch; ++x) pixels[y * patch + x] = slab.at(corner.h + y, corner.w + x);
  }
  for (int c = 0; c < width; c += lanes) {
    V values[cells];
    DCNOPS_UNROLL
    for (int x = 0; x < patch; ++x) {
      DCNOPS_UNROLL
      for (int y = 0; y < patch; ++y) values[y * patch + x] = load(pixels[y * patch + x] + c);
      spread_line<patch>(values + x);
    }
    DCNOPS_UNROLL
    for (int y = 0; y < patch; ++y) {
      spread_line<1>(values + y * patch);
      DCNOPS_UNROLL
      for (int x = 0; x < patch; ++x)
        store_to(columns + column_of(y * patch + x) + c, values[y * patch + x]);
    }
  }
}

/// Turns the sums of one panel's cells into a block of the band. Returns whether they can be
/// trusted.
DCNOPS_NOINLINE inline bool collect_block(Rows<const float> sums, const float* bias, int width,
                                          float* to, const Strides strides) noexcept {
  bool is_trusted = true;
  for (int c = 0; c < width; c += lanes) {
    V values[cells];
    V squares(0);
    DCNOPS_UNROLL
    for (int x = 0; x < patch; ++x) {
      V column(0);
      DCNOPS_UNROLL
      for (int y = 0; y < patch; ++y) {
        const V sum = values[y * patch + x] = load(sums.at(y * patch + x, c));
        column = mul_add(sum, sum, column);
      }
      squares = squares + column;
      collect_line<patch>(values + x);
    }
    is_trusted = is_trusted && !any(!(squares <= V(norm_limit * norm_limit)));
    DCNOPS_UNROLL
    for (int y = 0; y < block; ++y) {
      collect_line<1>(values + y * patch);
      DCNOPS_UNROLL
      for (int x = 0; x < block; ++x)
        store_to(to + y * strides.h + x * strides.w + c, values[y * patch + x] + load(bias + c));
    }
  }
  return is_trusted;
}

/// The operands of one panel's products over some channels, for every cell.
struct CellOperands {
  const float* columns;
  Rows<const float> weights;  // [cell][channel][output]
  float* sums;                // [cell][block][output]
  int blocks, depth, width;
  bool is_first;
};

/// Each range of channels is summed apart and then added, which keeps the error from growing with
/// their number.
template <int Vectors = f32::panel_vectors>
DCNOPS_NOINLINE void multiply_cells(const CellOperands p) noexcept {
  if constexpr (Vectors > 1) {
    if (p.width < Vectors * lanes) return multiply_cells<Vectors - 1>(p);
  }
  constexpr int width = Vectors * lanes, height = Winograd::height;
  constexpr int lines = divide_up(width, 8);  // half of four channels' weights
  for (int cell = 0; cell < cells; ++cell) {
    const float* const weights = p.weights.at(cell, 0);
    auto ahead = reinterpret_cast<std::uintptr_t>(weights) +
                 static_cast<std::uintptr_t>(p.weights.stride) * sizeof(float);
    for (int first = 0; first < p.blocks; first += height) {
      const float* const columns = p.columns + column_of(cell) + first * f32::column_stride;
      V sums[height][static_cast<std::size_t>(Vectors)];
      DCNOPS_UNROLL
      for (int r = 0; r < height; ++r) {
        DCNOPS_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[r][v] = V(0);
      }
      std::int64_t c = 0;
      for (; c + 4 <= p.depth; c += 4) {
        if (first < 2 * height) {
          DCNOPS_UNROLL
          for (int line = 0; line < lines; ++line, ahead += 64) prefetch(ahead);
        }
        f32::add_four_columns(sums, weights + c * width, columns + c);
      }
      for (; c < p.depth; ++c) f32::add_products(sums, weights + c * width, columns + c);
      float* const to = p.sums + (cell * batch + first) * width;
      const Rows<const float> so_far{p.is_first ? zeros : to, p.is_first ? 0 : width};
      DCNOPS_UNROLL
      for (int r = 0; r < height; ++r) {
        DCNOPS_UNROLL
        for (int v = 0; v < Vectors; ++v)
          store_to(to + r * width + v * lanes, sums[r][v] + load(so_far.at(r, v * lanes)));
      }
    }
  }
}

/// Adds the products of some channels to the sums, which are [panel][cell][block][output].
inline void add_channels(const OffsetJob& job, Range channels, int blocks, Range outputs,
                         OffsetScratch& scratch) noexcept {
  const std::int64_t depth = job.source.field.shape.c;
  for_each_panel(outputs, [&](std::int64_t before, int width) {
    const float* const panel = job.filter.transformed + (outputs.first + before) * cells * depth;
    multiply_cells({scratch.columns,
                    {panel + channels.first * width, depth * width},
                    scratch.sums() + before * cells * batch,
                    blocks,
                    static_cast<int>(channels.count),
                    width,
                    channels.first == 0});
  });
}

template <class T>
void make_offsets(const OffsetJob& job, Range blocks, Range outputs, std::byte* memory) noexcept {
  auto& scratch = *reinterpret_cast<OffsetScratch*>(memory);
  scratch.queue.reset(false);
  const auto count = static_cast<int>(blocks.count);
  const std::int64_t across = divide_up(job.band.shape.w, block);
  Size2 corners[batch];
  const int rows = round_up(count, Winograd::height);  // the surplus ones repeat the last block
  for (int i = 0; i < rows; ++i) {
    const std::int64_t index = blocks.first + smaller(i, count - 1);
    corners[i] = {index / across * block, index % across * block};
  }

  Range held{0, 0};
  while (held.first + held.count < job.source.field.shape.c) {
    const Slice slice = slice_at(job.source, 0, held.first + held.count);
    if (held.count + round_up(slice.width, lanes) > slice_channels) {
      add_channels(job, held, rows, outputs, scratch);
      held = {slice.first, 0};
    }
    with_slab<T>(job.source, slice, [&](const auto& slab) {
      for (int i = 0; i < rows; ++i) {
        spread_patch(slab, {job.corner.h + corners[i].h, job.corner.w + corners[i].w}, slice.width,
                     scratch.columns + i * f32::column_stride + held.count);
      }
    });
    held.count += slice.width;
  }
  add_channels(job, held, rows, outputs, scratch);

  const Strides& s = job.band.strides;
  bool spoiled[batch] = {};
  for_each_panel(outputs, [&](std::int64_t before, int width) {
    const std::int64_t first = outputs.first + before;
    for (int i = 0; i < count; ++i) {
      float* const to =
          static_cast<float*>(job.band.data) + corners[i].h * s.h + corners[i].w * s.w;
      if (!collect_block({scratch.sums() + before * cells * batch + i * width, batch * width},
                         job.filter.bias + first, width, to + first, s)) {
        spoiled[i] = true;
      }
    }
  });
  for (int i = 0; i < count; ++i) {
    if (spoiled[i])
      sum_directly<T>(job, {0, corners[i].w, block, corners[i].h, 0, block * block}, outputs,
                      scratch);
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET::winograd
