// Shapes as they are known while a model loads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "api.hpp"

namespace dcnops::ort {

/// A size, a symbol or neither.
struct Dimension {
  std::int64_t size = -1;
  std::string symbol{};

  [[nodiscard]] bool is_static() const { return size >= 0; }

  /// Static, and small enough to compute with. A larger size fails the call.
  [[nodiscard]] bool is_usable() const { return is_static() && size < extent_limit; }

  /// The more informative of two dimensions that must be equal.
  [[nodiscard]] Dimension or_else(const Dimension& other) const {
    return is_static() || (!symbol.empty() && !other.is_static()) ? *this : other;
  }
};

/// Empty when the rank is unknown, which ONNX Runtime does not tell from rank 0.
using Dimensions = std::vector<Dimension>;

/// The shapes of one node.
class Shapes {
 public:
  explicit Shapes(const OrtShapeInferContext* context) : context_(context) {}

  [[nodiscard]] Dimensions input(std::size_t index) const;

  /// Fails if the input is known to have another rank.
  [[nodiscard]] Dimensions input(std::size_t index, std::size_t rank) const;

  /// The output gets the first input's type.
  void set_output(const Dimensions& shape) const;

 private:
  [[nodiscard]] const OrtTensorTypeAndShapeInfo* info(std::size_t index) const;

  const OrtShapeInferContext* context_;
};

}  // namespace dcnops::ort
