// What a convolution's weights decide: its reduction, and the size of its packed form.
#pragma once

#include <cstdint>

#include "dcnops/detail/contract/slices.hpp"
#include "dcnops/detail/driver/equalise.hpp"
#include "dcnops/detail/driver/forecast.hpp"
#include "dcnops/detail/driver/limits.hpp"
#include "dcnops/detail/driver/specs.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline bool is_depthwise(const ConvSpec& spec) noexcept {
  return spec.filter.c == 1 && spec.filter.n == spec.params.groups;
}

/// Whether groups are better off side by side in vectors than in products of their own. None may
/// have more than one set of offsets.
inline bool is_clustered(const ConvSpec& spec) noexcept {
  const DeformConvParams& p = spec.params;
  const int width = spec.kernels->lanes;
  const std::int64_t inputs = spec.filter.c, outputs = spec.filter.n / p.groups;
  // Each multiply-add takes a permute, and four for each group cost what its own gather would.
  return clustered_groups(width, inputs, outputs) >= 2 && inputs * outputs <= 4 * width &&
         p.groups > p.offset_groups && p.groups % p.offset_groups == 0;
}

inline bool has_one_panel(const ConvSpec& spec) noexcept {
  return is_depthwise(spec) || is_clustered(spec);
}

/// How a dense layer's channels are sliced.
inline Source dense_source(const ConvSpec& spec) noexcept {
  const std::int64_t channels = spec.filter.c * spec.params.groups;
  return {
      {}, Storage::in_place, slice_channels, channels / spec.params.offset_groups, spec.filter.c};
}

/// At most, since a chunk ends early where the next slice does not fit.
inline std::int64_t chunk_count(std::int64_t depth) noexcept {
  return depth <= encoded_depth
             ? 1
             : divide_up<std::int64_t>(depth, encoded_depth - slice_channels + 1);
}

/// The filter of a job, without its weights. Its sizes are capped near `element_limit`.
inline Filter filter_of(const ConvSpec& spec) noexcept {
  const Shape& w = spec.filter;
  const Product& product = *spec.product;
  const std::int64_t outputs = w.n / spec.params.groups;
  const std::int64_t depth = w.c * w.h * w.w;
  Filter filter{.inputs = static_cast<int>(w.c),
                .outputs = static_cast<int>(outputs),
                .product = &product,
                .chunk_depth = smaller(product.max_depth, spec.tuning.chunk_depth),
                .panel_rows = 1 + depth};
  if (product.encode != nullptr) {
    filter.chunk_depth = encoded_depth;  // the scales, and so the bits, depend on it
    filter.panel_rows =
        1 + depth * value_bytes(product.encoding) / 4 + chunk_count(depth) * product.block_rows(1);
    filter.factor_bytes =
        round_up(depth + 4 * max_lanes, max_lanes) * 4;  // `encode` reads fours of vectors
  }
  filter.group_bytes =
      filter.factor_bytes + capped_product(round_up(outputs, product.lanes), filter.panel_rows) * 4;
  return filter;
}

/// Of four bytes each. Capped near `element_limit`.
inline std::int64_t packed_words(const ConvSpec& spec) noexcept {
  const Filter filter = filter_of(spec);
  if (has_one_panel(spec)) return filter.panel_rows * spec.filter.n + max_lanes;
  const std::int64_t groups = capped_product(spec.params.groups, filter.group_bytes / 4);
  if (spec.product->encode == nullptr) return groups;
  const Shape& w = spec.filter;  // the notes that packing a group takes
  return groups + w.c * w.h * w.w * std::int64_t{sizeof(Column) / 4} +
         2 * filter.outputs * std::int64_t{sizeof(LevelResponse) / 4};
}

template <class Spec>
Spec with_product(Spec spec, const Product* product) noexcept {
  spec.product = product;
  return spec;
}

/// Enough for whichever product the weights turn out to need.
inline std::int64_t most_packed_words(const ConvSpec& spec) noexcept {
  std::int64_t most = 0;
  for (const Product* product : spec.products) {
    if (product != nullptr) most = larger(most, packed_words(with_product(spec, product)));
  }
  return most;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
