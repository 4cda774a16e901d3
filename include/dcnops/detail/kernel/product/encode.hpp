// Encodes gathered columns for a narrow product. Each pixel's row takes its scale from its own
// values, so nothing is calibrated, and a NaN or an infinity spoils no other pixel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dcnops/detail/base/numbers.hpp"
#include "dcnops/detail/contract/product.hpp"
#include "dcnops/detail/simd/narrow.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

#if DCNOPS_FLAG_VECTORS

inline constexpr int encoded_stride = column_stride(encoded_depth);

/// One pixel's columns, padded with zeros to fours of vectors.
template <int Width>
class FloatRow {
 public:
  using V = Floats<Width>;

  FloatRow(float* values, int depth) noexcept : values_(values), depth_(depth) {}

  DCNOPS_INLINE void pad() const noexcept {
    for (int i = depth_; i < round_up(depth_, 4 * Width); i += Width)
      store_to<Width>(values_ + i, V(0));
  }

  /// Calls `visit(four vectors, their first column)`.
  template <class Visit>
  DCNOPS_INLINE void for_each(Visit visit) const noexcept {
    for (int i = 0; i < depth_; i += 4 * Width) {
      V four[4];
      DCNOPS_UNROLL
      for (int v = 0; v < 4; ++v) four[v] = load<Width>(values_ + i + v * Width);
      visit(four, i);
    }
  }

  /// The same, on the columns times their factors, which the row keeps.
  template <class Visit>
  DCNOPS_INLINE void equalise(const float* factors, Visit visit) const noexcept {
    for_each([&](V(&four)[4], int i) {
      DCNOPS_UNROLL
      for (int v = 0; v < 4; ++v) {
        four[v] *= load<Width>(factors + i + v * Width);
        store_to<Width>(values_ + i + v * Width, four[v]);
      }
      visit(four);
    });
  }

  /// Codes are narrower than floats, so they overwrite only what has been read.
  [[nodiscard]] std::byte* codes() const noexcept { return reinterpret_cast<std::byte*>(values_); }
  void set(RowScale scale) const noexcept {
    std::memcpy(values_ + encoded_depth, &scale, sizeof scale);
  }
  [[nodiscard]] RowScale scale() const noexcept {
    return {values_[encoded_depth], values_[encoded_depth + 1]};
  }

 private:
  float* values_;
  int depth_;
};

/// Spreads the range from the least value to the greatest over 256 codes, one of which is exactly
/// 0.
template <int Width>
DCNOPS_INLINE RowScale scale_by_range(const FloatRow<Width>& row, const float* factors) noexcept {
  // As signed integers, the greatest bits are those of the most positive float, and as unsigned
  // ones, of the most negative. Unlike a maximum of floats, these keep a NaN.
  Vector<std::int32_t, Width> positive(0);
  Vector<std::uint32_t, Width> negative(0x80000000U);
  row.equalise(factors, [&](const auto& four) {
    const auto greatest = [&]<class Int>(Int /*kind*/) {
      const auto bits = [&](int v) { return xsimd::bitwise_cast<Int>(four[v]); };
      return (xsimd::max)((xsimd::max)(bits(0), bits(1)), (xsimd::max)(bits(2), bits(3)));
    };
    positive = (xsimd::max)(positive, greatest(0));
    negative = (xsimd::max)(negative, greatest(0U));
  });
  const auto high = __builtin_bit_cast(float, greatest_lane(positive));
  const auto low = __builtin_bit_cast(float, greatest_lane(negative));
  return {at_least(high * (1.0F / 255) - low * (1.0F / 255), 0x1p-126F), low};
}

template <bool Signed, int Width>
DCNOPS_INLINE void to_bytes(const FloatRow<Width>& row) noexcept {
  using V = Floats<Width>;
  const auto [step, low] = row.scale();
  const float inverse = 1 / step;
  const float code_of_zero = floor(0.5F - low * inverse) - (Signed ? 128 : 0);
  row.for_each([&](V(&four)[4], int i) {
    DCNOPS_UNROLL
    for (V& each : four) each = mul_add(each, V(inverse), V(code_of_zero));
    store_bytes<Signed>(row.codes() + i, four);
  });
  row.set({step, -code_of_zero * step});
}

/// The norm of a row whose squares are beyond a float's range, times `unit`.
template <int Width>
DCNOPS_NOINLINE float extreme_norm(const FloatRow<Width> row, float unit) noexcept {
  using V = Floats<Width>;
  V squares(0);
  row.for_each([&](V(&four)[4], int) {
    for (const V& each : four)
      squares = mul_add(opaque(each * V(unit)), opaque(each * V(unit)), squares);
  });
  return square_root(xsimd::reduce_add(squares));
}

/// Gives the row the norm of its encoding.
template <Encoding E, int Width>
DCNOPS_INLINE RowScale scale_by_norm(const FloatRow<Width>& row, const float* factors) noexcept {
  using V = Floats<Width>;
  V squares[4] = {V(0), V(0), V(0), V(0)};
  row.equalise(factors, [&](const auto& four) {
    DCNOPS_UNROLL
    for (int v = 0; v < 4; ++v) squares[v] = mul_add(four[v], four[v], squares[v]);
  });
  const float total = xsimd::reduce_add((squares[0] + squares[1]) + (squares[2] + squares[3]));
  float step = square_root(total) * (1 / row_norm(E));
  if (total < 0x1p-80F || total > 0x1p120F) [[unlikely]] {
    const float unit = total < 1 ? 0x1p80F : 0x1p-80F;
    step = at_least(extreme_norm(row, unit) * (1 / row_norm(E)) / unit, 0x1p-126F);
    step += step - step;  // an infinite one would give infinities of any sign
  }
  return {step, 0};
}

template <Encoding E, int Width>
DCNOPS_INLINE void to_16_bits(const FloatRow<Width>& row) noexcept {
  using V = Floats<Width>;
  const V inverse(1 / row.scale().step);
  row.for_each([&](V(&four)[4], int i) {
    DCNOPS_UNROLL
    for (int v = 0; v < 4; v += 2) {
      std::byte* const to = row.codes() + 2 * (i + v * Width);
      if constexpr (E == Encoding::shorts) {
        store_shorts(to, four[v] * inverse, four[v + 1] * inverse);
      } else {
        store_halves(to, four[v] * inverse, four[v + 1] * inverse);
      }
    }
  });
}

/// Finding a row's scale ends in a long chain of steps, so the next row's is found meanwhile.
template <Encoding E, int Width>
void encode(float* columns, int pixels, int depth, const float* factors) noexcept {
  constexpr int lead = 2;
  for (int pixel = 0; pixel < pixels + lead; ++pixel) {
    if (pixel < pixels) {
      const FloatRow<Width> row(columns + pixel * encoded_stride, depth);
      row.pad();
      if constexpr (value_bytes(E) == 1)
        row.set(scale_by_range(row, factors));
      else
        row.set(scale_by_norm<E>(row, factors));
    }
    if (pixel < lead) continue;
    const FloatRow<Width> row(columns + (pixel - lead) * encoded_stride, depth);
    if constexpr (value_bytes(E) == 1)
      to_bytes<E == Encoding::signed_bytes>(row);
    else
      to_16_bits<E>(row);
  }
  // Products take pixels in pairs.
  if (pixels % 2 != 0)
    std::memset(columns + pixels * encoded_stride, 0, encoded_stride * sizeof(float));
}

#endif

}  // namespace dcnops::detail::inline DCNOPS_TARGET
