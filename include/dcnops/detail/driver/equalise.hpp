// Finds each column's factor for a narrow product. Its samples are multiplied by that, and its
// weights divided, which shares the range of the codes out between the two.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dcnops/core/format.hpp"
#include "dcnops/detail/base/numbers.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// The weights and the bias of one weight group, as the caller gave them.
struct GroupWeights {
  const AnyWeights& all;
  std::int64_t first_output;
  int outputs;
  std::int64_t depth, points;  // the depth is the channels times the points

  [[nodiscard]] float at(int output, std::int64_t column) const noexcept {
    return read(all.weights, (first_output + output) * depth + column);
  }

  [[nodiscard]] float bias(int output) const noexcept {
    return all.bias.empty() ? 0 : read(all.bias, first_output + output);
  }

 private:
  [[nodiscard]] float read(std::span<const std::byte> values, std::int64_t index) const noexcept {
    if (all.type == Type::float16)
      return static_cast<float>(reinterpret_cast<const half*>(values.data())[index]);
    return reinterpret_cast<const float*>(values.data())[index];
  }
};

/// The mean magnitude of some weights, each counted by its own magnitude. Unlike a plain mean, it
/// does not sink below the weights that are left when most are pruned.
struct Magnitude {
  double sum = 0, squares = 0;

  DCNOPS_INLINE void add(double weight) noexcept {
    sum += std::fabs(weight);
    squares += weight * weight;
  }

  [[nodiscard]] DCNOPS_INLINE double typical() const noexcept {
    return sum > 0 ? squares / sum : 0;
  }
};

/// How much of the difference between channels' weights moves into the samples.
enum class Equalising {
  full,     // suits a channel whose weights are small because its values are large
  partial,  // three quarters of it in the exponent: a compromise with one that just matters less
};

inline constexpr double least_factor = 0x1p-100;

/// The weights of one channel at one point, over all outputs.
struct Column {
  Magnitude own;
  double channel;  // the typical magnitude at all of its channel's points

  /// A channel's points sample like values, so a difference between them is split evenly.
  [[nodiscard]] double factor(Equalising equalising) const noexcept {
    return std::sqrt(own.typical() *
                     (equalising == Equalising::full ? channel : std::sqrt(channel)));
  }
};

/// `columns` are zero to begin with. Each output counts alike, whatever its scale.
inline void measure_columns(const GroupWeights& weights, Column* columns) noexcept {
  for (int output = 0; output < weights.outputs; ++output) {
    Magnitude all;
    for (std::int64_t i = 0; i < weights.depth; ++i) all.add(weights.at(output, i));
    if (!(all.typical() > 0)) continue;  // its weights are zero, or one is not finite
    const double share = 1 / all.typical();
    for (std::int64_t i = 0; i < weights.depth; ++i)
      columns[i].own.add(weights.at(output, i) * share);
  }
  for (Column* first = columns; first != columns + weights.depth; first += weights.points) {
    Magnitude all;
    for (std::int64_t i = 0; i < weights.points; ++i)
      all = {all.sum + first[i].own.sum, all.squares + first[i].own.squares};
    for (std::int64_t i = 0; i < weights.points; ++i)
      first[i].channel = larger(all.typical(), least_factor);
  }
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
