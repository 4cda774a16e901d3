#include "limits.hpp"

namespace dcnops::bench {
namespace {

constexpr int turns = 200'000;

/// Enough independent chains to hide the latency, and few enough to stay in registers.
template <class Vector, int Chains>
[[gnu::always_inline]] inline double burst() {
  static volatile float seed = 0.5F;
  const Vector factor = Vector{} + seed;
  Vector sums[static_cast<std::size_t>(Chains)];
  DCNOPS_UNROLL
  for (int i = 0; i < Chains; ++i) sums[i] = Vector{} + seed;
  for (int turn = 0; turn < turns; ++turn) {
    DCNOPS_UNROLL
    for (int i = 0; i < Chains; ++i) {
#ifdef __aarch64__
      sums[i] += sums[i] * (factor - factor);  // its multiply-add overwrites the addend
#else
      sums[i] = sums[i] * factor + factor;
#endif
    }
  }
  Vector total{};
  DCNOPS_UNROLL
  for (int i = 0; i < Chains; ++i) total += sums[i];
  [[maybe_unused]] static volatile Vector result;
  result = total;
  return 2.0 * turns * Chains * sizeof(Vector) / sizeof(float);
}

using Floats4 [[gnu::vector_size(16)]] = float;

#if DCNOPS_X86
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;
[[gnu::target("avx2,fma")]] double avx2_burst() { return burst<Floats8, 14>(); }
[[gnu::target("avx512f")]] double avx512_burst() { return burst<Floats16, 14>(); }
#endif

}  // namespace

double multiply_add_burst(Isa isa) {
#if DCNOPS_X86
  if (isa == Isa::avx512) return avx512_burst();
  if (isa == Isa::avx2) return avx2_burst();
#endif
  constexpr int chains = DCNOPS_X86 ? 14 : 16;
  return isa == Isa::scalar ? burst<float, chains>() : burst<Floats4, chains>();
}

}  // namespace dcnops::bench
