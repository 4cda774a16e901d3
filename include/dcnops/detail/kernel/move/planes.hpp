// A tile's offsets or mask as float planes, whatever their type and layout.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/kernel/move/lookahead.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Reads a field in blocks of channels, since a transpose wants whole squares and a sampling point
/// needs only one or two channels.
template <int Slots>
class PlaneCache {
 public:
  static constexpr int slot_channels = 16;

  /// Planes fewer than this many channels apart never evict each other.
  static constexpr int reach = (Slots - 1) * slot_channels;

  void reset(const Field& field, const WorkItem& work, LineQueue& queue) noexcept {
    queue_ = &queue;
    field_ = &field;
    work_ = &work;
    for (std::int64_t& block : blocks_) block = -1;
  }

  DCNOPS_INLINE const float* plane(std::int64_t channel) noexcept {
    const auto index = static_cast<std::uint64_t>(channel);
    const auto block = static_cast<std::int64_t>(index / slot_channels);
    const std::uint64_t slot = index / slot_channels % Slots;
    if (blocks_[slot] != block) fill(slot, block);
    return planes_[slot][index % slot_channels];
  }

 private:
  DCNOPS_NOINLINE void fill(std::uint64_t slot, std::int64_t block) noexcept {
    const Tile& tile = work_->tile;
    const std::int64_t first = block * slot_channels;
    const auto channels = smaller<std::int64_t>(slot_channels, field_->shape.c - first);
    const Rows<float> planes{planes_[slot][0], tile_pixels};
    if (const int spare = tile.pixels % lanes; spare != 0) {
      for (int c = 0; c < channels; ++c) store_to(planes.at(c, tile.pixels - spare), Floats<>(0));
    }
    if (field_->format.type == Type::float16) {
      read_tile<Into::planes, half>(*field_, tile, first, channels, planes);
    } else {
      read_tile<Into::planes, float>(*field_, tile, first, channels, planes);
    }
    blocks_[slot] = block;
    request_tile(*queue_, *field_, work_->next, first, channels);
  }

  alignas(64) float planes_[static_cast<std::size_t>(Slots)][slot_channels][tile_pixels];
  std::int64_t blocks_[static_cast<std::size_t>(Slots)];
  const Field* field_;
  const WorkItem* work_;
  LineQueue* queue_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
