// The route that samples a few planes where they lie, in long runs of pixels and without tiles.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/driver/call.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// The pixels of a grid that follow each other, both in it and in the output.
inline std::int64_t run_length(const Field& grid, const Field& output) noexcept {
  const Shape& map = output.shape;
  const bool unbroken = grid.strides.h == 2 * map.w && output.strides.h == map.w;
  return unbroken ? map.h * map.w : map.w;
}

/// Whether the tensors make a PlaneRun, and have few enough planes.
inline bool has_few_planes(const Operands& t, const Tuning& tuning) noexcept {
  const Field &input = t.input.field, &grid = t.offsets.field, &output = t.output.field;
  const Type grid_type = grid.format.type;
  return input.planar() && !input.blocked() && input.shape.c <= tuning.few_planes &&
         input.shape.h > 1 && input.shape.w > 1 &&
         capped_product(input.shape.h, input.strides.h) < count_limit && !grid.planar() &&
         grid.strides.w == 2 && (grid_type == input.format.type || grid_type == Type::float32) &&
         output.planar() && !output.blocked() && run_length(grid, output) >= max_lanes;
}

inline void run_few_planes(const Route& route, Job job, const Workspace& workspace,
                           const Executor& executor) noexcept {
  const Field &input = job.source.field, &grid = job.pattern.offsets, &output = job.output;
  const auto kernel = static_cast<const SampleSpec*>(job.pattern.context)->kernels->few_planes;
  Point point{};
  job.pattern.describe(job, 0, 1, &point);
  constexpr std::int64_t piece = 2048;  // pixels; the last of a run takes what is left
  const std::int64_t length = run_length(grid, output);
  const std::int64_t pieces = larger<std::int64_t>(length / piece, 1);
  const std::int64_t runs = route.output.h * route.output.w / length;
  share_items(
      executor, route.output.n * runs * pieces, workspace.cursors(), [&](std::int64_t item, int) {
        const std::int64_t image = item / pieces / runs, row = item / pieces % runs;
        const std::int64_t first = item % pieces * piece;
        const auto at = [image](const Field& field, std::int64_t y, std::int64_t x) {
          const Strides& s = field.strides;
          return static_cast<std::byte*>(field.data) +
                 bytes(field, image * s.n + y * s.h + x * s.w);
        };
        kernel({at(input, 0, 0), at(grid, row, first), at(output, row, first), grid.format.type,
                input.shape.c, item % pieces + 1 < pieces ? piece : length - first, input.strides.c,
                input.strides.h, output.strides.c, point, job.pattern.border});
      });
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
