// Packs one weight group for a narrow product, with the factors that keep its error in bounds.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dcnops/detail/driver/filter.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

class Quantiser {
 public:
  /// The body is zero to begin with.
  Quantiser(const ConvSpec& spec, const AnyWeights& from, std::int64_t group,
            std::byte* body) noexcept
      : spec_(spec),
        group_(group),
        to_(body + group * filter_.group_bytes),
        weights_{from, group * filter_.outputs, filter_.outputs, depth_, depth_ / filter_.inputs},
        columns_(reinterpret_cast<Column*>(body + spec.params.groups * filter_.group_bytes)) {}

  /// Whether the error will keep within the bound of the layer's precision.
  bool pack() noexcept {
    for (std::int64_t i = 0; i < depth_; ++i) columns_[i] = {};
    measure_columns(weights_, columns_);
    for (int output = 0; output < filter_.outputs; ++output)
      number(output, 0) = weights_.bias(output);
    return pack_with(Equalising::full) || pack_with(Equalising::partial);
  }

 private:
  bool pack_with(Equalising equalising) noexcept {
    double greatest = least_factor;  // with factors of 1 or less, no column overflows
    for (std::int64_t i = 0; i < depth_; ++i)
      greatest = larger(greatest, columns_[i].factor(equalising));
    // The weights do not tell whether the channels' values are alike, or large where the weights
    // are small, as in a trained layer that makes up for its input. The bound must hold for both.
    auto* const responses = reinterpret_cast<LevelResponse*>(columns_ + depth_);
    Forecast alike(product_.encoding, responses, filter_.outputs);
    Forecast opposed(product_.encoding, responses + filter_.outputs, filter_.outputs);
    for_each_chunk([&](float* factors, std::int64_t row) {
      for (int i = 0; i < count_; ++i)
        factors[i] = static_cast<float>(
            larger(columns_[indices_[i]].factor(equalising) / greatest, least_factor));
      alike.begin_chunk(count_, [&](int i) { return factors[i]; });
      opposed.begin_chunk(count_,
                          [&](int i) { return factors[i] / columns_[indices_[i]].channel; });
      for (int output = 0; output < filter_.outputs; ++output) {
        const float step = number(output, row) = encode_weights(factors, output);
        if (!is_finite(step)) continue;
        number(output, row + 1) = store_codes(output, row + 2) * step;
        alike.add(output, step, exact_, codes_);
        opposed.add(output, step, exact_, codes_);
      }
    });
    const double bound = error_bound(spec_.params.precision, product_.encoding);
    return alike.is_within(bound) && opposed.is_within(bound);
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

  /// Calls `visit(the chunk's factors, the row of its blocks)`, with `indices_` saying which of an
  /// output's weights its columns are. The kernel ends its chunks at the same places.
  template <class Visit>
  void for_each_chunk(Visit visit) noexcept {
    const Source source = dense_source(spec_);
    const std::int64_t points = weights_.points;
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

  /// What one code of these weights stands for, as their encoding demands. NaN if one is not
  /// finite.
  [[nodiscard]] double step_of(const double* weights) const noexcept {
    double greatest = 0, pair = 0, squares = 0;
    for (int i = 0; i < count_; ++i) {
      greatest = larger(greatest, std::fabs(weights[i]));
      if (i % 2 == 1) pair = larger(pair, std::fabs(weights[i - 1] + weights[i]));
      squares += weights[i] * weights[i];
    }
    const Encoding encoding = product_.encoding;
    double step = greatest / 127;
    if (encoding == Encoding::byte_pairs) step = larger(step, pair / 127);  // rounding may add 1
    if (value_bytes(encoding) == 2)
      step = larger(greatest / 32767, std::sqrt(squares) / weight_norm(encoding));
    return larger(step, 0x1p-126) + (squares - squares);
  }

  /// Fills `exact_` and `codes_` with one output's weights of the chunk, and returns their step.
  float encode_weights(const float* factors, int output) noexcept {
    double weights[encoded_depth];
    for (int i = 0; i < count_; ++i)
      weights[i] = double{weights_.at(output, indices_[i])} / factors[i];
    const auto step = static_cast<float>(step_of(weights));
    if (!is_finite(step)) return step;
    const double inverse = 1.0 / step;
    for (int i = 0; i < count_; ++i) {
      const double exact = weights[i] * inverse;
      exact_[i] = static_cast<float>(exact);
      codes_[i] = product_.encoding == Encoding::halves
                      ? static_cast<float>(half(exact_[i]))
                      : static_cast<float>(static_cast<int>(exact + 32768.5) - 32768);
    }
    return step;
  }

  /// Writes `codes_` from that row on, and returns their sum.
  [[nodiscard]] float store_codes(int output, std::int64_t row) const noexcept {
    const int size = value_bytes(product_.encoding), group = product_.group;
    std::byte* to = panel_row(output, row) + output % product_.panel_outputs * group * size;
    const int to_next_group = (width(output) - 1) * group * size;
    int sum = 0;
    for (int i = 0; i < count_; ++i, to += size + ((i & (group - 1)) == 0 ? to_next_group : 0)) {
      auto code = static_cast<std::int16_t>(codes_[i]);
      sum += code;
      if (product_.encoding == Encoding::halves)
        code = __builtin_bit_cast(std::int16_t, half(codes_[i]));
      if (size == 1)
        *to = static_cast<std::byte>(code);
      else
        std::memcpy(to, &code, sizeof code);
    }
    return static_cast<float>(sum);
  }

  const ConvSpec& spec_;
  const Product& product_ = *spec_.product;
  Filter filter_ = filter_of(spec_);
  std::int64_t depth_ = spec_.filter.c * spec_.filter.h * spec_.filter.w;
  std::int64_t group_;
  std::byte* to_;
  GroupWeights weights_;
  Column* columns_;  // in the notes, after the last group
  // The chunk at hand:
  int count_ = 0;
  std::int64_t indices_[encoded_depth];
  float exact_[encoded_depth], codes_[encoded_depth];
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
