// Packs one weight group for a narrow product.
//
// A channel with large values has small weights, and would use up its row's range. So each column
// is multiplied by the mean magnitude of its weights, and they are divided by it.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dcnops/detail/driver/filter.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

class Quantiser {
 public:
  Quantiser(const ConvSpec& spec, const AnyWeights& from, std::int64_t group,
            std::byte* to) noexcept
      : spec_(spec), from_(from), group_(group), to_(to) {}

  /// The memory is zero to begin with.
  void pack() noexcept {
    for (int output = 0; output < filter_.outputs; ++output) {
      const double norm = magnitude_of(output);
      // Until the bias takes its place.
      bias(output) = static_cast<float>(norm > 0x1p-100 ? 1 / norm : 0);
    }
    float greatest = 0;
    for_each_chunk([&](float* factors, std::int64_t) {
      greatest = larger(greatest, add_magnitudes(factors));
    });
    for_each_chunk([&](float* factors, std::int64_t row) {
      // With factors of 1 or less, no column overflows.
      for (int i = 0; i < count_; ++i)
        factors[i] = greatest > 0 ? larger(factors[i] / greatest, 0x1p-100F) : 1;
      for (int output = 0; output < filter_.outputs; ++output) pack_block(factors, output, row);
    });
    for (int output = 0; output < filter_.outputs; ++output) {
      bias(output) = from_.bias.empty() ? 0 : read(from_.bias, group_ * filter_.outputs + output);
    }
  }

 private:
  static double magnitude(double x) noexcept { return x < 0 ? -x : x; }

  [[nodiscard]] float read(std::span<const std::byte> values, std::int64_t index) const noexcept {
    if (from_.type == Type::float16)
      return static_cast<float>(reinterpret_cast<const half*>(values.data())[index]);
    return reinterpret_cast<const float*>(values.data())[index];
  }

  [[nodiscard]] float weight(int output, std::int64_t index) const noexcept {
    return read(from_.weights, (group_ * filter_.outputs + output) * depth_ + index);
  }

  /// The outputs of an output's panel, with their padding.
  [[nodiscard]] int width(int output) const noexcept {
    const int first = output - output % product_.panel_outputs;
    return round_up(smaller(product_.panel_outputs, filter_.outputs - first), product_.lanes);
  }

  [[nodiscard]] std::byte* panel_row(int output, std::int64_t row) const noexcept {
    const std::int64_t first = output - output % product_.panel_outputs;
    return to_ + filter_.factor_bytes + 4 * (first * filter_.panel_rows + row * width(output));
  }

  [[nodiscard]] float& number(int output, std::int64_t row) const noexcept {
    return reinterpret_cast<float*>(panel_row(output, row))[output % product_.panel_outputs];
  }

  [[nodiscard]] float& bias(int output) const noexcept { return number(output, 0); }

  /// Calls `visit(the chunk's factors, the row of its blocks)`, with `indices_` saying which of an
  /// output's weights its columns are. The kernel ends its chunks at the same places.
  template <class Visit>
  void for_each_chunk(Visit visit) noexcept {
    const Source source = dense_source(spec_);
    const std::int64_t points = depth_ / filter_.inputs;
    auto* factors = reinterpret_cast<float*>(to_);
    std::int64_t row = 1;
    count_ = 0;
    for (std::int64_t first = 0, slice = 0; first < filter_.inputs; first += slice) {
      slice = slice_width(source, group_ * filter_.inputs + first);
      for (std::int64_t point = 0; point < points; ++point) {
        if (count_ + slice > filter_.chunk_depth) {
          visit(factors, row);
          factors += count_;
          row += product_.block_rows(count_);
          count_ = 0;
        }
        for (std::int64_t c = first; c < first + slice; ++c)
          indices_[count_++] = c * points + point;
      }
    }
    visit(factors, row);
  }

  /// The mean of an output's weights. It is not finite if one of them is not.
  [[nodiscard]] double magnitude_of(int output) const noexcept {
    double sum = 0;
    for (std::int64_t i = 0; i < depth_; ++i) sum += magnitude(weight(output, i));
    return sum / static_cast<double>(depth_);
  }

  /// Each output counts alike, whatever its scale. Returns the greatest sum.
  float add_magnitudes(float* factors) const noexcept {
    for (int output = 0; output < filter_.outputs; ++output) {
      const float share = bias(output);
      if (share == 0) continue;
      for (int i = 0; i < count_; ++i)
        factors[i] += static_cast<float>(magnitude(weight(output, indices_[i]))) * share;
    }
    float greatest = 0;
    for (int i = 0; i < count_; ++i) greatest = larger(greatest, factors[i]);
    return greatest;
  }

  /// What one code of these weights stands for, as their encoding demands. NaN if one is not
  /// finite.
  [[nodiscard]] double step_of(const double* weights) const noexcept {
    double greatest = 0, pair = 0, squares = 0;
    for (int i = 0; i < count_; ++i) {
      greatest = larger(greatest, magnitude(weights[i]));
      if (i % 2 == 1) pair = larger(pair, magnitude(weights[i - 1] + weights[i]));
      squares += weights[i] * weights[i];
    }
    const Encoding encoding = product_.encoding;
    double step = greatest / 127;
    if (encoding == Encoding::byte_pairs) step = larger(step, pair / 127);  // rounding may add 1
    if (value_bytes(encoding) == 2)
      step = larger(greatest / 32767, std::sqrt(squares) / weight_norm(encoding));
    return larger(step, 0x1p-126) + (squares - squares);
  }

  void pack_block(const float* factors, int output, std::int64_t row) const noexcept {
    double weights[encoded_depth];
    for (int i = 0; i < count_; ++i) weights[i] = double{weight(output, indices_[i])} / factors[i];
    const auto step = static_cast<float>(step_of(weights));
    number(output, row) = step;
    if (!is_finite(step)) return;
    const int size = value_bytes(product_.encoding), group = product_.group;
    std::byte* to = panel_row(output, row + 2) + output % product_.panel_outputs * group * size;
    const int to_next_group = (width(output) - 1) * group * size;
    const double inverse = 1.0 / step;
    std::int64_t sum = 0;
    for (int i = 0; i < count_; ++i, to += size + ((i & (group - 1)) == 0 ? to_next_group : 0)) {
      const double exact = weights[i] * inverse;
      auto code = static_cast<std::int16_t>(static_cast<int>(exact + 32768.5) - 32768);
      sum += code;
      if (product_.encoding == Encoding::halves)
        code = __builtin_bit_cast(std::int16_t, half(static_cast<float>(exact)));
      if (size == 1)
        *to = static_cast<std::byte>(code);
      else
        std::memcpy(to, &code, sizeof code);
    }
    number(output, row + 1) = static_cast<float>(sum) * step;
  }

  const ConvSpec& spec_;
  const AnyWeights& from_;
  std::int64_t group_;
  std::byte* to_;
  Filter filter_ = filter_of(spec_);
  const Product& product_ = *spec_.product;
  std::int64_t depth_ = spec_.filter.c * spec_.filter.h * spec_.filter.w;
  std::int64_t indices_[encoded_depth];
  int count_ = 0;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
