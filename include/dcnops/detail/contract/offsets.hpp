// What the kernels of a module's offset convolution take. It is a plain convolution, in float.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/contract/jobs.hpp"

namespace dcnops::detail {

/// Winograd's F(4x4, 3x3) makes a block of 4 x 4 outputs from a patch of 6 x 6 inputs, with one
/// product for each of the patch's cells (Lavin and Gray, 2016).
struct Winograd {
  static constexpr int block = 4, patch = 6, cells = patch * patch;
  /// The blocks that are multiplied together, and those of them in a register tile.
  static constexpr int batch = 12, height = 6;
  /// It evaluates at 0, +-a, +-b and infinity. These have half the error of the usual 1 and 2.
  static constexpr float a = 0.625F, b = 1.5F;
};

/// The pixels that the direct form takes at a time, at most.
inline constexpr int direct_pixels = 48;

/// The packed weights. Their outputs are padded to whole vectors, and cut into the float product's
/// panels.
struct OffsetFilter {
  const float* bias;
  const float* direct;       // [panel][point][channel][output]
  const float* transformed;  // [panel][cell][channel][output], if the window allows it
};

/// The offset convolution on one band of one image.
struct OffsetJob {
  Source source;  // slabs of the whole image
  Size2 kernel, stride, dilation;
  Size2 corner;  // where on the input the band's first window starts
  OffsetFilter filter;
  Field band;  // channels-last floats. Its strides leave room for whole blocks
};

/// Makes some panels of `outputs` for consecutive `places` of the band, in row order.
using MakeOffsets = void(const OffsetJob& job, Range places, Range outputs,
                         std::byte* scratch) noexcept;

struct OffsetKernels {
  Isa isa;
  MakeOffsets* direct;    // its places are up to `direct_pixels` pixels
  MakeOffsets* winograd;  // its places are up to `Winograd::batch` blocks
  std::size_t scratch_bytes;
  std::size_t output_bytes;  // further scratch for each output
};

}  // namespace dcnops::detail
