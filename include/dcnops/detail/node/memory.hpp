// Memory of a node's own, where its engine lends none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <span>
#include <utility>

#include "dcnops/detail/base/fingerprint.hpp"
#include "dcnops/detail/node/kinds.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

/// Bytes that start at a cache line. They are not cleared, nor kept when it grows.
class Memory {
 public:
  Status resize(const char* name, std::size_t bytes) {
    if (!lines_ || bytes > capacity_) {
      lines_.reset();
      lines_.reset(new (std::nothrow) Line[bytes / sizeof(Line) + 1]);
      capacity_ = bytes;
    }
    size_ = lines_ ? bytes : 0;
    if (lines_) return {};
    return error(StatusCode::out_of_memory, name, ": could not allocate ", bytes, " bytes");
  }

  [[nodiscard]] std::span<std::byte> bytes() const {
    return {reinterpret_cast<std::byte*>(lines_.get()), size_};
  }

 private:
  struct alignas(cache_line) Line {
    std::byte bytes[cache_line];
  };

  std::unique_ptr<Line[]> lines_;
  std::size_t size_ = 0, capacity_ = 0;
};

/// A node's packed weights, kept until they change. It serves concurrent calls.
class PackedCache {
 public:
  /// A call holds `packed` while it runs, since another may replace the weights. It is empty for a
  /// node that has none.
  template <class IsConstant>
  Status get(const Kind& kind, const Bound& bound, const Inputs& inputs, IsConstant is_constant,
             std::shared_ptr<const Memory>& packed) const {
    // Weights that are not constant rarely change either: they may come from an outer graph, or
    // from a Cast.
    std::uint64_t key = mix(0, static_cast<std::uint64_t>(bound.packing));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& input = inputs[i];
      if (kind.inputs[i].role < Role::weights || !input.present() || is_constant(i)) continue;
      key = mix(key, fingerprint(input.data.data(), input.data.size()));
      for (const std::int64_t extent : input.extents)
        key = mix(key, static_cast<std::uint64_t>(extent));
    }
    const std::scoped_lock lock(mutex_);
    if (!kept_ || key != key_) {
      kept_.reset();
      auto fresh = std::make_shared<Memory>();
      if (bound.pack) {
        DCNOPS_TRY(fresh->resize("packed weights", bound.packed_bytes));
        DCNOPS_TRY(bound.pack(inputs, fresh->bytes()));
      }
      kept_ = std::move(fresh);
      key_ = key;
    }
    packed = kept_;
    return {};
  }

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Memory> kept_;
  mutable std::uint64_t key_ = 0;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
