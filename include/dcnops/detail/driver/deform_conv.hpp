// The driver of DCNv1 and v2.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/driver/activation.hpp"
#include "dcnops/detail/driver/narrowing.hpp"
#include "dcnops/detail/driver/operator.hpp"
#include "dcnops/detail/driver/pack.hpp"
#include "dcnops/detail/driver/window.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline Window window(const ConvSpec& spec) noexcept {
  const DeformConvParams& p = spec.params;
  return {{spec.filter.h, spec.filter.w}, p.stride, p.padding, p.dilation};
}

/// The fastest product that the precision allows, then the fastest wider one, and so on to float.
inline void choose_products(ConvSpec& spec) noexcept {
  Precision allowed = spec.params.precision;
  for (const Product*& product : spec.products) {
    product = spec.narrowing != nullptr ? spec.narrowing->choose(spec, allowed)
                                        : spec.kernels->float_product;
    if (product->precision() == Precision::full) break;
    allowed = product->precision() == Precision::bits8 ? Precision::bits16 : Precision::full;
  }
  spec.product = spec.products[0];
}

inline Status check_conv(ConvSpec& spec) noexcept {
  const DeformConvParams& p = spec.params;
  DCNOPS_TRY(check_shape("weights", spec.filter, {1, 1, 1, 1}));
  DCNOPS_TRY(check_window(window(spec)));
  DCNOPS_TRY(check_extent("groups", p.groups, 1));
  DCNOPS_TRY(check_extent("offset_groups", p.offset_groups, 1));
  const std::int64_t channels = spec.filter.c * p.groups;
  DCNOPS_TRY(check_divides("groups", p.groups, "output channels", spec.filter.n));
  DCNOPS_TRY(check_divides("offset_groups", p.offset_groups, "input channels", channels));
  DCNOPS_TRY(check_points(window(spec), p.offset_groups));
  DCNOPS_TRY(check_enum("precision", p.precision, Precision::bits8, "full, bits16 and bits8"));
  choose_products(spec);
  if (most_packed_words(spec) >= element_limit) {
    return error(StatusCode::too_large, "weights: packed, they must have fewer than ",
                 element_limit, " elements, but the shape is ", spec.filter);
  }
  const Result<ActivationSpec> activation = fused_activation(p);
  spec.activation = *activation;
  return activation.status();
}

/// Weight groups share vectors, so a slice is as many clusters of them as its sums hold.
inline Route clustered_route(const ConvSpec& spec, Source source, const Shape& output) noexcept {
  const Shape& w = spec.filter;
  const int width = spec.kernels->lanes;
  const std::int64_t outputs = w.n / spec.params.groups;
  const std::int64_t cluster = clustered_groups(width, w.c, outputs);
  source.max_width = slice_channels / round_up(cluster * outputs, width) * cluster * w.c;
  source.group_channels = source.field.shape.c;
  Route route = sliced_route(spec, Reduction::clustered, spec.kernels->clustered, source, output,
                             w.h * w.w, Passes::several);
  const Demand demand{capped_product(output.h * output.w, w.h * w.w), source.max_width,
                      Passes::several};
  // Its vectors reach past a pixel's channels, which only a slab allows.
  if (source.field.planar())
    stage_sums(route, spec, demand);
  else
    route.staging = in_slabs(source, demand, route.room, spec.tuning);
  return route;
}

/// Has images of a few pixels share a tile, since each would otherwise read all the weights for
/// itself. The room grows for any map, so that it also serves a smaller one.
inline void join_images(Route& route, const Tuning& tuning) noexcept {
  const Shape& input = route.source.field.shape;
  const std::int64_t most = image_bytes(input, {Storage::framed_slabs});
  route.room = larger(route.room, smaller(capped_product(input.n, most), tuning.slab_allowance));
  const std::int64_t pixels = route.output.h * route.output.w;
  if (pixels > tile_pixels / 3) return;
  // A gather writes whole fours of rows.
  std::int64_t images = smaller(1 + (tile_pixels - round_up(pixels, 4)) / pixels, input.n);
  if (route.staging.storage != Storage::in_place)
    images = smaller(images, route.room / image_bytes(input, route.staging));
  if (images > 1) route.images = static_cast<int>(divide_up(input.n, divide_up(input.n, images)));
}

inline Route product_route(const ConvSpec& spec, const Source& source,
                           const Shape& output) noexcept {
  const Shape& w = spec.filter;
  const Product& product = *spec.product;
  const std::int64_t groups = spec.params.groups;
  Reducer reducer = spec.kernels->dense;
  reducer.scratch_bytes += to_size(tile_pixels * column_stride(product.max_depth)) * sizeof(float);
  reducer.unit_bytes = to_size(tile_pixels * product.panel_outputs) * sizeof(float);
  Route route =
      sliced_route(spec, Reduction::product, reducer, source, output, w.h * w.w, Passes::one);
  route.units = groups * divide_up(w.n / groups, product.panel_outputs);

  const Demand demand{capped_product(output.h * output.w, w.h * w.w),
                      smaller(source.offset_group_channels, w.c), Passes::one};
  if (!source.field.planar() && !is_awkward(demand.group_channels, spec.tuning)) {
    // Only what stays cached is copied, and its frame may add to that.
    route.room = smaller(route.room, outer_bytes(spec.tuning) + spec.tuning.cached_bytes);
  }
  route.staging = choose_staging(source, demand, route.room, spec.tuning);
  route.streams =
      output.h * output.w > tile_pixels;  // a product hides any prefetch, if there is a next tile
  if (output.n > 1 && w.n / groups >= spec.tuning.joined_outputs) join_images(route, spec.tuning);
  return route;
}

inline Result<Route> route(const ConvSpec& spec, const Shape& input) noexcept {
  DCNOPS_TRY(check_made(spec.kernels));
  DCNOPS_TRY(check_shape("input", input));
  const Shape& w = spec.filter;
  const std::int64_t groups = spec.params.groups;
  if (input.c != w.c * groups) {
    return error(StatusCode::shape_mismatch, "input: must have ", w.c * groups,
                 " channels for weights ", w, " in ", groups, " groups, but has ", input.c);
  }
  const Result<Shape> output = slide(window(spec), input, w.n);
  DCNOPS_TRY(output.status());
  Source source = dense_source(spec);
  source.field = planned_input(spec.options, input);
  if (is_depthwise(spec)) {
    Route depthwise = sum_route(spec, Reduction::depthwise, spec.kernels->depthwise, input, *output,
                                source.offset_group_channels, w.h * w.w);
    // AVX-512 has time to fetch an output that is planes, whatever the size. AVX2 would lose 9%.
    depthwise.streams |=
        spec.kernels->lanes == 16 && source.field.planar() && output->h * output->w > tile_pixels;
    return depthwise;
  }
  return is_clustered(spec) ? clustered_route(spec, source, *output)
                            : product_route(spec, source, *output);
}

/// The largest `plan_one(spec)`, which serves whichever product the weights turn out to need.
template <class Spec, class PlanOne>
Result<Plan> plan_for_products(const Spec& spec, PlanOne plan_one) noexcept {
  const Result<Plan> first = plan_one(spec);
  DCNOPS_TRY(first.status());
  Plan most = *first;
  for (const Product* product : spec.products) {
    if (product == nullptr || product == spec.product) continue;
    const Result<Plan> wider = plan_one(with_product(spec, product));
    most.workspace_bytes = larger(most.workspace_bytes, wider->workspace_bytes);
  }
  return most;
}

inline Result<Plan> plan_conv(const ConvSpec& spec, const Shape& input, int tasks) noexcept {
  return plan_for_products(spec, [&](const ConvSpec& s) { return plan(route(s, input), tasks); });
}

/// Points are in row order, and each has (dy, dx).
inline void describe_conv(const Job& job, std::int64_t first, int count, Point* points) noexcept {
  const Window w = window(*static_cast<const ConvSpec*>(job.pattern.context));
  const Shape& input = job.source.field.shape;
  for (std::int64_t p = first; p < first + count; ++p) {
    const std::int64_t y = p / w.kernel.w * w.dilation.h - w.padding.top;
    const std::int64_t x = p % w.kernel.w * w.dilation.w - w.padding.left;
    *points++ = {{2 * p, 1, static_cast<float>(y), input.h},
                 {2 * p + 1, 1, static_cast<float>(x), input.w},
                 p,
                 0};
  }
}

inline Job conv_job(const ConvSpec& spec, MaskMode mask_mode) noexcept {
  const std::int64_t points = spec.filter.h * spec.filter.w;
  const Pattern pattern{.offsets_per_group = 2 * points,
                        .mask_per_group = points,
                        .mask_mode = mask_mode,
                        .border = spec.options.border,
                        .stride = spec.params.stride,
                        .points = points,
                        .describe = describe_conv,
                        .context = &spec};
  return {.pattern = pattern, .filter = filter_of(spec), .activation = spec.activation};
}

/// The call, without its packed weights.
inline Result<Call> prepare(const ConvSpec& spec, const AnyDeformTensors& tensors) noexcept {
  Operands t = operands(tensors);
  const Result<Route> planned = route(for_input(spec, t), t.input.field.shape);
  DCNOPS_TRY(planned.status());
  const DeformConvParams& p = spec.params;
  const std::int64_t points = spec.filter.h * spec.filter.w;
  DCNOPS_TRY(resolve_deform(t, *planned, p.offset_groups * points));
  if (p.mask_is_logits && t.mask.absent()) {
    return error(StatusCode::invalid_argument, "mask: is absent, but mask_is_logits is set");
  }
  const MaskMode mask_mode = t.mask.absent()    ? MaskMode::none
                             : p.mask_is_logits ? MaskMode::sigmoid
                                                : MaskMode::plain;
  return Call{*planned, conv_job(spec, mask_mode), t};
}

inline Status run_conv(const ConvSpec& made, const AnyDeformTensors& tensors,
                       std::span<const std::byte> packed, std::span<std::byte> workspace,
                       const Executor& executor) noexcept {
  const ConvSpec spec = with_product(made, packed_product(made, packed));
  const Result<Call> prepared = prepare(spec, tensors);
  DCNOPS_TRY(prepared.status());
  const Result<const std::byte*> body = open_packed(spec, buffer("packed", packed));
  DCNOPS_TRY(body.status());
  Call call = *prepared;
  call.job.filter.packed = *body;
  call.operands.constants = {"packed", packed.data(), packed_bytes(spec)};
  return run(call, workspace, executor);
}

inline Status pack_and_run_conv(const ConvSpec& spec, const AnyDeformTensors& t,
                                const AnyWeights& weights, const Executor& executor) noexcept {
  const Result<Call> call = prepare(spec, t);
  DCNOPS_TRY(call.status());
  DCNOPS_TRY(check_unpacked(spec.filter, weights));
  DCNOPS_TRY(check_apart(call->operands.output.buffer, buffer("weights", weights.weights)));
  DCNOPS_TRY(check_apart(call->operands.output.buffer, buffer("bias", weights.bias)));
  const Result<Plan> needs = plan_conv(spec, t.input.shape, executor.tasks());
  DCNOPS_TRY(needs.status());
  const std::size_t packed = packed_bytes(spec);
  return with_memory(packed + needs->workspace_bytes, [&](std::span<std::byte> memory) -> Status {
    DCNOPS_TRY(pack(spec, weights, memory.first(packed)));
    return run_conv(spec, t, memory.first(packed), memory.subspan(packed), executor);
  });
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
