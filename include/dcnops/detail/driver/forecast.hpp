// Foretells a narrow product's error from its weights alone.
//
// It takes the samples as independent Gaussian values, once around zero and once around a large
// common level, which a filter may cancel while the rounding stays. What ReLU or SiLU leaves lies
// between the two.
#pragma once

#include <cmath>
#include <cstring>

#include "dcnops/detail/base/numbers.hpp"
#include "dcnops/detail/contract/product.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// The RMS of the error over that of the output, as docs/precision.md promises it.
inline double error_bound(Precision allowed, Encoding encoding) noexcept {
  if (allowed == Precision::bits8) return 0.02;
  return encoding == Encoding::halves ? 0.003 : 0.0005;
}

/// What the common level makes of one output, over all chunks.
struct LevelResponse {
  double exact, weight_error, row_error;
};

class Forecast {
 public:
  Forecast(Encoding encoding, LevelResponse* responses, int outputs) noexcept
      : encoding_(encoding), responses_(responses), outputs_(outputs) {
    std::memset(responses, 0, static_cast<std::size_t>(outputs) * sizeof *responses);
  }

  /// `deviation(i)` is the standard deviation of column i, with its factor.
  template <class Deviation>
  void begin_chunk(int depth, Deviation deviation) noexcept {
    depth_ = depth;
    double greatest = 0, squares = 0, eighths = 0;
    for (int i = 0; i < depth; ++i) {
      deviations_[i] = static_cast<float>(deviation(i));
      greatest = larger<double>(greatest, deviations_[i]);
      squares += square(deviations_[i]);
      eighths += square(square(square(deviations_[i])));
    }
    if (encoding_ == Encoding::shorts) {
      step_ = std::sqrt(squares) / row_norm(encoding_);
      level_step_ = level * step_;
    } else if (value_bytes(encoding_) == 1) {
      // This norm grows as the range of so many Gaussian values does: to 7 for 576 of deviation 1.
      step_ = 3.16 * std::pow(eighths, 0.125) / 255;
      level_step_ = level * greatest / 255 + step_ / 2;
    }
  }

  /// One output's weights in that chunk, before and after rounding, in units of `unit`.
  void add(int output, double unit, const float* exact, const float* rounded) noexcept {
    Energy energy;
    LevelResponse response{};
    const double rounding = square(step_) / 12, level_rounding = square(level_step_) / 12;
    for (int i = 0; i < depth_; ++i) {
      const double weight = exact[i], deviation = deviations_[i];
      const double error = (rounded[i] - weight) * deviation;
      energy.exact += square(weight * deviation);
      energy.weight_error += square(error);
      // A sample that rounds to zero loses no more than itself.
      energy.row_error += square(weight) * smaller(rounding, square(deviation));
      energy.level_row_error += square(weight) * smaller(level_rounding, square(level * deviation));
      response.exact += weight * deviation;
      response.weight_error += error;
      // Samples that vary by less than a code may all round the same way.
      if (deviation < level_step_ / 2)
        response.row_error += weight * smaller(level_step_ / 2, level * deviation);
    }
    total_.exact += square(unit) * energy.exact;
    total_.weight_error += square(unit) * energy.weight_error;
    total_.row_error += square(unit) * energy.row_error;
    total_.level_row_error += square(unit) * energy.level_row_error;
    responses_[output].exact += unit * level * response.exact;
    responses_[output].weight_error += unit * level * response.weight_error;
    responses_[output].row_error += unit * response.row_error;
  }

  [[nodiscard]] bool is_within(double bound) const noexcept {
    // Halves have no step: each term, and each sum of a run, loses a share of itself.
    const double floating = encoding_ == Encoding::halves ? square(0.001) * total_.exact : 0;
    const double error = total_.weight_error + total_.row_error + floating;
    double level_error = total_.weight_error + total_.level_row_error + square(level) * floating;
    double level_exact = total_.exact;
    for (const LevelResponse* r = responses_; r != responses_ + outputs_; ++r) {
      level_exact += square(r->exact);
      level_error += square(std::fabs(r->weight_error) + std::fabs(r->row_error));
    }
    // Blending and masks give samples longer tails than Gaussian ones, and some 10% more error.
    const double limit = square(0.85 * bound);
    return error <= limit * total_.exact && level_error <= limit * level_exact;
  }

 private:
  static constexpr double level = 30;  // in standard deviations

  /// Sums of squares. The last is the row's error around the common level.
  struct Energy {
    double exact = 0, weight_error = 0, row_error = 0, level_row_error = 0;
  };

  DCNOPS_INLINE static double square(double x) noexcept { return x * x; }

  Encoding encoding_;
  LevelResponse* responses_;
  int outputs_, depth_ = 0;
  float deviations_[encoded_depth];
  double step_ = 0, level_step_ = 0;  // of a row's codes, around zero and around the level
  Energy total_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET
