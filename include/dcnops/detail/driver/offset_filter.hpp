// The packed weights of a module's offset convolution: a header, padding up to a cache line, and
// the arrays of an OffsetFilter. Those of the deformable convolution follow them.
//
// The outputs change order, to that of DCNv4: each group's offsets, and then its mask. One read of
// the band then serves both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dcnops/detail/driver/pack.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline std::int64_t channels_per_group(const ConvSpec& spec) noexcept {
  return (spec.params.mask_is_logits ? 3 : 2) * spec.filter.h * spec.filter.w;
}

inline Shape offset_weights_shape(const ConvSpec& spec) noexcept {
  const Shape& w = spec.filter;
  return {channels_per_group(spec) * spec.params.offset_groups, w.c * spec.params.groups, w.h, w.w};
}

inline std::int64_t padded_offset_channels(const ConvSpec& spec) noexcept {
  return round_up(offset_weights_shape(spec).n, spec.kernels->lanes);
}

inline bool allows_winograd(const ConvSpec& spec) noexcept {
  const DeformConvParams& p = spec.params;
  return spec.filter.h == 3 && spec.filter.w == 3 && p.stride.h == 1 && p.stride.w == 1 &&
         p.dilation.h == 1 && p.dilation.w == 1;
}

struct OffsetHeader {
  static constexpr std::uint64_t expected_magic = 0x6f6e6364;  // "dcno"

  std::uint64_t magic;
  Shape weights;
  std::int64_t words;  // of the arrays, which tells whether the transformed one is there
  std::uint64_t padding;
};

/// Capped near `element_limit`.
inline std::int64_t offset_words(const ConvSpec& spec) noexcept {
  const Shape w = offset_weights_shape(spec);
  const std::int64_t rows = w.h * w.w + (allows_winograd(spec) ? Winograd::cells : 0);
  return capped_product(padded_offset_channels(spec), 1 + capped_product(rows, w.c));
}

inline std::size_t offset_bytes(const ConvSpec& spec) noexcept {
  return round_up(sizeof(OffsetHeader) + cache_line + to_size(offset_words(spec)) * 4, cache_line);
}

inline OffsetFilter offset_filter(const ConvSpec& spec, const std::byte* body) noexcept {
  const Shape w = offset_weights_shape(spec);
  const std::int64_t outputs = padded_offset_channels(spec);
  const auto* const bias = reinterpret_cast<const float*>(body);
  return {bias, bias + outputs, bias + outputs * (1 + w.c * w.h * w.w)};
}

/// One axis of the weights' transform: their polynomial at each of the six places, over the factor
/// that the input's transform leaves there.
inline void transform_weights(const double* g, std::int64_t step, double* to) noexcept {
  constexpr double a = Winograd::a, b = Winograd::b;
  const auto at = [&](double x, double other) {
    return (g[0] + x * (g[step] + x * g[2 * step])) / (2 * x * x * (x * x - other * other));
  };
  const double values[] = {
      g[0] / (a * a * b * b), at(a, b), at(-a, b), at(b, a), at(-b, a), g[2 * step]};
  for (int i = 0; i < Winograd::patch; ++i) to[i * step] = values[i];
}

inline void pack_offsets(const ConvSpec& spec, const AnyWeights& from, std::byte* packed) noexcept {
  const Shape w = offset_weights_shape(spec);
  const OffsetHeader header{OffsetHeader::expected_magic, w, offset_words(spec),
                            to_alignment(packed + sizeof(OffsetHeader))};
  std::memset(packed, 0, offset_bytes(spec));
  std::memcpy(packed, &header, sizeof header);
  auto* const bias = reinterpret_cast<float*>(packed + sizeof header + header.padding);

  const auto read = [&](std::span<const std::byte> values, std::int64_t i) {
    return from.type == Type::float16
               ? static_cast<float>(reinterpret_cast<const half*>(values.data())[i])
               : reinterpret_cast<const float*>(values.data())[i];
  };
  const std::int64_t points = w.h * w.w, outputs = padded_offset_channels(spec);
  const std::int64_t panel = spec.kernels->float_product->panel_outputs;
  for (std::int64_t output = 0; output < w.n; ++output) {
    const std::int64_t group = output / channels_per_group(spec);
    const std::int64_t slot = output % channels_per_group(spec);
    const std::int64_t given = slot < 2 * points
                                   ? 2 * points * group + slot
                                   : points * (2 * spec.params.offset_groups + group - 2) + slot;
    if (!from.bias.empty()) bias[output] = read(from.bias, given);
    const std::int64_t first = output / panel * panel, width = smaller(panel, outputs - first);
    float* const direct = bias + outputs + first * points * w.c + output - first;
    for (std::int64_t c = 0; c < w.c; ++c) {
      for (std::int64_t p = 0; p < points; ++p)
        direct[(p * w.c + c) * width] = read(from.weights, (given * w.c + c) * points + p);
      if (!allows_winograd(spec)) continue;
      constexpr int patch = Winograd::patch;
      double cells[Winograd::cells];
      for (int p = 0; p < 9; ++p) cells[p / 3 * patch + p % 3] = direct[(p * w.c + c) * width];
      for (int x = 0; x < 3; ++x) transform_weights(cells + x, patch, cells + x);
      for (int y = 0; y < patch; ++y) transform_weights(cells + y * patch, 1, cells + y * patch);
      float* const transformed =
          bias + outputs * (1 + points * w.c) + first * Winograd::cells * w.c + output - first;
      for (int cell = 0; cell < Winograd::cells; ++cell)
        transformed[(cell * w.c + c) * width] = static_cast<float>(cells[cell]);
    }
  }
}

/// Checks that `packed` was packed by a module like this one, and finds its arrays. The header of
/// the deformable convolution's weights names the instruction set.
inline Result<OffsetFilter> open_offsets(const ConvSpec& spec, const std::byte* packed) noexcept {
  OffsetHeader header{};
  std::memcpy(&header, packed, sizeof header);
  if (header.magic != OffsetHeader::expected_magic || header.padding >= cache_line) {
    return error(StatusCode::wrong_packing,
                 "packed: holds no packed weights of a module; call pack first");
  }
  if (!(header.weights == offset_weights_shape(spec))) {
    return error(StatusCode::wrong_packing, "packed: holds offset weights ", header.weights,
                 ", but this operator has ", offset_weights_shape(spec));
  }
  if (header.words != offset_words(spec)) {
    return error(StatusCode::wrong_packing,
                 "packed: was packed for another window or instruction set; pack it again");
  }
  return offset_filter(spec, packed + sizeof header + header.padding);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
