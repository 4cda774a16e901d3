// A product multiplies gathered columns by packed weights. It is one instruction's way to do so,
// and the rest of a dense convolution is the same for all of them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/base/features.hpp"
#include "dcnops/detail/contract/jobs.hpp"

namespace dcnops::detail {

class LineQueue;

enum class ProductId : std::uint32_t {
  float32,
  vpdpbusd,
  vpdpwssd,
  pmaddubsw,
  pmaddwd,
  sdot,
  usmmla,
  fmla16
};

DCNOPS_INLINE constexpr const char* product_name(ProductId id) noexcept {
  switch (id) {
    case ProductId::float32: return "float32";
    case ProductId::vpdpbusd: return "vpdpbusd";
    case ProductId::vpdpwssd: return "vpdpwssd";
    case ProductId::pmaddubsw: return "pmaddubsw";
    case ProductId::pmaddwd: return "pmaddwd";
    case ProductId::sdot: return "sdot";
    case ProductId::usmmla: return "usmmla";
    case ProductId::fmla16: return "fmla16";
  }
  return "unknown";
}

/// How a chunk's columns and weights are stored. Each pixel's row, and each output's weights, have
/// a scale of their own, chosen so that no sum can overflow or saturate.
enum class Encoding {
  floats,
  bytes,         // a row's range fills 0 to 255, and the weights fill +-127
  signed_bytes,  // the same, with the row moved to -128 to 127
  byte_pairs,    // as bytes, and two neighbouring weights of one sign add up to 128 at most
  shorts,        // int16, scaled by the norms, whose product bounds the sum (Cauchy-Schwarz)
  halves,        // likewise
};

DCNOPS_INLINE constexpr int value_bytes(Encoding encoding) noexcept {
  return encoding == Encoding::floats ? 4 : encoding >= Encoding::shorts ? 2 : 1;
}

// The norms leave room for rounding: 1/2 in each of a chunk's integers, or 1 part in 2048 in each
// step of a run of halves.
DCNOPS_INLINE constexpr float row_norm(Encoding encoding) noexcept {
  return encoding == Encoding::shorts ? 32700 : 128;
}
DCNOPS_INLINE constexpr float weight_norm(Encoding encoding) noexcept {
  return encoding == Encoding::shorts ? 65000 : 256;
}

/// The depth of an encoded chunk, at most.
inline constexpr int encoded_depth = 576;

/// It follows an encoded row's columns, each of which stands for `zero + step * code`.
struct RowScale {
  float step, zero;
};

inline constexpr int spare_bytes = 12 * 1024;

/// The operands of sums = initial + columns * weights, for one panel and one chunk.
struct PanelOperands {
  const float* columns;       // [pixel][column_stride]
  const std::byte* weights;   // a block
  Rows<const float> initial;  // the bias, with stride 0, or the sums so far
  float* sums;                // [pixel][width]
  int pixels, depth, width;   // the width is the panel's outputs, padded to whole vectors
  const std::byte* upcoming;  // the next block, to fetch meanwhile
  std::byte* spare;           // `spare_bytes` of aligned scratch
  LineQueue* queue;           // also to fetch meanwhile
};

struct Product {
  ProductId id;
  Encoding encoding = Encoding::floats;
  Features needs = 0;
  int speed = 100;    // of its multiply-adds, in percent of float's
  int lanes;          // outputs in a vector
  int panel_outputs;  // a panel of packed weights serves this many outputs, or fewer
  int max_depth;      // of a chunk
  int group = 1;      // of one output's weights that lie together
  int step = 1;       // a chunk's depth is padded to a multiple of this
  /// Encodes a chunk's rows in place, having multiplied each column by its factor. Null for floats.
  void (*encode)(float* columns, int pixels, int depth, const float* factors) noexcept = nullptr;
  void (*multiply)(const PanelOperands& operands) noexcept;

  [[nodiscard]] DCNOPS_INLINE constexpr Precision precision() const noexcept {
    return encoding == Encoding::floats ? Precision::full
           : value_bytes(encoding) == 2 ? Precision::bits16
                                        : Precision::bits8;
  }

  /// The size of a chunk's block of weights, in rows of four bytes for each output. An encoded one
  /// starts with two rows of floats: each output's step, and the sum of its weights.
  [[nodiscard]] DCNOPS_INLINE constexpr int block_rows(int depth) const noexcept {
    return encoding == Encoding::floats
               ? depth
               : 2 + (depth + step - 1) / step * step * value_bytes(encoding) / 4;
  }
};

/// It ends with a null.
using ProductList = const Product* const*;

/// The floats from one pixel's columns to the next's. A gather may write a vector past them.
DCNOPS_INLINE constexpr int column_stride(int max_depth) noexcept { return max_depth + max_lanes; }

}  // namespace dcnops::detail
