// The register tiles of the narrow products. Each takes its instruction as an argument, and sums
// `Height` pixels' codes times `Vectors` vectors of outputs' codes, over one chunk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "dcnops/detail/kernel/product/encode.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

#if DCNOPS_FLAG_VECTORS

/// What one register tile reads.
struct Codes {
  const std::byte* columns;          // the first pixel's
  const std::byte* weights;          // the first output's
  std::int64_t width;                // of the panel
  std::uintptr_t ahead, ahead_step;  // to prefetch, once in each step

  [[nodiscard]] DCNOPS_INLINE const std::byte* row(int pixel) const noexcept {
    return columns + pixel * encoded_stride * 4;
  }

  /// Moves on by that many bytes of each pixel's codes, and of each output's.
  DCNOPS_INLINE void advance(int bytes) noexcept {
    prefetch(ahead);
    ahead += ahead_step;
    columns += bytes;
    weights += bytes * width;
  }
};

template <class V>
DCNOPS_INLINE V load_codes(const std::byte* from) noexcept {
  V codes;
  std::memcpy(&codes.data, from, sizeof codes);
  return codes;
}

/// Calls `visit.operator()<i>()` for each i below `Count`.
template <int Count, class Visit>
DCNOPS_INLINE void unrolled(Visit visit) noexcept {
  [&]<int... I>(std::integer_sequence<int, I...>) DCNOPS_INLINE_LAMBDA {
    (visit.template operator()<I>(), ...);
  }
  (std::make_integer_sequence<int, Count>{});
}

/// Calls `visit(element, row, column)`, row by row.
template <class T, std::size_t Height, std::size_t Vectors, class Visit>
DCNOPS_INLINE void for_each_sum(T (&sums)[Height][Vectors], Visit visit) noexcept {
  DCNOPS_UNROLL
  for (int r = 0; r < int{Height}; ++r) {
    DCNOPS_UNROLL
    for (int v = 0; v < int{Vectors}; ++v) visit(sums[r][v], r, v);
  }
}

/// Each 32-bit lane is an output. With `ByLane`, one load gives a pixel's next four words.
template <class Dot, int Width, int Accumulators, bool ByLane>
struct DotTile {
  using Ints = Vector<std::int32_t, Width>;
  static constexpr int width = Width, accumulators = Accumulators, max_height = 8;
  static constexpr int group_bytes = 4, step_bytes = ByLane ? 16 : 8;

  template <std::size_t Height, std::size_t Vectors>
  DCNOPS_INLINE static void sum(Codes codes, int steps,
                                Floats<Width> (&totals)[Height][Vectors]) noexcept {
    Ints sums[Height][Vectors];
    for_each_sum(sums, [](Ints& each, int, int) { each = Ints(0); });
    do {
      Ints columns[Height];
      unrolled<step_bytes / 4>([&]<int Word>() DCNOPS_INLINE_LAMBDA {
        Ints weights[Vectors];
        for_each_sum(sums, [&](Ints& each, int r, int v) DCNOPS_INLINE_LAMBDA {
          if (r == 0)
            weights[v] = load_codes<Ints>(codes.weights + 4 * (Word * codes.width + v * Width));
          if (v == 0 && ByLane && Word == 0) columns[r] = load_codes<Ints>(codes.row(r));
          if (v == 0 && !ByLane) {
            std::int32_t word;
            std::memcpy(&word, codes.row(r) + 4 * Word, sizeof word);
            columns[r] = Ints(word);
          }
          each = Dot::template add<Word>(each, columns[r], weights[v]);
        });
      });
      codes.advance(step_bytes);
    } while (--steps != 0);
    for_each_sum(sums, [&](Ints& each, int r, int v)
                           DCNOPS_INLINE_LAMBDA { totals[r][v] = to_float(each); });
  }
};

/// Each vector of sums is two pixels by two outputs.
template <class Mmla>
struct MatrixTile {
  using Ints = Vector<std::int32_t, 4>;
  using Pairs = Vector<std::uint64_t, 2>;
  static constexpr int width = 4, accumulators = 16, max_height = 4;
  static constexpr int group_bytes = 8, step_bytes = 16;

  /// The first or the second halves of two vectors.
  DCNOPS_INLINE static Ints halves(Ints a, Ints b, int which) noexcept {
    const Pairs first = xsimd::bitwise_cast<std::uint64_t>(a),
                second = xsimd::bitwise_cast<std::uint64_t>(b);
    return xsimd::bitwise_cast<std::int32_t>(which == 0 ? xsimd::zip_lo(first, second)
                                                        : xsimd::zip_hi(first, second));
  }

  template <std::size_t Height, std::size_t Vectors>
  DCNOPS_INLINE static void sum(Codes codes, int steps,
                                Floats<4> (&totals)[Height][Vectors]) noexcept {
    Ints sums[2 * Vectors][Height / 2];
    for_each_sum(sums, [](Ints& each, int, int) { each = Ints(0); });
    do {
      unrolled<2>([&]<int Half>() DCNOPS_INLINE_LAMBDA {
        Ints columns[Height / 2], weights;
        for_each_sum(sums, [&](Ints& each, int v, int r) DCNOPS_INLINE_LAMBDA {
          if (v == 0)
            columns[r] = halves(load_codes<Ints>(codes.row(2 * r)),
                                load_codes<Ints>(codes.row(2 * r + 1)), Half);
          if (r == 0) weights = load_codes<Ints>(codes.weights + 8 * (Half * codes.width + 2 * v));
          each = Mmla::add(each, columns[r], weights);
        });
      });
      codes.advance(step_bytes);
    } while (--steps != 0);
    for_each_sum(totals, [&](Floats<4>& total, int r, int v) DCNOPS_INLINE_LAMBDA {
      total = to_float(halves(sums[2 * v][r / 2], sums[2 * v + 1][r / 2], r % 2));
    });
  }
};

/// Halves are summed as halves over one step, and the steps as floats. In a longer run, equal terms
/// can round past the error bound.
template <class Fmla>
struct HalfTile {
  using Halves = typename Fmla::Halves;
  static constexpr int width = 4, accumulators = 16, max_height = 4;
  static constexpr int group_bytes = 2, step_bytes = 32;

  template <std::size_t Height, std::size_t Vectors>
  DCNOPS_INLINE static void sum(Codes codes, int steps,
                                Floats<4> (&totals)[Height][Vectors]) noexcept {
    for_each_sum(totals, [](Floats<4>& total, int, int) { total = Floats<4>(0); });
    do {
      Halves sums[Height][Vectors / 2], columns[Height];
      unrolled<16>([&]<int Column>() DCNOPS_INLINE_LAMBDA {
        Halves weights[Vectors / 2];
        for_each_sum(sums, [&](Halves& each, int r, int v) DCNOPS_INLINE_LAMBDA {
          if (r == 0) weights[v] = Fmla::load(codes.weights + 2 * (Column * codes.width + 8 * v));
          if (v == 0 && Column % 8 == 0) columns[r] = Fmla::load(codes.row(r) + 2 * Column);
          each = Column == 0 ? Fmla::start(columns[r], weights[v])
                             : Fmla::template add<Column % 8>(each, columns[r], weights[v]);
        });
      });
      codes.advance(step_bytes);
      for_each_sum(totals, [&](Floats<4>& total, int r, int v) DCNOPS_INLINE_LAMBDA {
        total += Fmla::widen(sums[r][v / 2], v % 2);
      });
    } while (--steps != 0);
  }
};

#endif

}  // namespace dcnops::detail::inline DCNOPS_TARGET
