// A product multiplies gathered columns by packed weights. It is one instruction's way to do so,
// and the rest of a dense convolution is the same for all of them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/base/numbers.hpp"
#include "dcnops/detail/contract/jobs.hpp"

namespace dcnops::detail {

class LineQueue;

enum class ProductId : std::uint32_t { float32 };

DCNOPS_INLINE constexpr const char* product_name(ProductId id) noexcept {
  return id == ProductId::float32 ? "float32" : "unknown";
}

/// The operands of sums = initial + columns * weights, for one panel and one chunk.
struct PanelOperands {
  const float* columns;       // [pixel][column_stride]
  const std::byte* weights;   // a block
  Rows<const float> initial;  // the bias, with stride 0, or the sums so far
  float* sums;                // [pixel][width]
  int pixels, depth, width;   // the width is the panel's outputs, padded to whole vectors
  const std::byte* upcoming;  // the next block, to fetch meanwhile
  LineQueue* queue;           // also to fetch meanwhile
};

struct Product {
  ProductId id;
  Precision precision;
  int lanes;          // outputs in a vector
  int panel_outputs;  // a panel of packed weights serves this many outputs, or fewer
  int max_depth;      // of a chunk
  void (*multiply)(const PanelOperands& operands) noexcept;
};

/// The floats from one pixel's columns to the next's. A gather may write a vector past them.
DCNOPS_INLINE constexpr int column_stride(int max_depth) noexcept { return max_depth + max_lanes; }

}  // namespace dcnops::detail
