#include "support/twins.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "dcnops/detail/dispatch/select.hpp"
#include "dcnops/detail/kernel/product/encoded.hpp"

namespace dcnops::test {

using namespace detail;

std::vector<const Product*> real_products(Isa isa) {
  std::vector<const Product*> products;
  for_each_narrow_product(isa, [&](const Product& product) {
    const Features present = this_cpu().features | fast_pmaddubsw | fast_pmaddwd;
    if ((product.needs & ~present) == 0) products.push_back(&product);
  });
  return products;
}

#if !DCNOPS_FLAG_VECTORS

std::vector<const Product*> twins() { return {}; }

#else

namespace {

using Ints = Vector<std::int32_t, 4>;

template <class T>
std::array<T, 16 / sizeof(T)> lanes_of(Ints vector) {
  std::array<T, 16 / sizeof(T)> values;
  std::memcpy(values.data(), &vector.data, sizeof values);
  return values;
}

/// Adds `Count` products to each lane, two at a time. `Limit` saturates each two.
template <class Column, class Weight, std::size_t Count, int Limit>
DCNOPS_NOINLINE Ints add_dots(Ints sum, Ints columns, Ints weights,
                              std::array<std::size_t, 4> column_at,
                              std::array<std::size_t, 4> weight_at) {
  const auto c = lanes_of<Column>(columns);
  const auto w = lanes_of<Weight>(weights);
  auto sums = lanes_of<std::int32_t>(sum);
  for (std::size_t lane = 0; lane < 4; ++lane) {
    const auto term = [&](std::size_t i) {
      return std::int64_t{c[column_at[lane] * Count + i]} * w[weight_at[lane] * Count + i];
    };
    for (std::size_t i = 0; i < Count; i += 2) {
      const std::int64_t pair = term(i) + term(i + 1);
      sums[lane] = static_cast<std::int32_t>(
          sums[lane] + (Limit == 0 ? pair : std::clamp<std::int64_t>(pair, -Limit - 1, Limit)));
    }
  }
  return Ints::load_unaligned(sums.data());
}

template <class Column, class Weight, int Limit = 0>
struct DotTwin {
  /// Without `ByLane`, every lane of the columns holds the same word.
  template <int Lane>
  static Ints add(Ints sum, Ints columns, Ints weights) {
    return add_dots<Column, Weight, 4 / sizeof(Column), Limit>(
        sum, columns, weights, {Lane, Lane, Lane, Lane}, {0, 1, 2, 3});
  }
};

struct UsmmlaTwin {
  static Ints add(Ints sum, Ints columns, Ints weights) {
    return add_dots<std::uint8_t, std::int8_t, 8, 0>(sum, columns, weights, {0, 0, 1, 1},
                                                     {0, 1, 0, 1});
  }
};

struct Fmla16Twin {
  using Halves = std::array<half, 8>;

  static Halves load(const std::byte* from) {
    Halves values;
    std::memcpy(values.data(), from, sizeof values);
    return values;
  }

  DCNOPS_NOINLINE static Halves add(Halves sum, half column, const Halves& weights) {
    const auto wide = [](half x) { return double{static_cast<float>(x)}; };
    for (std::size_t i = 0; i < sum.size(); ++i) {
      const double exact = wide(sum[i]) + wide(column) * wide(weights[i]);
      // The way to half leads through float. An odd last bit there keeps that from making a tie.
      auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(exact));
      const double rounded = std::bit_cast<float>(bits);
      if (rounded != exact) bits = (bits - (std::abs(rounded) > std::abs(exact) ? 1 : 0)) | 1;
      sum[i] = half(std::bit_cast<float>(bits));
    }
    return sum;
  }

  static Halves start(const Halves& columns, const Halves& weights) {
    return add({}, columns[0], weights);
  }

  template <int Lane>
  static Halves add(const Halves& sum, const Halves& columns, const Halves& weights) {
    return add(sum, columns[Lane], weights);
  }

  static Floats<4> widen(const Halves& values, int part) {
    return detail::load<4>(values.data() + 4 * part);
  }
};

template <class Dot, Encoding E, bool ByLane = false>
constexpr Product dots(ProductId id) {
  return EncodedProduct<DotTile<Dot, 4, 8, ByLane>, E, 2>::describe(id, 0, 1);
}

using ShortsTwin = DotTwin<std::int16_t, std::int16_t>;

constexpr Product all_twins[] = {
    dots<DotTwin<std::uint8_t, std::int8_t>, Encoding::bytes>(ProductId::vpdpbusd),
    dots<ShortsTwin, Encoding::shorts>(ProductId::vpdpwssd),
    dots<DotTwin<std::uint8_t, std::int8_t, 32767>, Encoding::byte_pairs>(ProductId::pmaddubsw),
    dots<ShortsTwin, Encoding::shorts>(ProductId::pmaddwd),
    dots<DotTwin<std::int8_t, std::int8_t>, Encoding::signed_bytes, true>(ProductId::sdot),
    EncodedProduct<MatrixTile<UsmmlaTwin>, Encoding::bytes, 2>::describe(ProductId::usmmla, 0, 1),
    EncodedProduct<HalfTile<Fmla16Twin>, Encoding::halves, 2, 2>::describe(ProductId::fmla16, 0, 1),
};

}  // namespace

std::vector<const Product*> twins() {
  std::vector<const Product*> products;
  for (const Product& twin : all_twins) products.push_back(&twin);
  return products;
}

#endif

}  // namespace dcnops::test
