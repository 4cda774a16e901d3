// Checks the caller's views and buffers, and turns views into the kernels' fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "dcnops/detail/driver/limits.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// A named range of the caller's memory.
struct Buffer {
  const char* name;
  const void* data;
  std::size_t bytes;
};

template <class T>
DCNOPS_INLINE Buffer buffer(const char* name, std::span<T> span) noexcept {
  return {name, span.data(), span.size() * sizeof(T)};
}

DCNOPS_NOINLINE inline Status check_size(const Buffer& buffer, std::size_t bytes,
                                         std::size_t unit = 1) noexcept {
  if (buffer.bytes < bytes) {
    return error(StatusCode::buffer_too_small, buffer.name, ": needs ", bytes / unit,
                 unit == 1 ? " bytes" : " elements", ", but the span has ", buffer.bytes / unit);
  }
  if (buffer.data != nullptr || bytes == 0) return {};
  return error(StatusCode::invalid_argument, buffer.name, ": the span's pointer is null");
}

inline Status check_aligned(const Buffer& buffer, Type type) noexcept {
  if (reinterpret_cast<std::uintptr_t>(buffer.data) % to_size(element_bytes(type)) == 0) return {};
  return error(StatusCode::invalid_argument, buffer.name, ": its address must be a multiple of ",
               element_bytes(type), " for ", type);
}

DCNOPS_NOINLINE inline Status check_apart(const Buffer& written, const Buffer& other) noexcept {
  const auto a = reinterpret_cast<std::uintptr_t>(written.data);
  const auto b = reinterpret_cast<std::uintptr_t>(other.data);
  const std::uintptr_t begin = larger(a, b);
  const std::uintptr_t end = smaller(a + written.bytes, b + other.bytes);
  if (begin >= end) return {};
  return error(StatusCode::overlap, written.name, ": must not overlap ", other.name, ", but ",
               end - begin, " of its ", written.bytes, " bytes do");
}

/// A named view. `resolve` fills in the strides and cuts the buffer to what they
/// reach.
struct Operand {
  Buffer buffer;
  Field field;
  bool is_output, is_sequence;

  /// Whether an optional view was left at its default.
  [[nodiscard]] bool absent() const noexcept {
    return buffer.bytes == 0 && field.shape == Shape{0, 0, is_sequence ? field.shape.h : 0, 0};
  }
};

template <class Byte>
DCNOPS_INLINE Operand operand(const char* name, const AnyView<Byte>& view,
                              bool is_sequence = false) noexcept {
  const Field field{const_cast<std::byte*>(view.data.data()), view.shape, view.strides,
                    view.format};
  return {buffer(name, view.data), field, !std::is_const_v<Byte>, is_sequence};
}

constexpr SequenceShape as_sequence(const Shape& s) noexcept { return {s.n, s.w, s.c}; }

DCNOPS_COLD inline Status shape_error(const Operand& operand, const Shape& expected) noexcept {
  const auto describe = [&](const char* order, auto wanted, auto actual) {
    return error(StatusCode::shape_mismatch, operand.buffer.name, ": the shape ", order,
                 " must be ", wanted, ", but is ", actual);
  };
  const Shape& actual = operand.field.shape;
  if (!operand.is_sequence || actual.h != 1) return describe("(n, c, h, w)", expected, actual);
  return describe("(n, length, c)", as_sequence(expected), as_sequence(actual));
}

/// One dimension of a view.
struct Axis {
  const char* name;
  std::int64_t extent;
  std::int64_t* stride;
};

/// Checks that no two elements of an output share an address.
inline Status check_distinct(const Operand& output, const Axis (&axes)[4]) noexcept {
  for (const Axis& axis : axes) {
    std::int64_t inner = 1;
    for (const Axis& other : axes) {
      if (&other != &axis && *other.stride <= *axis.stride) {
        inner += (other.extent - 1) * *other.stride;
      }
    }
    if (axis.extent > 1 && *axis.stride < inner) {
      return error(StatusCode::overlap, output.buffer.name, ": stride ", axis.name,
                   " must be at least ", inner, " to keep the elements apart, but is ",
                   *axis.stride);
    }
  }
  return {};
}

inline Status check_block(const Operand& operand) noexcept {
  const int block = operand.field.format.channel_block;
  if (block == 1 || (operand.field.planar() && block > 1 && block < extent_limit)) return {};
  return error(StatusCode::invalid_argument, operand.buffer.name,
               ": channel_block must be 1, or in NCHW from 1 to ", extent_limit - 1, ", but is ",
               block);
}

/// Checks a view against its expected shape, whose extents are within the limit.
inline Status resolve(Operand& operand, const Shape& expected) noexcept {
  Field& field = operand.field;
  const char* const name = operand.buffer.name;
  if (!(field.shape == expected)) return shape_error(operand, expected);
  DCNOPS_TRY(check_format(name, field.format));
  DCNOPS_TRY(check_block(operand));
  if (expected.n == 0 || expected.c == 0 || expected.h == 0 || expected.w == 0) {
    operand.buffer.bytes = 0;
    return {};
  }

  const bool dense = field.strides == Strides{};
  const Axis n{"n", expected.n, &field.strides.n};
  const Axis c{"c", divide_up<std::int64_t>(expected.c, field.format.channel_block),
               &field.strides.c};
  const Axis h{"h", expected.h, &field.strides.h};
  const Axis w{operand.is_sequence ? "length" : "w", expected.w * field.format.channel_block,
               &field.strides.w};
  const Axis axes[4] = {field.planar() ? w : c, field.planar() ? h : w, field.planar() ? c : h, n};
  std::int64_t dense_stride = 1;
  std::int64_t elements = 1;
  for (const Axis& axis : axes) {
    std::int64_t& stride = *axis.stride;
    if (dense || axis.extent == 1) stride = dense_stride;
    const bool innermost = &axis == &axes[0];
    const int least = &axis == &axes[3] && !operand.is_output ? 0 : 1;
    if (stride < least || (innermost && stride != 1)) {
      return error(StatusCode::invalid_argument, name, ": stride ", axis.name, " must be ",
                   innermost ? "" : "at least ", least, ", but is ", stride);
    }
    elements += capped_product(stride, axis.extent - 1);
    dense_stride = capped_product(stride, axis.extent);
  }
  if (elements >= element_limit) {
    return error(StatusCode::too_large, name, ": must reach fewer than ", element_limit,
                 " elements, but has shape ", expected, " and strides ", field.strides);
  }
  if (operand.is_output) DCNOPS_TRY(check_distinct(operand, axes));
  DCNOPS_TRY(check_size(operand.buffer, bytes(field, elements), bytes(field, 1)));
  DCNOPS_TRY(check_aligned(operand.buffer, field.format.type));
  operand.buffer.bytes = bytes(field, elements);
  field.strides.w *= field.format.channel_block;
  return {};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
