// The three ways to address a sample's corners. In each, a Map writes what its Corners read.
#pragma once

#include <cstdint>

#include "dcnops/detail/contract/slices.hpp"
#include "dcnops/detail/simd/address.hpp"
#include "dcnops/detail/simd/pairs.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// For each pixel, a 2 x 2 block within the map, and which of its four are the sample's corners.
struct PlanarBlocks {
  std::uint32_t row[tile_pixels], column[tile_pixels], is_corner[4][tile_pixels];
};

/// One sampling point of each pixel of a tile.
struct alignas(64) Taps {
  float factor[4][tile_pixels];
  union {
    std::uint32_t top_left[tile_pixels];   // framed: the slab's bytes before the top left corner
    std::uint64_t corner[4][tile_pixels];  // open: each corner's address
    PlanarBlocks planar;
  };
};

/// A framed slab has every corner, so one offset finds all four.
class FramedMap {
 public:
  FramedMap(const Slice& slice, const Point& point) noexcept
      : row_bytes_(slice.row_bytes),
        pixel_bytes_(slice.pixel_bytes),
        origin_(SlabLayout::frame * (row_bytes_ + pixel_bytes_) -
                static_cast<std::uint32_t>(slice.rows.first) * row_bytes_),
        last_(origin_ +
              static_cast<std::uint32_t>(slice.rows.first + slice.rows.count) * row_bytes_ +
              static_cast<std::uint32_t>(point.x.size) * pixel_bytes_) {}

  /// The cap is a block of zeros. It takes what is outside the map and far from a band's rows, and
  /// any NaN that -ffast-math has let through the border.
  DCNOPS_INLINE void store(Floats<> top, Floats<> left, Taps& taps, int pixel) const noexcept {
    const auto row = as_unsigned(truncate(top));
    const auto column = as_unsigned(truncate(left));
    store_capped(taps.top_left + pixel, row * row_bytes_ + column * pixel_bytes_ + origin_, last_);
  }

 private:
  std::uint32_t row_bytes_, pixel_bytes_;
  std::uint32_t origin_,
      last_;  // the blocks at the map's (0, 0), and just past the slab's last pixel
};

template <class T>
class FramedCorners {
 public:
  FramedCorners(const Slice& slice, int channel) noexcept {
    const std::uintptr_t row = slice.row_bytes;
    const std::uintptr_t pixel = slice.pixel_bytes;
    first_[0] = static_cast<std::uintptr_t>(slice.address) - SlabLayout::frame * (row + pixel) +
                static_cast<std::uintptr_t>(channel) * sizeof(T);
    first_[1] = first_[0] + pixel;
    first_[2] = first_[0] + row;
    first_[3] = first_[2] + pixel;
  }

  DCNOPS_INLINE const T* at(const Taps& taps, int k, std::int64_t pixel) const noexcept {
    return reinterpret_cast<const T*>(first_[k] + taps.top_left[pixel]);
  }

 private:
  std::uintptr_t first_[4];  // the corners of the slab's first block
};

/// A corner outside an open map points here. Weight 0 on a real pixel would spread its NaN.
alignas(64) inline constexpr float zeros[slice_channels] = {};

/// Any other map is open: it has any size and strides, and nothing around it may be read.
class OpenMap {
 public:
  OpenMap(const Slice& slice, const Point& point) noexcept
      : address_(slice.address + static_cast<std::uint64_t>(point.first_pixel) * slice.pixel_bytes),
        height_(static_cast<std::uint32_t>(point.y.size)),
        width_(static_cast<std::uint32_t>(point.x.size)),
        row_bytes_(slice.row_bytes != 0 ? slice.row_bytes : width_ * slice.pixel_bytes),
        pixel_bytes_(slice.pixel_bytes) {}

  DCNOPS_INLINE void store(Floats<> top, Floats<> left, Taps& taps, int pixel) const noexcept {
    const auto row = truncate(top + Floats<>(1));
    const auto column = truncate(left + Floats<>(1));
    store_half(spread<0>(row), spread<0>(column), taps, pixel);
    if constexpr (lanes > 1) {
      store_half(spread<1>(row), spread<1>(column), taps, pixel + address_lanes);
    }
  }

 private:
  /// Takes the indices of the bottom right corners. The range tests are on integers, so they hold
  /// even under -ffast-math.
  template <class Indices>
  DCNOPS_INLINE void store_half(Indices row, Indices column, Taps& taps, int pixel) const noexcept {
    const auto top = below(row, 1, height_);
    const auto bottom = below(row, 0, height_);
    const auto left = below(column, 1, width_);
    const auto right = below(column, 0, width_);
    const Addresses missing(reinterpret_cast<std::uintptr_t>(zeros));
    const Addresses lower =
        Addresses(address_) + scale(row, row_bytes_) + scale(column, pixel_bytes_);
    const Addresses upper = lower - Addresses(row_bytes_);
    const Addresses step(pixel_bytes_);
    store_either(taps.corner[0] + pixel, top && left, upper - step, missing);
    store_either(taps.corner[1] + pixel, top && right, upper, missing);
    store_either(taps.corner[2] + pixel, bottom && left, lower - step, missing);
    store_either(taps.corner[3] + pixel, bottom && right, lower, missing);
  }

  std::uint64_t address_;
  std::uint32_t height_, width_, row_bytes_, pixel_bytes_;
};

template <class T>
class OpenCorners {
 public:
  OpenCorners(const Slice& /*slice*/, int channel) noexcept : channel_(channel) {}

  DCNOPS_INLINE const T* at(const Taps& taps, int k, std::int64_t pixel) const noexcept {
    const auto address = static_cast<std::uintptr_t>(taps.corner[k][pixel]);
    return reinterpret_cast<const T*>(address) + channel_;
  }

 private:
  std::int64_t channel_;
};

/// Planes at least two pixels wide are read in pairs. At an edge, the block of four moves into the
/// map, and its factors change places to follow their corners.
class PlanarMap {
 public:
  PlanarMap(const Slice& /*slice*/, const Point& point) noexcept
      : last_row_(static_cast<std::uint32_t>(larger<std::int64_t>(point.y.size - 2, 0))),
        last_column_(static_cast<std::uint32_t>(point.x.size - 2)),
        has_two_rows_(point.y.size > 1) {}

  DCNOPS_INLINE void store(Floats<> top, Floats<> left, Taps& taps, int pixel) const noexcept {
    using V = Floats<>;
    const V down = move(top, last_row_, taps.planar.row + pixel);
    const V across = move(left, last_column_, taps.planar.column + pixel);
    V factors[4];
    DCNOPS_UNROLL
    for (int k = 0; k < 4; ++k) factors[k] = load(taps.factor[k] + pixel);
    DCNOPS_UNROLL
    for (int k = 0; k < 4; ++k) {
      const auto in_row = [&](int j) { return select(across == V(0), factors[j], factors[j ^ 1]); };
      store_to(taps.factor[k] + pixel, select(down == V(0), in_row(k), in_row(k ^ 2)));
      // Which of the sample's rows and columns this one is: only 0 and 1 are corners.
      const V row = down + V(k < 2 ? 0.0F : has_two_rows_ ? 1.0F : 9.0F);
      const V column = across + V(static_cast<float>(k % 2));
      store_mask(taps.planar.is_corner[k] + pixel,
                 lesser(row, column) >= V(0) && greater(row, column) <= V(1));
    }
  }

 private:
  /// Returns how far it moved. The cap holds even under -ffast-math.
  DCNOPS_INLINE static Floats<> move(Floats<> at, std::uint32_t last, std::uint32_t* to) noexcept {
    const Floats<> moved = lesser(greater(at, Floats<>(0)), Floats<>(static_cast<float>(last)));
    store_capped(to, as_unsigned(truncate(moved)), last);
    return moved - at;
  }

  std::uint32_t last_row_, last_column_;
  bool has_two_rows_;
};

/// The samples of `pair_lanes` pixels, in any plane.
template <class T>
class PlanarCorners {
 public:
  using V = Floats<pair_lanes>;

  DCNOPS_INLINE PlanarCorners(const Field& field, const Taps& taps, std::int64_t pixel) noexcept
      : row_step_(field.shape.h > 1 ? field.strides.h : 0) {
    DCNOPS_UNROLL
    for (int i = 0; i < pair_lanes; ++i)
      at_[i] = taps.planar.row[pixel + i] * row_step_ + taps.planar.column[pixel + i];
    DCNOPS_UNROLL
    for (int k = 0; k < 4; ++k) {
      factors_[k] = load<pair_lanes>(taps.factor[k] + pixel);
      std::memcpy(is_corner_[k], taps.planar.is_corner[k] + pixel, sizeof is_corner_[k]);
    }
  }

  /// In the order of the other gathers, and so with their bits.
  template <class... Sum>
  DCNOPS_INLINE V blend(const T* plane, Sum... sum) const noexcept {
    const auto [upper, lower] = load_blocks(plane, row_step_, at_);
    V result = masked(upper.first, is_corner_[0]);
    if constexpr (sizeof...(sum) == 0)
      result = result * factors_[0];
    else
      result = mul_add(result, factors_[0], sum...);
    result = mul_add(masked(upper.second, is_corner_[1]), factors_[1], result);
    result = mul_add(masked(lower.first, is_corner_[2]), factors_[2], result);
    return mul_add(masked(lower.second, is_corner_[3]), factors_[3], result);
  }

 private:
  std::int64_t row_step_, at_[pair_lanes];
  V factors_[4];
  alignas(16) std::uint32_t is_corner_[4][pair_lanes];
};

/// As many planes as a cache has ways, since planes often share its sets.
inline constexpr int planes_at_once = 8;

}  // namespace dcnops::detail::inline DCNOPS_TARGET
