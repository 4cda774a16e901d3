// The packed weights of v1 and v2: a header, padding up to a cache line, and a body.
//
// Dense layers have, for each weight group, panels of outputs, padded with zeros to whole vectors.
// A panel is [1 + depth][outputs]: the bias, then the weights in the order in which the kernel
// gathers its columns: by slice, then point, then channel.
// For a narrow product, a group starts with each column's factor, and a panel has one encoded block
// for each chunk after its bias. The last group is followed by notes that only packing uses.
// Depthwise and clustered layers have one panel of all their outputs, and a vector of slack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dcnops/detail/driver/filter.hpp"
#include "dcnops/detail/driver/operand.hpp"
#include "dcnops/detail/driver/workspace.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Everything that the order of the body depends on, and where it starts.
struct PackedHeader {
  static constexpr std::uint32_t expected_magic = 0x706e6364;  // "dcnp"

  std::uint32_t magic;
  Isa isa;
  ProductId product;
  Shape weights;
  std::int64_t groups, offset_groups;
  std::uint64_t padding;
};

inline std::size_t with_header(std::int64_t words) noexcept {
  return sizeof(PackedHeader) + cache_line + to_size(words) * 4;
}

inline std::size_t packed_bytes(const ConvSpec& spec) noexcept {
  return spec.kernels != nullptr ? with_header(most_packed_words(spec)) : 0;
}

inline Status check_unpacked(const Shape& shape, const AnyWeights& from,
                             const char* weights = "weights", const char* bias = "bias") noexcept {
  const auto check = [&](const Buffer& given, std::size_t count) -> Status {
    const std::size_t element = to_size(element_bytes(from.type));
    DCNOPS_TRY(check_aligned(given, from.type));
    if (given.bytes <= count * element) return check_size(given, count * element, element);
    return error(StatusCode::shape_mismatch, given.name, ": must have ", count,
                 " elements, but has ", given.bytes / element);
  };
  DCNOPS_TRY(check_format(weights, {from.type}));
  DCNOPS_TRY(check(buffer(weights, from.weights), shape.size()));
  return from.bias.empty() ? Status{} : check(buffer(bias, from.bias), to_size(shape.n));
}

/// Packs `outputs` outputs of one weight group, from `first_output` on, into rows of `width`.
DCNOPS_NOINLINE inline void pack_panel(const ConvSpec& spec, const AnyWeights& from,
                                       std::int64_t group, std::int64_t first_output,
                                       std::int64_t outputs, float* to,
                                       std::int64_t width) noexcept {
  const std::int64_t points = spec.filter.h * spec.filter.w;
  const std::int64_t channels = spec.filter.c;
  const auto transpose = [&](std::span<const std::byte> source, std::int64_t index,
                             std::int64_t stride, std::int64_t columns, float* rows,
                             std::int64_t row_stride) {
    const auto* const first = source.data() + index * element_bytes(from.type);
    spec.kernels->transpose(first, from.type, stride, outputs, columns, rows, row_stride);
  };
  if (!from.bias.empty()) transpose(from.bias, first_output, 1, 1, to, width);
  const Source source = dense_source(spec);
  for (std::int64_t first = 0; first < channels;) {
    const std::int64_t slice = slice_width(source, group * channels + first);
    for (std::int64_t c = 0; c < slice; ++c) {
      transpose(from.weights, (first_output * channels + first + c) * points, channels * points,
                points, to + (1 + first * points + c) * width, slice * width);
    }
    first += slice;
  }
}

inline void pack_floats(const ConvSpec& spec, const AnyWeights& from, float* to) noexcept {
  const Shape& w = spec.filter;
  if (has_one_panel(spec)) return pack_panel(spec, from, 0, 0, w.n, to, w.n);
  const std::int64_t outputs = w.n / spec.params.groups;
  for (std::int64_t group = 0; group < spec.params.groups; ++group) {
    for (std::int64_t first = 0; first < outputs; first += spec.product->panel_outputs) {
      const auto used_outputs = smaller<std::int64_t>(spec.product->panel_outputs, outputs - first);
      const std::int64_t width = round_up(used_outputs, spec.product->lanes);
      pack_panel(spec, from, group, group * outputs + first, used_outputs, to, width);
      to += width * (1 + w.c * w.h * w.w);
    }
  }
}

/// Returns whether the product suits the weights. The room for wider ones stays untouched, and so
/// need not take memory.
inline bool pack_for_product(const ConvSpec& spec, const AnyWeights& from,
                             std::byte* packed) noexcept {
  std::memset(packed, 0, with_header(packed_words(spec)));
  const PackedHeader header{PackedHeader::expected_magic,
                            spec.kernels->isa,
                            spec.product->id,
                            spec.filter,
                            spec.params.groups,
                            spec.params.offset_groups,
                            to_alignment(packed + sizeof(PackedHeader))};
  std::memcpy(packed, &header, sizeof header);
  std::byte* const body = packed + sizeof header + header.padding;
  if (spec.product->encode != nullptr) return spec.narrowing->pack(spec, from, body);
  pack_floats(spec, from, reinterpret_cast<float*>(body));
  return true;
}

inline Status pack(const ConvSpec& spec, const AnyWeights& from,
                   std::span<std::byte> packed) noexcept {
  DCNOPS_TRY(check_unpacked(spec.filter, from));
  DCNOPS_TRY(check_size(buffer("packed", packed), packed_bytes(spec)));
  const Buffer used{"packed", packed.data(), packed_bytes(spec)};
  DCNOPS_TRY(check_apart(used, buffer("weights", from.weights)));
  DCNOPS_TRY(check_apart(used, buffer("bias", from.bias)));
  for (const Product* product : spec.products) {
    if (product == nullptr || pack_for_product(with_product(spec, product), from, packed.data()))
      break;
  }
  return {};
}

/// The one of the operator's products that `packed` is for. Its first, if there is none.
inline const Product* packed_product(const ConvSpec& spec,
                                     std::span<const std::byte> packed) noexcept {
  PackedHeader header{};
  if (packed.size() < sizeof header || packed.data() == nullptr) return spec.product;
  std::memcpy(&header, packed.data(), sizeof header);
  if (header.magic != PackedHeader::expected_magic) return spec.product;
  for (const Product* product : spec.products) {
    if (product != nullptr && product->id == header.product) return product;
  }
  return spec.product;
}

/// Checks that `packed` was packed by an operator like this one, and finds its body.
inline Result<const std::byte*> open_packed(const ConvSpec& spec, const Buffer& packed) noexcept {
  PackedHeader header{};
  if (packed.bytes < sizeof header || packed.data == nullptr) {
    return check_size(packed, packed_bytes(spec));
  }
  std::memcpy(&header, packed.data, sizeof header);
  if (header.magic != PackedHeader::expected_magic || header.padding >= cache_line) {
    return error(StatusCode::wrong_packing, "packed: holds no packed weights; call pack first");
  }
  if (header.isa != spec.kernels->isa) {
    return error(StatusCode::wrong_packing, "packed: was packed for ", isa_name(header.isa),
                 ", but this operator runs on ", isa_name(spec.kernels->isa), "; pack it again");
  }
  const DeformConvParams& params = spec.params;
  if (!(header.weights == spec.filter) || header.groups != params.groups ||
      header.offset_groups != params.offset_groups) {
    return error(StatusCode::wrong_packing, "packed: holds weights ", header.weights, " in ",
                 header.groups, " groups and ", header.offset_groups,
                 " offset groups, but this operator has ", spec.filter, " in ", params.groups,
                 " and ", params.offset_groups);
  }
  if (header.product != spec.product->id) {
    return error(StatusCode::wrong_packing, "packed: was packed for the product ",
                 product_name(header.product), ", but this operator has ",
                 product_name(spec.product->id), "; pack it again");
  }
  DCNOPS_TRY(check_size(packed, packed_bytes(spec)));
  const auto* const body = static_cast<const std::byte*>(packed.data) + sizeof header;
  return body + header.padding;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
