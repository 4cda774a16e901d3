// The limits on sizes and settings, and arithmetic that cannot overflow.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/core/executor.hpp"
#include "dcnops/detail/base/error.hpp"
#include "dcnops/detail/contract/slices.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Each extent is below this, so that a float holds every index exactly.
inline constexpr std::int64_t extent_limit = std::int64_t{1} << 24;

/// The limit on what never becomes a coordinate: a grid's rows and columns, tokens and queries.
inline constexpr std::int64_t count_limit = std::int64_t{1} << 31;

/// Each tensor has fewer elements than this, so that sums of a few byte counts cannot overflow.
inline constexpr std::int64_t element_limit = (std::int64_t{PTRDIFF_MAX} >> 3) / 2 + 1;

/// The product of two non-negative numbers, or `element_limit` if that is less.
constexpr std::int64_t capped_product(std::int64_t a, std::int64_t b) noexcept {
  if (a < 1 << 13 && b < 1 << 13) return a * b;  // spares a division
  return b != 0 && a > element_limit / b ? element_limit : a * b;
}

constexpr std::size_t to_size(std::int64_t count) noexcept {
  return static_cast<std::size_t>(count);
}

/// Checks that `value` is in [least, limit).
DCNOPS_NOINLINE inline Status check_extent(const char* name, std::int64_t value, std::int64_t least,
                                           std::int64_t limit = extent_limit) noexcept {
  if (value < least) {
    return error(StatusCode::invalid_argument, name, ": must be at least ", least, ", but is ",
                 value);
  }
  if (value < limit) return {};
  return error(StatusCode::too_large, name, ": must be below ", limit, ", but is ", value);
}

/// Checks each extent of `shape` against those of `least`, and the number of elements. Errors print
/// `shown`, the shape as the caller knows it. `side_limit` is for the height and width.
template <class Shown>
Status check_shape(const char* name, const Shape& shape, const Shape& least, const Shown& shown,
                   const Shown& shown_least, std::int64_t side_limit) noexcept {
  if (shape.n < least.n || shape.c < least.c || shape.h < least.h || shape.w < least.w) {
    return error(StatusCode::invalid_argument, name, ": the shape must be at least ", shown_least,
                 ", but is ", shown);
  }
  const std::int64_t limit = larger(shape.n, shape.c) < extent_limit ? side_limit : extent_limit;
  if (larger(larger(shape.n, shape.c), larger(shape.h, shape.w)) >= limit) {
    return error(StatusCode::too_large, name, ": each extent must be below ", limit,
                 ", but the shape is ", shown);
  }
  const std::int64_t images = larger<std::int64_t>(shape.n, 1);
  if (capped_product(images * shape.c, shape.h * shape.w) < element_limit) return {};
  return error(StatusCode::too_large, name, ": must have fewer than ", element_limit,
               " elements, but the shape is ", shown);
}

inline Status check_shape(const char* name, const Shape& shape, const Shape& least = {0, 1, 1, 1},
                          std::int64_t side_limit = extent_limit) noexcept {
  return check_shape(name, shape, least, shape, least, side_limit);
}

/// A sequence is an image of one row.
constexpr Shape as_row(const SequenceShape& s) noexcept { return {s.n, s.c, 1, s.length}; }

inline Status check_shape(const char* name, const SequenceShape& shape,
                          const SequenceShape& least) noexcept {
  return check_shape(name, as_row(shape), as_row(least), shape, least, count_limit);
}

inline Status check_divides(const char* name, std::int64_t groups, const char* what,
                            std::int64_t count) noexcept {
  if (count % groups == 0) return {};
  return error(StatusCode::shape_mismatch, name, ": ", groups, " must divide the ", count, " ",
               what);
}

/// For an enumeration that counts from 0 to `last`.
template <class Enum>
Status check_enum(const char* name, Enum value, Enum last, const char* values) noexcept {
  if (value >= Enum{} && value <= last) return {};
  return error(StatusCode::invalid_argument, name, ": ", static_cast<int>(value), " is not one of ",
               values);
}

inline Status check_format(const char* name, const Format& format) noexcept {
  DCNOPS_TRY(check_enum(name, format.type, Type::float16, "Type's values"));
  return check_enum(name, format.layout, Layout::nhwc, "Layout's values");
}

inline Status check_tasks(int tasks) noexcept {
  if (tasks >= 1 && tasks <= Executor::max_tasks) return {};
  return error(StatusCode::invalid_argument, "tasks: must be from 1 to ", Executor::max_tasks,
               ", but is ", tasks);
}

// These test the bits, which -ffast-math leaves alone.

inline bool is_nan(float x) noexcept {
  return (__builtin_bit_cast(std::uint32_t, x) & 0x7fffffffU) > 0x7f800000U;
}

inline bool is_finite(float x) noexcept {
  return (__builtin_bit_cast(std::uint32_t, x) & 0x7f800000U) != 0x7f800000U;
}

inline Status check_finite(const char* name, float x) noexcept {
  if (is_finite(x)) return {};
  return error(StatusCode::invalid_argument, name, ": must be finite, but is ",
               is_nan(x) ? "NaN" : "infinite");
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
