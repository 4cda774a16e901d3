// Runs a route: stages each image, and shares its tiles between the tasks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dcnops/detail/driver/bands.hpp"
#include "dcnops/detail/driver/workspace.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Copies some channels and rows of one image into the workspace's slabs, from byte `at` on.
inline Source stage(const Route& route, Field input, std::int64_t image, Range channels, Range rows,
                    const Workspace& workspace, const Executor& executor,
                    std::int64_t at = 0) noexcept {
  const Staging& staging = route.staging;
  Source slabs = route.source;
  slabs.field = {workspace.slabs() + at, input.shape, {}, {staging.type, Layout::nhwc}};
  slabs.storage = staging.storage;
  slabs.first_channel = channels.first;
  slabs.rows = rows;
  input.data = static_cast<std::byte*>(input.data) + bytes(input, rows.first * input.strides.h);
  input.shape.h = rows.count;
  const Shape& shape = input.shape;
  // The last pixel's vector may reach this far, and its surplus lanes must not be slow numbers.
  std::memset(
      workspace.slabs() + at + slab_bytes(shape, channels.count, staging.storage, staging.type), 0,
      cache_line);

  const std::int64_t pixels = shape.h * shape.w;
  // Long runs stream best, and whole rows leave no odd ends.
  constexpr std::int64_t runs_per_task = 4, shortest = 256, longest = 4096;
  std::int64_t run = smaller(pixels / (runs_per_task * executor.tasks()) + shortest, longest);
  if (run > shape.w) run -= run % shape.w;
  share_items(executor, divide_up(pixels, run), workspace.cursors(), [&](std::int64_t item, int) {
    const std::int64_t first = item * run;
    const auto count = static_cast<int>(smaller(run, pixels - first));
    route.copy_to_slabs(input, {image, 0, shape.w, first / shape.w, first % shape.w, count},
                        channels.count, slabs);
  });
  return slabs;
}

/// Copies whole images, one after another.
inline Source stage_images(const Route& route, const Field& input, Range images,
                           const Workspace& workspace, const Executor& executor) noexcept {
  const std::int64_t step = image_bytes(input.shape, route.staging);
  Source slabs{};
  for (std::int64_t i = 0; i < images.count; ++i) {
    slabs = stage(route, input, images.first + i, {0, input.shape.c}, {0, input.shape.h}, workspace,
                  executor, i * step);
  }
  slabs.field.data = workspace.slabs();
  slabs.field.strides.n = step / element_bytes(route.staging.type);
  slabs.first_image = images.first;
  return slabs;
}

inline void reduce(const Route& route, const Job& job, Range images, Range rows, Range columns,
                   Range units, const Workspace& workspace, const Executor& executor) noexcept {
  const Tiling tiling(rows, columns.count, route.strip_width(),
                      divide_up<std::int64_t>(executor.tasks(), images.count));
  const std::int64_t tiles = tiling.tiles() * divide_up(images.count, route.images);
  // Tasks that get no tile of their own share one, each taking some of its units.
  const std::int64_t shares =
      larger(divide_up(units.count, workspace.max_units()),
             smaller(units.count, divide_up<std::int64_t>(executor.tasks(), tiles)));
  const auto tile = [&](std::int64_t index) {
    Tile cut =
        tiling.tile(images.first + index / tiling.tiles() * route.images, index % tiling.tiles());
    cut.left += columns.first;
    return cut;
  };
  share_items(executor, tiles * shares, workspace.cursors(), [&](std::int64_t item, int task) {
    const std::int64_t share = item / tiles;
    const Tile own = tile(item % tiles);
    const auto together =
        smaller<std::int64_t>(route.images, images.first + images.count - own.image);
    const WorkItem work{
        own, tile((item + 1) % tiles), units.first + Tiling::share(units.count, shares, share),
        units.first + Tiling::share(units.count, shares, share + 1), static_cast<int>(together)};
    route.reducer.run(job, work, workspace.scratch(task));
  });
}

inline void run_route(const Route& route, Job job, const Workspace& workspace,
                      const Executor& executor) noexcept {
  const Field input = job.source.field;
  const Band whole{{0, route.output.h}, {0, input.shape.h}};
  const Range columns{0, route.output.w};
  if (route.staging.storage == Storage::in_place) {
    return reduce(route, job, {0, input.shape.n}, whole.output, columns, {0, route.units},
                  workspace, executor);
  }
  if (route.images > 1) {
    for (std::int64_t first = 0; first < input.shape.n; first += route.images) {
      const Range images{first, smaller<std::int64_t>(route.images, input.shape.n - first)};
      job.source = stage_images(route, input, images, workspace, executor);
      reduce(route, job, images, whole.output, columns, {0, route.units}, workspace, executor);
    }
    return;
  }
  const std::int64_t step =
      route.staging.pass_slices != 0 ? route.staging.pass_slices : route.units;
  const bool in_bands = executor.tasks() <= route.staging.band_tasks;
  for (std::int64_t image = 0; image < input.shape.n; ++image) {
    for (std::int64_t top = 0; top < route.output.h;) {
      const Band band = in_bands ? find_band(job, image, top, route.staging.band_rows) : whole;
      for (std::int64_t first = 0; first < route.units; first += step) {
        const std::int64_t last = smaller(first + step, route.units);
        const std::int64_t begin = slice_start(route.source, first);
        const std::int64_t end =
            last == route.units ? input.shape.c : slice_start(route.source, last);
        job.source =
            stage(route, input, image, {begin, end - begin}, band.input, workspace, executor);
        reduce(route, job, {image, 1}, band.output, columns, {first, last - first}, workspace,
               executor);
      }
      top += band.output.count;
    }
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
