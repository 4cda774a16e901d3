// Chooses a narrow product, where the precision allows one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/dispatch/select.hpp"
#include "dcnops/detail/driver/quantise.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// The time that one pixel of one weight group takes, in float multiply-adds.
inline double product_cost(const Product& product, std::int64_t depth,
                           std::int64_t outputs) noexcept {
  const auto columns = static_cast<double>(round_up(depth, product.step));
  const auto width = static_cast<double>(round_up(outputs, product.lanes));
  const double multiplying = columns * width * 100 / product.speed;
  if (product.encode == nullptr) return multiplying;
  constexpr double per_column = 6, per_sum = 6, per_row = 100;  // fitted on Zen 4
  const auto chunks = static_cast<double>(divide_up<std::int64_t>(depth, encoded_depth));
  return multiplying + per_column * columns + chunks * (per_sum * width + per_row * product.lanes);
}

/// The fastest that the precision allows. Error is not worth a slight gain.
inline const Product* choose_product(const ConvSpec& spec, Precision allowed) noexcept {
  const Product* best = spec.kernels->float_product;
  if (has_one_panel(spec)) return best;
  const Shape& w = spec.filter;
  const auto cost = [&](const Product& product) {
    return product_cost(product, w.c * w.h * w.w, w.n / spec.params.groups);
  };
  double least = 0.85 * cost(*best);
  for_each_narrow_product(spec.kernels->isa, [&](const Product& product) {
    const bool suits =
        product.precision() <= allowed && (product.needs & ~this_cpu().features) == 0;
    if (!suits || cost(product) >= least) return;
    best = &product;
    least = cost(product);
  });
  return best;
}

inline bool pack_narrow(const ConvSpec& spec, const AnyWeights& from, std::byte* body) noexcept {
  bool suits = true;
  for (std::int64_t group = 0; group < spec.params.groups; ++group) {
    suits = Quantiser(spec, from, group, body).pack() && suits;
  }
  return suits;
}

inline constexpr Narrowing narrowing{choose_product, pack_narrow};

DCNOPS_INLINE const Narrowing* narrowing_for(Precision precision) noexcept {
  return precision == Precision::full ? nullptr : &narrowing;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
