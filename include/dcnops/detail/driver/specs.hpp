// What an operator object holds: checked settings and its kernels. Like the kernels' jobs, these
// are the same for every instruction set, so objects can pass between translation units.
#pragma once

#include "dcnops/detail/contract/offsets.hpp"
#include "dcnops/detail/contract/product.hpp"

namespace dcnops::detail {

/// The thresholds between routes, none of which changes a result. Tests lower them, so that small
/// tensors reach every route.
struct Tuning {
  /// What a core can count on finding in its caches again.
  std::int64_t cached_bytes = 1 << 20;
  /// An input, or a copy of one, of up to this many times `cached_bytes` stays in the outer cache.
  std::int64_t outer_caches = 4;
  /// From this many times `cached_bytes`, a call's offsets and output are prefetched.
  std::int64_t streaming_caches = 3;
  /// How far the slabs may outgrow the image, as the manual states.
  std::int64_t slab_allowance = 1'000'000;
  /// With more pixels than this to each sample, most of a copy would never be read.
  std::int64_t sparse_pixels = 12;
  /// The same where all planes are copied at once, which is dearer.
  std::int64_t sparse_pixels_at_once = 8;
  /// The same where samples miss the caches one by one.
  std::int64_t sparse_pixels_scattered = 36;
  /// Samples from all over a plane of more pixels than this miss the caches.
  std::int64_t scattering_pixels = 1024;
  /// With more tokens than this to each sample, attention's heads are not worth bringing together.
  std::int64_t sparse_tokens = 4;
  /// From this many samples of each pixel, a frame saves more than the copy of NHWC costs.
  std::int64_t dense_samples = 4;
  /// From this width, planes are worth a frame, though it breaks the transposes at each row's end.
  std::int64_t framed_width = 32;
  /// A frame may double a map's pixels, and add this many more.
  std::int64_t frame_allowance = 64;
  /// NHWC groups of up to this many channels, a cache line, gain from coming together.
  std::int64_t thin_channels = 16;
  /// Slices are halved so as to stay cached, down to this many channels.
  std::int64_t least_slice = 16;
  /// Starting on the copy of an image takes as long as copying this many values.
  std::int64_t copy_overhead = 2048;
  /// The same for each row of a plane.
  std::int64_t row_overhead = 8;
  /// The fewest rows to copy at a time, since neighbouring bands share some.
  std::int64_t band_rows = 64;
  /// The channels for each task that bands need: one thread finds them, which takes as long as
  /// sampling a channel or two.
  std::int64_t band_channels = 8;
  /// From this many outputs in a group, a product takes several images of a few pixels together.
  std::int64_t joined_outputs = 128;
  /// Up to this many planes are sampled where they lie, however dense the grid.
  std::int64_t few_planes = 4;
  /// The most of a module's offsets that are held at a time, for each task.
  std::int64_t offset_bytes = 512 << 10;
  /// The most columns that the float product takes at a time.
  int chunk_depth = 576;
};

template <class Kernels, class Params>
struct Spec {
  const Kernels* kernels = nullptr;
  Options options{};
  Params params{};
  ActivationSpec activation{};
  Tuning tuning{};
};

struct ConvSpec;

/// The way to the narrow products. A program whose precision is always full never refers to it, and
/// so holds none of their code.
struct Narrowing {
  const Product* (*choose)(const ConvSpec& spec, Precision allowed) noexcept;
  /// Whether the product keeps the precision's bound with these weights.
  bool (*pack)(const ConvSpec& spec, const AnyWeights& from, std::byte* body) noexcept;
};

struct ConvSpec : Spec<ConvKernels, DeformConvParams> {
  Shape filter{};
  const Narrowing* narrowing = nullptr;
  /// The fastest first, and then wider ones for weights that it does not suit. The rest are null.
  const Product* products[3] = {};
  const Product* product = nullptr;  // the first of them, until packed weights name another
};

struct ModuleSpec : ConvSpec {
  const OffsetKernels* offset_kernels = nullptr;
};

using V3Spec = Spec<SumKernels, DcnV3Params>;
using AttentionSpec = Spec<SumKernels, DeformAttentionParams>;
using SampleSpec = Spec<SumKernels, SampleParams>;

}  // namespace dcnops::detail
