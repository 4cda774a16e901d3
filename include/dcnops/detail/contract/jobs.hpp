// What the drivers hand to the kernels: plain data, the same for every instruction set. Layout,
// border and offset type are values here, so a kernel is compiled once per scalar type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/core/format.hpp"

namespace dcnops::detail {

inline constexpr int max_lanes = 16;
inline constexpr int tile_pixels = 96;     // output pixels that are computed together
inline constexpr int slice_channels = 64;  // input channels that are gathered together

/// Consecutive images, channels, rows or units of work.
struct Range {
  std::int64_t first, count;
};

/// Rows of adjacent elements.
template <class T>
struct Rows {
  T* data;
  std::int64_t stride;

  DCNOPS_INLINE T* at(std::int64_t row, std::int64_t column) const noexcept {
    return data + row * stride + column;
  }
};

/// A validated tensor with explicit strides.
struct Field {
  void* data;
  Shape shape;
  Strides strides;
  Format format;

  /// Whether it is NCHW. Pixels are then adjacent, unless it is `blocked`.
  [[nodiscard]] DCNOPS_INLINE bool planar() const noexcept { return format.layout == Layout::nchw; }
  /// Whether each plane is a block of channels. `strides.c` then leads to the next block.
  [[nodiscard]] DCNOPS_INLINE bool blocked() const noexcept { return format.channel_block > 1; }

  [[nodiscard]] DCNOPS_INLINE std::int64_t channel_index(std::int64_t channel) const noexcept {
    return channel / format.channel_block * strides.c + channel % format.channel_block;
  }
};

/// Where samples are read. A slab is a dense, channels-last copy of one slice of an image's
/// channels. A frame of zeros around its map makes every sample a 2 x 2 block.
enum class Storage { in_place, slabs, framed_slabs };

/// The sampled input.
struct Source {
  Field field;
  Storage storage;
  // A slice has at most `max_width` channels and crosses no multiple of either group size.
  std::int64_t max_width, offset_group_channels, group_channels;
  // What the slabs hold of the image:
  std::int64_t first_channel = 0;
  Range rows{};
  std::int64_t first_image = 0;  // where they hold several, the field's stride apart
};

/// One axis of a sampling point:
/// coordinate = output position * stride + shift + scale * offsets[channel].
struct PointAxis {
  std::int64_t channel;
  float scale, shift;
  std::int64_t size;  // of the map
};

/// One of the points that each output pixel samples. Channels count from the group's first.
struct Point {
  PointAxis y, x;
  std::int64_t mask_channel;
  std::int64_t first_pixel;            // of the map, within the source
  std::int64_t reference_channel = 0;  // of its x, which y, and a box's width and height follow
};

enum class MaskMode { none, plain, sigmoid, softmax };

/// What a point's offsets count from. Beside the window, a reference adds its value times the map's
/// size, and a box also multiplies the offsets.
enum class Origin { window, point, box };

struct Job;
struct Product;

/// Where an operator samples, and with what weight.
struct Pattern {
  Field offsets{}, mask{}, references{};
  std::int64_t offsets_per_group = 0, mask_per_group = 0;  // channels from a group to the next
  MaskMode mask_mode;
  Origin origin = Origin::window;
  float box_scale = 0;
  Border border;
  Size2 stride;
  std::int64_t points;
  // The operator's offset convention: writes points [first, first + count).
  void (*describe)(const Job& job, std::int64_t first, int count, Point* points) noexcept;
  const void* context;
  Size2 first_pixel{0, 0};  // of the output, where the offsets and the mask hold only a band
};

struct ActivationSpec {
  Activation kind;
  float alpha, beta;
};

/// A convolution's packed weights. detail/driver/pack.hpp describes them.
struct Filter {
  const std::byte* packed = nullptr;
  int inputs = 1, outputs = 1;  // of one weight group
  const Product* product = nullptr;
  int chunk_depth = 0;          // columns that the product takes at a time
  std::int64_t panel_rows = 0;  // of four bytes for each output
  std::int64_t group_bytes = 0;
  std::int64_t factor_bytes = 0;  // that start a group, if it is encoded
};

/// One call of a sampling operator.
struct Job {
  Source source{};
  Pattern pattern{};
  Filter filter{};
  Field output{};
  ActivationSpec activation{};
  bool streams = false;  // the offsets and the output outgrow the caches
};

/// Consecutive pixels, in row order, of the strip of columns [left, left + width).
struct Tile {
  std::int64_t image, left, width;
  std::int64_t y, x;  // of the first pixel; x counts from `left`
  int pixels;
};

/// What one task takes at a time: a range of a tile's units, which its Reducer defines.
struct WorkItem {
  Tile tile;
  Tile next;  // the tile that is likely to follow, for prefetching
  std::int64_t first, last;
  int images = 1;  // that a product takes together, from the tile's on
};

/// One way to reduce the samples of a tile. `scratch` is aligned to a cache line.
struct Reducer {
  void (*run)(const Job& job, const WorkItem& work, std::byte* scratch) noexcept;
  std::size_t scratch_bytes;
  std::size_t unit_bytes;  // further scratch for each unit in a WorkItem's range
};

/// Copies some channels of a tile that spans the image's width into the slabs of `to`.
using CopyToSlabs = void(const Field& from, const Tile& tile, std::int64_t channels,
                         const Source& to) noexcept;

/// Adjacent pixels of a grid, a vector of them or more, that sample every plane of one image. The
/// planes are 2 x 2 pixels or more, and each reaches fewer than 2^31 elements.
struct PlaneRun {
  const void *input, *grid;
  void* output;
  Type grid_type;  // the input's, or float
  std::int64_t planes, pixels;
  std::int64_t input_plane, input_row, output_plane;  // strides
  Point point;
  Border border;
};

/// The kernels of v3, v4, attention and sampling, for one scalar type.
struct SumKernels {
  Isa isa;
  CopyToSlabs* copy_to_slabs;
  Reducer sum, planar;  // their units are slices
  void (*few_planes)(const PlaneRun& run) noexcept;
};

/// The kernels of v1 and v2, for one scalar type.
struct ConvKernels {
  Isa isa;
  CopyToSlabs* copy_to_slabs;
  Reducer dense;                         // its units are panels, and the product adds to its sizes
  Reducer depthwise, clustered, planar;  // theirs are slices
  int lanes;
  const Product* float_product;
  // to[c * to_stride + r] = from[r * from_stride + c], for packing.
  void (*transpose)(const void* from, Type type, std::int64_t from_stride, std::int64_t rows,
                    std::int64_t columns, float* to, std::int64_t to_stride) noexcept;
};

struct ActivationKernels {
  Isa isa;
  void (*activate)(const void* from, void* to, std::int64_t count,
                   const ActivationSpec& job) noexcept;
};

}  // namespace dcnops::detail
