// Cuts an image into tiles. No sum is split, so the result does not depend on the cut.
#pragma once

#include <cstdint>

#include "dcnops/detail/contract/slices.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Tiles run down vertical strips, so that the rows they sample stay in cache on any width of map.
class Tiling {
 public:
  /// `tasks` share these rows of each image.
  Tiling(Range rows, std::int64_t width, std::int64_t strip_width, std::int64_t tasks) noexcept
      : top_(rows.first), height_(rows.count), width_(width), strip_width_(strip_width) {
    const bool one_strip = width_ < 2 * strip_width || height_ < 4;
    last_left_ = one_strip ? 0 : (width_ / strip_width - 1) * strip_width;
    strip_tiles_ = divide_up(height_ * strip_width, tile_pixels);
    before_last_ = last_left_ / strip_width * strip_tiles_;

    const std::int64_t pixels = height_ * (width_ - last_left_);
    last_tiles_ = divide_up(pixels, tile_pixels);
    // A few tiles are made equal, and a multiple of the tasks while they stay worth their weights.
    unit_ = tiles() >= 8 * tasks ? tile_pixels : 12;
    if (const std::int64_t even = round_up(last_tiles_, tasks);
        one_strip && unit_ != tile_pixels && pixels >= even * tile_pixels / 2) {
      last_tiles_ = even;
    }
  }

  [[nodiscard]] std::int64_t tiles() const noexcept { return before_last_ + last_tiles_; }

  [[nodiscard]] Tile tile(std::int64_t image, std::int64_t index) const noexcept {
    if (index < before_last_) {
      const std::int64_t begin = index % strip_tiles_ * tile_pixels;
      return cut(image, index / strip_tiles_ * strip_width_, strip_width_, begin,
                 begin + tile_pixels);
    }
    const std::int64_t width = width_ - last_left_;
    const std::int64_t units = divide_up(height_ * width, unit_);
    // The longer tiles are spread out, since a task takes neighbouring ones.
    const auto start = [&](std::int64_t i) {
      return (units / last_tiles_ * i + units % last_tiles_ * i / last_tiles_) * unit_;
    };
    return cut(image, last_left_, width, start(index - before_last_),
               start(index - before_last_ + 1));
  }

  /// Where the share `index` starts when `total` is split evenly into `shares`.
  static std::int64_t share(std::int64_t total, std::int64_t shares, std::int64_t index) noexcept {
    return total / shares * index + smaller(index, total % shares);
  }

 private:
  [[nodiscard]] Tile cut(std::int64_t image, std::int64_t left, std::int64_t width,
                         std::int64_t begin, std::int64_t end) const noexcept {
    const auto pixels = static_cast<int>(smaller(end, height_ * width) - begin);
    return {image, left, width, top_ + begin / width, begin % width, pixels};
  }

  std::int64_t top_, height_, width_, strip_width_;
  std::int64_t last_left_;                  // the last strip takes the remaining columns
  std::int64_t strip_tiles_, before_last_;  // tiles in each other strip, and in all of them
  std::int64_t last_tiles_, unit_;          // its tiles, and the pixels that they are multiples of
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
