// What all sampling operators share: the workspace's layout, and the run over images and tiles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dcnops/detail/driver/operand.hpp"
#include "dcnops/detail/driver/schedule.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline constexpr std::size_t cache_line = 64;

/// The bytes from `address` to the start of a cache line.
inline std::size_t to_alignment(const void* address) noexcept {
  return (0 - reinterpret_cast<std::uintptr_t>(address)) % cache_line;
}

/// How an operator runs on one input shape. It does not depend on strides, which a plan lacks.
struct Routine {
  Reducer reducer;
  Source source;  // of its field, only the shape and type
  Shape output;
  std::int64_t parts;  // of each tile
};

/// The routine that adds up `points` samples per output pixel, in groups of `group_channels`.
inline Routine sum_routine(const Reducer& reducer, const Field& input, const Shape& output,
                           std::int64_t group_channels, std::int64_t points) noexcept {
  // A copy pays when a fair share of it is sampled. Channels-last data needs one only where that
  // lets two or three leftover channels be read as one vector.
  const bool sparse =
      capped_product(output.h * output.w, 16 * points) < input.shape.h * input.shape.w;
  const bool copy = !sparse && (input.planar ? group_channels > 1 : group_channels % 4 > 1);
  const std::int64_t max_width = input.planar && !copy ? 1 : slice_channels;
  const std::int64_t slices = output.c / group_channels * divide_up(group_channels, max_width);
  return {reducer, {input, copy, max_width, group_channels, output.c}, output, slices};
}

/// A workspace holds the tasks' cursors, then their scratch, then the slabs.
class Workspace {
 public:
  /// A task's sums stay within this, whatever the number of outputs.
  static constexpr std::size_t sum_bytes = 384 * 1024;

  Workspace(const Routine& routine, int tasks) noexcept {
    const Reducer& reducer = routine.reducer;
    const Field& input = routine.source.field;
    max_parts_ = routine.parts;
    if (reducer.part_bytes != 0) {
      max_parts_ = smaller(max_parts_, static_cast<std::int64_t>(sum_bytes / reducer.part_bytes));
    }
    task_bytes_ =
        round_up(reducer.scratch_bytes + to_size(max_parts_) * reducer.part_bytes, cache_line);
    scratch_ = to_size(tasks) * sizeof(Cursor);
    slabs_ = scratch_ + to_size(tasks) * task_bytes_;
    const Shape image{routine.source.in_slabs ? 1 : 0, input.shape.c, input.shape.h, input.shape.w};
    slack_ = slabs_ + image.size() * (input.is_half ? 2 : 4);
  }

  /// With a line for alignment, and one of slack that the last slab's vectors may reach into.
  [[nodiscard]] std::size_t bytes() const noexcept { return slack_ + 2 * cache_line; }
  [[nodiscard]] std::int64_t max_parts() const noexcept { return max_parts_; }

  void place(std::byte* memory) noexcept {
    base_ = memory + to_alignment(memory);
    std::memset(base_ + slack_, 0, cache_line);
  }

  [[nodiscard]] std::byte* cursors() const noexcept { return base_; }
  [[nodiscard]] std::byte* slabs() const noexcept { return base_ + slabs_; }
  [[nodiscard]] std::byte* scratch(int task) const noexcept {
    return base_ + scratch_ + to_size(task) * task_bytes_;
  }

 private:
  std::int64_t max_parts_;
  std::size_t task_bytes_, scratch_, slabs_, slack_;
  std::byte* base_ = nullptr;
};

inline Result<Plan> plan(const Result<Routine>& routine, int tasks) noexcept {
  DCNOPS_TRY(routine.status());
  DCNOPS_TRY(check_tasks(tasks));
  const Shape& output = routine->output;
  return Plan{output, output.size() == 0 ? 0 : Workspace(*routine, tasks).bytes()};
}

inline void copy_image(const Routine& routine, const Source& source, std::int64_t image,
                       const Workspace& workspace, const Executor& executor) noexcept {
  const Shape& shape = source.field.shape;
  const std::int64_t pixels = shape.h * shape.w;
  constexpr std::int64_t band = 256;
  share_items(executor, divide_up(pixels, band), workspace.cursors(), [&](std::int64_t item, int) {
    const std::int64_t first = item * band;
    const auto count = static_cast<int>(smaller(band, pixels - first));
    routine.reducer.copy_to_slabs(
        source, {image, 0, shape.w, first / shape.w, first % shape.w, count}, workspace.slabs());
  });
}

inline void reduce_images(const Routine& routine, const Job& job, std::int64_t first_image,
                          std::int64_t images, const Workspace& workspace,
                          const Executor& executor) noexcept {
  const Tiling tiling(routine.output, divide_up<std::int64_t>(executor.tasks(), images));
  const std::int64_t tiles = tiling.tiles() * images;
  // Tasks that get no tile of their own share one, each taking a range of its parts.
  const std::int64_t ranges =
      larger(divide_up(routine.parts, workspace.max_parts()),
             smaller(routine.parts, divide_up<std::int64_t>(executor.tasks(), tiles)));
  const auto tile = [&](std::int64_t index) {
    return tiling.tile(first_image + index / tiling.tiles(), index % tiling.tiles());
  };
  share_items(executor, tiles * ranges, workspace.cursors(), [&](std::int64_t item, int task) {
    const std::int64_t range = item / tiles;
    const Work work{tile(item % tiles), tile((item + 1) % tiles),
                    Tiling::share(routine.parts, ranges, range),
                    Tiling::share(routine.parts, ranges, range + 1)};
    routine.reducer.run(job, work, workspace.scratch(task));
  });
}

/// The resolved operands of one call. Those that an operator lacks are empty.
struct Operands {
  Operand input, offsets, weights, output;
  Buffer constants;  // packed weights, or levels
};

/// Checks that the pixels and rows of a map that is sampled in place are 32-bit steps apart.
inline Status check_step(const Operand& input, std::int64_t stride) noexcept {
  constexpr std::int64_t limit = std::int64_t{1} << 32;
  const auto element = static_cast<std::int64_t>(input.element_bytes());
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
  if (!routine.source.in_slabs) {
    if (input.shape.h > 1) DCNOPS_TRY(check_step(t.input, input.strides.h));
    if (input.shape.w > 1) DCNOPS_TRY(check_step(t.input, input.strides.w));
  }
  Workspace workspace(routine, executor.tasks());
  DCNOPS_TRY(check_size(buffer("workspace", memory), workspace.bytes()));
  const Buffer used{"workspace", memory.data(), workspace.bytes()};
  const Buffer reads[] = {t.input.buffer, t.offsets.buffer, t.weights.buffer, t.constants};
  for (const Buffer& read : reads) {
    DCNOPS_TRY(check_apart(t.output.buffer, read));
    DCNOPS_TRY(check_apart(used, read));
  }
  DCNOPS_TRY(check_apart(used, t.output.buffer));

  workspace.place(memory.data());
  Source source = routine.source;
  source.field = input;
  job.source = source;
  job.pattern.offsets = t.offsets.field;
  job.pattern.weights = t.weights.field;
  job.output = t.output.field;
  if (!source.in_slabs) {
    reduce_images(routine, job, 0, input.shape.n, workspace, executor);
    return {};
  }
  job.source.field.data = workspace.slabs();
  for (std::int64_t image = 0; image < input.shape.n; ++image) {
    copy_image(routine, source, image, workspace, executor);
    reduce_images(routine, job, image, 1, workspace, executor);
  }
  return {};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
