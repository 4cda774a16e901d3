// What an operator object holds: checked settings and its kernels. Like the kernels' jobs, these
// are the same for every instruction set, so objects can pass between translation units.
#pragma once

#include "dcnops/detail/contract/product.hpp"

namespace dcnops::detail {

/// The thresholds between routes, none of which changes a result. Tests lower them, so that small
/// tensors reach every route.
struct Tuning {
  /// What a core can count on finding in its caches again.
  std::int64_t cached_bytes = 1 << 20;
  /// How far the slabs may outgrow the image, as the manual states.
  std::int64_t slab_allowance = 1'000'000;
  /// With more pixels than this to each sample, most of a copy would never be read.
  std::int64_t sparse_pixels = 12;
  /// From this many samples of each pixel, a frame saves more than the copy of NHWC costs.
  std::int64_t dense_samples = 4;
  /// Starting on the copy of an image takes as long as copying this many values.
  std::int64_t copy_overhead = 2048;
  /// The fewest rows to copy at a time, since neighbouring bands share some.
  std::int64_t band_rows = 64;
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
  const Product* (*choose)(const ConvSpec& spec) noexcept;
  void (*pack)(const ConvSpec& spec, const AnyWeights& from, std::byte* body) noexcept;
};

struct ConvSpec : Spec<ConvKernels, DeformConvParams> {
  Shape filter{};
  const Narrowing* narrowing = nullptr;
  const Product* product = nullptr;
};

using V3Spec = Spec<SumKernels, DcnV3Params>;
using AttentionSpec = Spec<SumKernels, DeformAttentionParams>;
using SampleSpec = Spec<SumKernels, SampleParams>;

}  // namespace dcnops::detail
