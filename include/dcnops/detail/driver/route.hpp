// How an operator runs on one input shape: what reduces its samples, and where it reads them.
#pragma once

#include <cstdint>

#include "dcnops/detail/driver/staging.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

enum class Reduction { product, clustered, depthwise, sum, few_planes };

/// It does not depend on strides, which a plan lacks.
struct Route {
  Reduction reduction;
  Staging staging;
  bool streams;  // the offsets and the output outgrow the caches
  Reducer reducer;
  CopyToSlabs* copy_to_slabs;
  Source source;  // of its field, only the shape and format
  Shape output;
  std::int64_t units;  // of each tile
  std::int64_t room;   // for the slabs, in bytes
  int images = 1;      // that share a product's tile
  // What a module's offset convolution needs:
  std::int64_t band_room = 0;
  std::size_t least_scratch = 0;

  /// Planes and thin pixels stream best in long runs, and squarer tiles sample fewer pixels.
  [[nodiscard]] std::int64_t strip_width() const noexcept {
    return source.field.planar() || source.field.shape.c <= 8 ? 2 * tile_pixels : tile_pixels / 2;
  }
};

/// What a plan knows of the input.
inline Field planned_input(const Options& options, const Shape& shape) noexcept {
  return {nullptr, shape, {}, options.input};
}

/// A route that reads in place, and whose units are the slices of `source`.
template <class Spec>
Route sliced_route(const Spec& spec, Reduction reduction, const Reducer& reducer,
                   const Source& source, const Shape& output, std::int64_t points,
                   Passes passes) noexcept {
  const std::int64_t group = source.offset_group_channels;
  const std::int64_t groups = source.field.shape.c / group;
  const std::int64_t values = capped_product(output.n * output.h, output.w);
  const std::int64_t moved = capped_product(values, output.c + 2 * groups * points) *
                             element_bytes(spec.options.input.type);
  return {reduction,
          {},
          moved > spec.tuning.streaming_caches * spec.tuning.cached_bytes,
          reducer,
          spec.kernels->copy_to_slabs,
          source,
          output,
          groups * divide_up(group, source.max_width),
          slab_room(source.field, passes, spec.tuning)};
}

/// Stages a route without a product. Planes that stay in place have a reducer of their own.
template <class Spec>
void stage_sums(Route& route, const Spec& spec, const Demand& demand) noexcept {
  route.staging = choose_staging(route.source, demand, route.room, spec.tuning);
  if (route.source.field.planar() && route.staging.storage == Storage::in_place)
    route.reducer = spec.kernels->planar;
}

/// The route that adds up `points` samples per output pixel, in groups of `group_channels`.
template <class Spec>
Route sum_route(const Spec& spec, Reduction reduction, const Reducer& reducer, const Shape& shape,
                const Shape& output, std::int64_t group_channels, std::int64_t points,
                Reach reach = Reach::window) noexcept {
  const Field input = planned_input(spec.options, shape);
  // A window's NHWC tiles read whole pixels of the offsets, which passes would read again and
  // again.
  const Demand demand{capped_product(output.h * output.w, points), group_channels,
                      reach == Reach::window && !input.planar() ? Passes::one : Passes::several,
                      reach};
  std::int64_t width = slice_channels;
  if (input.planar() && points == 1) {  // staying cached is worth more taps
    while (width > larger(cached_channels(shape, spec.tuning), spec.tuning.least_slice)) width /= 2;
  }
  Route route = sliced_route(spec, reduction, reducer,
                             {input, Storage::in_place, width, group_channels, shape.c}, output,
                             points, demand.passes);
  stage_sums(route, spec, demand);
  return route;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
