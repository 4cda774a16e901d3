// A tile touches too many short runs for the hardware prefetcher to follow, and a burst of
// prefetches stalls as loads do. So requests wait in a queue, which the arithmetic drains slowly.
#pragma once

#include <cstdint>

#include "dcnops/detail/simd/vector.hpp"

// Products that are compiled with other flags drain the same queue, so it is always inlined.
namespace dcnops::detail {

/// Runs of bytes that are a stride apart. Addresses are integers, since none is ever read.
struct Region {
  std::uintptr_t first, run_bytes, stride;
  std::int64_t runs;
};

/// Cache lines that are wanted soon, oldest first.
class LineQueue {
 public:
  /// Nothing is requested of a closed queue.
  DCNOPS_INLINE void reset(bool open) noexcept {
    open_ = open;
    taken_ = added_ = 0;
    at_ = end_ = 0;
  }

  [[nodiscard]] DCNOPS_INLINE bool open() const noexcept { return open_; }

  /// A full queue drops the request.
  DCNOPS_INLINE void add(Region region) noexcept {
    if (region.runs <= 0 || added_ - taken_ == capacity) return;
    if (region.stride == region.run_bytes) {
      region = {region.first, region.run_bytes * static_cast<std::uintptr_t>(region.runs), 0, 1};
    }
    regions_[added_++ % capacity] = region;
  }

  /// Prefetches up to `lines` lines.
  DCNOPS_INLINE void fetch(int lines) noexcept {
    std::uintptr_t at = at_;
    for (; lines > 0; --lines, at += line) {
      if (at >= end_) {
        if (taken_ == added_) break;
        at = next_run();
      }
      prefetch(at);
    }
    at_ = at;
  }

 private:
  static constexpr std::uintptr_t line = 64;
  static constexpr unsigned capacity = 64;

  DCNOPS_INLINE std::uintptr_t next_run() noexcept {
    Region& region = regions_[taken_ % capacity];
    const std::uintptr_t first = region.first;
    end_ = first + region.run_bytes;
    region.first += region.stride;
    if (--region.runs == 0) ++taken_;
    return first & ~(line - 1);
  }

  bool open_;
  std::uintptr_t at_, end_;  // of the current run
  unsigned taken_, added_;
  Region regions_[capacity];
};

}  // namespace dcnops::detail
