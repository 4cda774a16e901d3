// Shapes as they are known while a model loads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "dcnops/detail/node/text.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

/// A size, a symbol or neither.
struct Dimension {
  std::int64_t size = -1;
  std::string symbol{};

  [[nodiscard]] bool is_static() const { return size >= 0; }

  /// Static, and small enough to compute with.
  [[nodiscard]] bool is_usable() const { return is_static() && size <= max_extent; }

  /// The more informative of two dimensions that must be equal.
  [[nodiscard]] Dimension or_else(const Dimension& other) const {
    return is_static() || (!symbol.empty() && !other.is_static()) ? *this : other;
  }
};

/// Empty when the rank is unknown.
using Dimensions = std::vector<Dimension>;

/// Gives the shape of an input.
using Shapes = std::function<Dimensions(std::size_t index)>;

/// Nothing is known of a shape of another rank, which fails the call.
inline Dimensions of_rank_4(const Dimensions& shape) {
  return shape.size() == 4 ? shape : Dimensions(4);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
