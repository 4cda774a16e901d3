// The output stage: activation, type and layout. The bias is already in the sums.
#pragma once

#include <cstdint>

#include "dcnops/detail/kernel/move/layout.hpp"
#include "dcnops/detail/kernel/reduce/activation.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Finishes output channels [first, first + channels) of a tile. Rows are whole vectors.
template <class T, Into Sums = Into::pixels>
void write_output(const Job& job, const Tile& tile, Rows<float> sums, std::int64_t first,
                  std::int64_t channels) noexcept {
  activate<float>(sums.data, sums.data,
                  (Sums == Into::pixels ? tile.pixels : channels) * sums.stride, job.activation);
  write_tile<T, Sums>({sums.data, sums.stride}, job.output, tile, first, channels);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
