// What all sampling operators share: the last checks, and the run over images and tiles.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/driver/operand.hpp"
#include "dcnops/detail/driver/workspace.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline void copy_image(const Routine& routine, const Source& source, const Field& slabs,
                       std::int64_t image, const Workspace& workspace,
                       const Executor& executor) noexcept {
  const Shape& shape = source.field.shape;
  const std::int64_t pixels = shape.h * shape.w;
  // Long runs stream best, and whole rows leave no odd ends.
  std::int64_t band = smaller<std::int64_t>(pixels / (4 * executor.tasks()) + 256, 4096);
  if (band > shape.w) band -= band % shape.w;
  share_items(executor, divide_up(pixels, band), workspace.cursors(), [&](std::int64_t item, int) {
    const std::int64_t first = item * band;
    const auto count = static_cast<int>(smaller(band, pixels - first));
    routine.reducer.copy_to_slabs(
        source, {image, 0, shape.w, first / shape.w, first % shape.w, count}, slabs);
  });
}

/// A range of images, or of units.
struct Range {
  std::int64_t first, count;
};

inline void reduce(const Routine& routine, const Job& job, Range images, Range units,
                   const Workspace& workspace, const Executor& executor) noexcept {
  const Tiling tiling(routine.output, routine.strip_width(),
                      divide_up<std::int64_t>(executor.tasks(), images.count));
  const std::int64_t tiles = tiling.tiles() * images.count;
  // Tasks that get no tile of their own share one, each taking some of its units.
  const std::int64_t shares =
      larger(divide_up(units.count, workspace.max_units()),
             smaller(units.count, divide_up<std::int64_t>(executor.tasks(), tiles)));
  const auto tile = [&](std::int64_t index) {
    return tiling.tile(images.first + index / tiling.tiles(), index % tiling.tiles());
  };
  share_items(executor, tiles * shares, workspace.cursors(), [&](std::int64_t item, int task) {
    const std::int64_t share = item / tiles;
    const WorkItem work{tile(item % tiles), tile((item + 1) % tiles),
                        units.first + Tiling::share(units.count, shares, share),
                        units.first + Tiling::share(units.count, shares, share + 1)};
    routine.reducer.run(job, work, workspace.scratch(task));
  });
}

inline void copy_and_reduce(const Routine& routine, Job job, const Workspace& workspace,
                            const Executor& executor) noexcept {
  Source source = job.source;
  const Field slabs{workspace.slabs(), source.field.shape, {}, routine.half_slabs, false, 1};
  for (std::int64_t image = 0; image < source.field.shape.n; ++image) {
    for (std::int64_t first = 0; first < routine.units; first += routine.units_per_pass) {
      const std::int64_t last = smaller(first + routine.units_per_pass, routine.units);
      source.slabs_begin = slice_start(source, first);
      source.slabs_end = last == routine.units ? source.field.shape.c : slice_start(source, last);
      copy_image(routine, source, slabs, image, workspace, executor);
      job.source = source;
      job.source.field = slabs;
      reduce(routine, job, {image, 1}, {first, last - first}, workspace, executor);
    }
  }
}

/// The resolved operands of one call. Those that an operator lacks are empty.
struct Operands {
  Operand input, offsets, mask, output;
  Buffer constants;  // packed weights, or levels
};

/// Checks that the pixels and rows of a map that is sampled in place are 32-bit steps apart.
inline Status check_step(const Operand& input, std::int64_t stride) noexcept {
  constexpr std::int64_t limit = std::int64_t{1} << 32;
  const std::int64_t element = element_bytes(input.field.is_half);
  if (stride < limit / element) return {};
  return error(StatusCode::too_large, input.buffer.name, ": rows and pixels must be less than ",
               limit / element, " elements apart, but are ", stride);
}

/// Makes the last checks, and runs. `job` lacks only its tensors.
inline Status execute(const Routine& routine, Job job, const Operands& t,
                      std::span<std::byte> memory, const Executor& executor) noexcept {
  DCNOPS_TRY(check_tasks(executor.tasks()));
  if (routine.output.size() == 0) return {};
  const Field& input = t.input.field;
  if (routine.source.storage == Storage::in_place) {
    if (input.shape.h > 1) DCNOPS_TRY(check_step(t.input, input.strides.h));
    if (input.shape.w > 1) DCNOPS_TRY(check_step(t.input, input.strides.w));
  }
  Workspace workspace(routine, executor.tasks());
  DCNOPS_TRY(check_size(buffer("workspace", memory), workspace.bytes()));
  const Buffer used{"workspace", memory.data(), workspace.bytes()};
  const Buffer reads[] = {t.input.buffer, t.offsets.buffer, t.mask.buffer, t.constants};
  for (const Buffer& read : reads) {
    DCNOPS_TRY(check_apart(t.output.buffer, read));
    DCNOPS_TRY(check_apart(used, read));
  }
  DCNOPS_TRY(check_apart(used, t.output.buffer));

  workspace.place(memory.data());
  job.source = routine.source;
  job.source.field = input;
  job.pattern.offsets = t.offsets.field;
  job.pattern.mask = t.mask.field;
  job.output = t.output.field;
  job.streams = t.offsets.buffer.bytes + t.output.buffer.bytes > 3 * cached_bytes;
  if (routine.source.storage != Storage::in_place) {
    copy_and_reduce(routine, job, workspace, executor);
  } else {
    reduce(routine, job, {0, input.shape.n}, {0, routine.units}, workspace, executor);
  }
  return {};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
