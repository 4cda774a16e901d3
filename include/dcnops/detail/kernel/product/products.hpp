// The narrow products that this translation unit's flags allow. Their speeds were timed on Zen 4;
// ARM's are llvm-mca's estimates for Neoverse cores.
#pragma once

#include "dcnops/detail/kernel/product/encoded.hpp"
#include "dcnops/detail/simd/dot.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// `list` is a ProductList.
template <int Lanes>
struct NarrowProducts {
  static constexpr const Product* list[] = {nullptr};
};

#if DCNOPS_X86_DOTS

template <int Lanes>
requires(Lanes >= 8) struct NarrowProducts<Lanes> {
  template <class Dot, Encoding E, int Accumulators>
  using Dots = EncodedProduct<DotTile<Dot, Lanes, Accumulators, false>, E, Lanes / 4>;

  /// VNNI leaves no use for the older instructions, which also need more spare registers.
  template <int Bits>
  static constexpr Product best() noexcept {
    constexpr bool has_vnni = ((DCNOPS_FLAG_WIDE_DOT * 16 + DCNOPS_FLAG_DOT * 8) & Lanes) != 0;
    constexpr Features vnni = Lanes == 16 ? avx512_vnni : avx_vnni;
    if constexpr (has_vnni && Bits == 8) {
      return Dots<Vpdpbusd, Encoding::bytes, Lanes * 3 / 2>::describe(ProductId::vpdpbusd, vnni,
                                                                      400);
    } else if constexpr (has_vnni) {
      return Dots<Vpdpwssd, Encoding::shorts, Lanes * 3 / 2>::describe(ProductId::vpdpwssd, vnni,
                                                                       200);
    } else if constexpr (Bits == 8) {
      return Dots<Pmaddubsw, Encoding::byte_pairs, Lanes>::describe(ProductId::pmaddubsw,
                                                                    fast_pmaddubsw, 180);
    } else {
      return Dots<Pmaddwd, Encoding::shorts, Lanes>::describe(ProductId::pmaddwd, fast_pmaddwd,
                                                              160);
    }
  }

  static constexpr Product bits8 = best<8>(), bits16 = best<16>();
  static constexpr const Product* list[] = {&bits8, &bits16, nullptr};
};

#elif XSIMD_WITH_NEON64

template <int Lanes>
requires(Lanes == 4) struct NarrowProducts<Lanes> {
#if DCNOPS_FLAG_DOT
  static constexpr Product dots =
      EncodedProduct<DotTile<Sdot, Lanes, 16, true>, Encoding::signed_bytes, 2>::describe(
          ProductId::sdot, dotprod, 400);
#endif
#if DCNOPS_FLAG_WIDE_DOT
  static constexpr Product matrices =
      EncodedProduct<MatrixTile<Usmmla>, Encoding::bytes, Lanes>::describe(ProductId::usmmla, i8mm,
                                                                           600);
#endif
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
  static constexpr Product halves =
      EncodedProduct<HalfTile<Fmla16>, Encoding::halves, Lanes, 2>::describe(ProductId::fmla16,
                                                                             fp16, 130);
#endif

  static constexpr const Product* list[] = {
#if DCNOPS_FLAG_DOT
    &dots,
#endif
#if DCNOPS_FLAG_WIDE_DOT
    &matrices,
#endif
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
    &halves,
#endif
    nullptr
  };
};

#endif

}  // namespace dcnops::detail::inline DCNOPS_TARGET
