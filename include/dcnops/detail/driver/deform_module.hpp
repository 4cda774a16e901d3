// The driver of a whole DCNv1 or v2 module. It stages an image, and then takes one band at a time:
// the tasks make its offsets, and then reduce its tiles as a deformable convolution does.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/driver/deform_conv.hpp"
#include "dcnops/detail/driver/offset_filter.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// So that one block of the offsets fits the workspace's bound.
inline constexpr std::int64_t max_offset_channels = 8192;

template <class... Ts>
Status check_module(ModuleSpec& spec) noexcept {
  DCNOPS_TRY(check_conv(spec));
  spec.offset_kernels =
      *select_kernels<OffsetKernels, Ts...>(spec.options.input.type, spec.options.max_isa);
  const Shape w = offset_weights_shape(spec);
  if (w.n > max_offset_channels) {
    return error(StatusCode::too_large, "offset_weights: must have at most ", max_offset_channels,
                 " outputs, but the shape is ", w);
  }
  if (offset_words(spec) < element_limit) return {};
  return error(StatusCode::too_large, "offset_weights: packed, they must have fewer than ",
               element_limit, " elements, but the shape is ", w);
}

inline std::size_t packed_bytes(const ModuleSpec& spec) noexcept {
  if (spec.kernels == nullptr) return 0;
  return offset_bytes(spec) + packed_bytes(static_cast<const ConvSpec&>(spec));
}

/// The deformable convolution's part of `packed`; empty if that is too short to have one.
inline std::span<const std::byte> conv_part(const ModuleSpec& spec,
                                            std::span<const std::byte> packed) noexcept {
  const bool has_one =
      spec.kernels != nullptr && packed.data() != nullptr && packed.size() > offset_bytes(spec);
  return has_one ? packed.subspan(offset_bytes(spec)) : packed.first(0);
}

/// Checks both layers' weights, and that they are apart from `written`.
inline Status check_unpacked(const ModuleSpec& spec, const AnyWeights& offset,
                             const AnyWeights& weights, const Buffer& written) noexcept {
  DCNOPS_TRY(check_unpacked(offset_weights_shape(spec), offset, "offset_weights", "offset_bias"));
  DCNOPS_TRY(check_unpacked(spec.filter, weights));
  DCNOPS_TRY(check_apart(written, buffer("offset_weights", offset.weights)));
  DCNOPS_TRY(check_apart(written, buffer("offset_bias", offset.bias)));
  DCNOPS_TRY(check_apart(written, buffer("weights", weights.weights)));
  return check_apart(written, buffer("bias", weights.bias));
}

inline Status pack_module(const ModuleSpec& spec, const AnyWeights& offset,
                          const AnyWeights& weights, std::span<std::byte> packed) noexcept {
  DCNOPS_TRY(check_made(spec.kernels));
  DCNOPS_TRY(check_size(buffer("packed", packed), packed_bytes(spec)));
  DCNOPS_TRY(check_unpacked(spec, offset, weights, {"packed", packed.data(), packed_bytes(spec)}));
  pack_offsets(spec, offset, packed.data());
  return pack(spec, weights, packed.subspan(offset_bytes(spec)));
}

inline std::int64_t blocks_of(const Shape& map) noexcept {
  return divide_up(map.h, Winograd::block) * divide_up(map.w, Winograd::block);
}

/// Blocks must be many enough to repay weights of four times the size, and half full. This decides
/// the bits, so it depends on nothing but the window and the map.
inline bool takes_winograd(const ConvSpec& spec, const Shape& output) noexcept {
  constexpr int block = Winograd::block;
  const std::int64_t blocks = blocks_of(output);
  return allows_winograd(spec) && blocks >= 4 && 2 * output.h * output.w >= blocks * block * block;
}

/// The outputs that a task makes at a time: whole panels.
inline std::int64_t offsets_at_once(const ConvSpec& spec) noexcept {
  const int panel = spec.kernels->float_product->panel_outputs;
  return smaller<std::int64_t>(128 / panel * panel, padded_offset_channels(spec));
}

inline std::int64_t block_bytes(const ConvSpec& spec) noexcept {
  return padded_offset_channels(spec) * Winograd::block * Winograd::block * 4;
}

/// The convolution's route, with the whole image in slabs. A band gets what the slabs and the
/// tasks' scratch leave of the workspace's bound, and the slabs leave one block at least.
inline Result<Route> route(const ModuleSpec& spec, const Shape& input, int tasks) noexcept {
  const Result<Route> conv = route(spec, input);
  DCNOPS_TRY(conv.status());
  DCNOPS_TRY(check_tasks(tasks));
  Route route = *conv;
  route.images = 1;
  if (route.reduction == Reduction::depthwise) route.reducer = spec.kernels->depthwise;
  if (route.reduction == Reduction::clustered) route.reducer = spec.kernels->clustered;
  const OffsetKernels& kernels = *spec.offset_kernels;
  route.least_scratch =
      kernels.scratch_bytes + to_size(offsets_at_once(spec)) * kernels.output_bytes;

  const Shape& output = route.output;
  const Field& field = route.source.field;
  const std::int64_t block = block_bytes(spec), spare = Workspace(route, 1).spare_bytes();
  Tuning tuning = spec.tuning;
  const std::int64_t reserved = larger<std::int64_t>(block - spare, 0);
  tuning.slab_allowance = larger<std::int64_t>(tuning.slab_allowance - reserved, 0);
  route.room = slab_room(field, Passes::one, tuning);
  const std::int64_t samples = capped_product(output.h * output.w, spec.filter.h * spec.filter.w);
  route.staging = in_slabs(route.source, {samples, 0, Passes::one}, route.room, tuning);

  const std::int64_t bound = slab_bytes(input, input.c, Storage::slabs, field.format.type) +
                             tuning.slab_allowance + reserved + tasks * spare;
  const std::int64_t wanted =
      smaller(capped_product(blocks_of(output), block), larger(tasks * tuning.offset_bytes, block));
  route.band_room = smaller(wanted, bound - route.room);
  return route;
}

inline Result<Plan> plan_module(const ModuleSpec& spec, const Shape& input, int tasks) noexcept {
  return plan_for_products(
      spec, [&](const ModuleSpec& s) { return plan(route(s, input, tasks), tasks); });
}

/// What a module's job refers to.
struct ModuleContext : ModuleSpec {
  OffsetFilter offset_filter;
};

inline const ModuleContext& context_of(const Job& job) noexcept {
  return static_cast<const ModuleContext&>(*static_cast<const ConvSpec*>(job.pattern.context));
}

inline void describe_module(const Job& job, std::int64_t first, int count, Point* points) noexcept {
  describe_conv(job, first, count, points);
  for (int i = 0; i < count; ++i) points[i].mask_channel += 2 * job.pattern.points;
}

/// Fills the job's band of offsets.
inline void make_offsets(const Job& job, const Workspace& workspace,
                         const Executor& executor) noexcept {
  const ModuleContext& spec = context_of(job);
  const Window w = window(spec);
  const Size2 first = job.pattern.first_pixel;
  const OffsetJob band{
      job.source,
      w.kernel,
      w.stride,
      w.dilation,
      {first.h * w.stride.h - w.padding.top, first.w * w.stride.w - w.padding.left},
      spec.offset_filter,
      job.pattern.offsets};
  const Shape& shape = band.band.shape;
  const bool in_blocks = takes_winograd(spec, job.output.shape);
  const int side = in_blocks ? Winograd::block : 1;
  const std::int64_t places = divide_up(shape.h, side) * divide_up(shape.w, side);
  // The batches are about equal, as many as the tasks or more, and whole register tiles.
  const std::int64_t least = larger<std::int64_t>(
      divide_up(places, in_blocks ? Winograd::batch : direct_pixels), executor.tasks());
  const std::int64_t step = round_up(divide_up(places, least), in_blocks ? Winograd::height : 12);
  const std::int64_t batches = divide_up(places, step), at_once = offsets_at_once(spec);
  MakeOffsets* const make = in_blocks ? spec.offset_kernels->winograd : spec.offset_kernels->direct;
  share_items(executor, batches * divide_up(shape.c, at_once), workspace.cursors(),
              [&](std::int64_t item, int task) {
                const std::int64_t place = item % batches * step, output = item / batches * at_once;
                make(band, {place, smaller(step, places - place)},
                     {output, smaller(at_once, shape.c - output)}, workspace.scratch(task));
              });
}

/// The size of the bands: whole blocks, and about equal. Like tiles, they run down strips.
inline Size2 band_size(const Route& route, std::int64_t blocks) noexcept {
  const auto even = [](std::int64_t pixels, std::int64_t most) {
    const std::int64_t all = divide_up(pixels, Winograd::block);
    return divide_up(all, divide_up(all, most));
  };
  constexpr std::int64_t widest = 4 * tile_pixels / Winograd::block;
  const std::int64_t across = even(route.output.w, smaller(blocks, widest));
  return {even(route.output.h, blocks / across) * Winograd::block, across * Winograd::block};
}

inline void run_module_route(const Route& route, Job job, const Workspace& workspace,
                             const Executor& executor) noexcept {
  const ModuleContext& spec = context_of(job);
  const Field input = job.source.field;
  const Shape& output = route.output;
  const std::int64_t channels = padded_offset_channels(spec);
  const Size2 size = band_size(route, route.band_room / block_bytes(spec));
  for (std::int64_t image = 0; image < output.n; ++image) {
    job.source =
        stage(route, input, image, {0, input.shape.c}, {0, input.shape.h}, workspace, executor);
    for (std::int64_t left = 0; left < output.w; left += size.w) {
      for (std::int64_t top = 0; top < output.h; top += size.h) {
        const Shape band{1, channels, smaller(size.h, output.h - top),
                         smaller(size.w, output.w - left)};
        job.pattern.first_pixel = {top, left};
        job.pattern.mask = job.pattern.offsets = {workspace.band(),
                                                  band,
                                                  {0, 1, size.w * channels, channels},
                                                  {Type::float32, Layout::nhwc}};
        make_offsets(job, workspace, executor);
        reduce(route, job, {image, 1}, {top, band.h}, {left, band.w}, {0, route.units}, workspace,
               executor);
      }
    }
  }
}

/// The call, without its packed weights.
inline Result<Call> prepare(const ModuleSpec& spec, const AnyModuleTensors& tensors,
                            int tasks = 1) noexcept {
  Operands t{operand("input", tensors.input), {}, {}, operand("output", tensors.output)};
  const Result<Route> planned = route(spec, t.input.field.shape, tasks);
  DCNOPS_TRY(planned.status());
  DCNOPS_TRY(resolve_input(t, *planned));
  DCNOPS_TRY(resolve(t.output, planned->output));
  Job job = conv_job(spec, spec.params.mask_is_logits ? MaskMode::sigmoid : MaskMode::none);
  job.pattern.offsets_per_group = job.pattern.mask_per_group = channels_per_group(spec);
  job.pattern.describe = describe_module;
  return Call{*planned, job, t, run_module_route};
}

inline Status run_module(const ModuleSpec& made, const AnyModuleTensors& tensors,
                         std::span<const std::byte> packed, std::span<std::byte> workspace,
                         const Executor& executor) noexcept {
  const std::span<const std::byte> conv = conv_part(made, packed);
  ModuleContext spec{with_product(made, packed_product(made, conv)), {}};
  const Result<Call> prepared = prepare(spec, tensors, executor.tasks());
  DCNOPS_TRY(prepared.status());
  DCNOPS_TRY(check_size(buffer("packed", packed), packed_bytes(spec)));
  const Result<OffsetFilter> filter = open_offsets(spec, packed.data());
  DCNOPS_TRY(filter.status());
  const Result<const std::byte*> body = open_packed(spec, buffer("packed", conv));
  DCNOPS_TRY(body.status());
  spec.offset_filter = *filter;
  Call call = *prepared;
  call.job.filter.packed = *body;
  call.operands.constants = {"packed", packed.data(), packed_bytes(spec)};
  return run(call, workspace, executor);
}

inline Status pack_and_run_module(const ModuleSpec& spec, const AnyModuleTensors& t,
                                  const Shape& offset_shape, const AnyWeights& offset,
                                  const AnyWeights& weights, const Executor& executor) noexcept {
  if (!(offset_shape == offset_weights_shape(spec))) {
    return error(StatusCode::shape_mismatch, "offset_weights: the shape must be ",
                 offset_weights_shape(spec), spec.params.mask_is_logits ? " with" : " without",
                 " mask_is_logits, but is ", offset_shape);
  }
  const Result<Call> call = prepare(spec, t, executor.tasks());
  DCNOPS_TRY(call.status());
  DCNOPS_TRY(check_unpacked(spec, offset, weights, call->operands.output.buffer));
  const Result<Plan> needs = plan_module(spec, t.input.shape, executor.tasks());
  DCNOPS_TRY(needs.status());
  const std::size_t packed = packed_bytes(spec);
  return with_memory(packed + needs->workspace_bytes, [&](std::span<std::byte> memory) -> Status {
    DCNOPS_TRY(pack_module(spec, offset, weights, memory.first(packed)));
    return run_module(spec, t, memory.first(packed), memory.subspan(packed), executor);
  });
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
