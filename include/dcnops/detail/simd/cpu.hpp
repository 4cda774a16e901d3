// Which kernels this CPU can run. xsimd 14.2 cannot detect F16C or AVX-512VL, which they use.
#pragma once

#include <cstdint>

#include "dcnops/core/isa.hpp"

#if DCNOPS_X86 && defined(_MSC_VER)
#include <intrin.h>
#endif

namespace dcnops::detail::inline DCNOPS_TARGET {

#if DCNOPS_X86

struct Cpuid {
  std::uint32_t eax, ebx, ecx, edx;
};

inline Cpuid cpuid(int leaf) noexcept {
#ifdef _MSC_VER
  int registers[4];
  __cpuidex(registers, leaf, 0);
  return __builtin_bit_cast(Cpuid, registers);
#else
  Cpuid r{};
  __asm__("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(0));
  return r;
#endif
}

/// The register files that the operating system saves.
inline std::uint32_t saved_state() noexcept {
#if defined(_MSC_VER) && !defined(__clang__)
  return static_cast<std::uint32_t>(_xgetbv(0));
#else
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

inline Isa detect_isa() noexcept {
  const auto has = [](std::uint32_t bits, std::uint32_t wanted) {
    return (bits & wanted) == wanted;
  };
  constexpr std::uint32_t fma_xsave_avx_f16c = 1U << 12 | 1U << 27 | 1U << 28 | 1U << 29;
  constexpr std::uint32_t avx2 = 1U << 5;
  constexpr std::uint32_t avx512_f_dq_cd_bw_vl = 1U << 16 | 1U << 17 | 1U << 28 | 3U << 30;
  constexpr std::uint32_t ymm_state = 0x06;
  constexpr std::uint32_t zmm_state = 0xe6;

  if (cpuid(0).eax < 7 || !has(cpuid(1).ecx, fma_xsave_avx_f16c)) return Isa::sse2;
  const std::uint32_t extended = cpuid(7).ebx;
  const std::uint32_t state = saved_state();
  if (!has(extended, avx2) || !has(state, ymm_state)) return Isa::sse2;
  return has(extended, avx512_f_dq_cd_bw_vl) && has(state, zmm_state) ? Isa::avx512 : Isa::avx2;
}

inline Isa cpu_isa() noexcept {
  static const Isa isa = detect_isa();  // a virtual machine takes microseconds over each cpuid
  return isa;
}

#elif defined(__aarch64__) || defined(_M_ARM64)

inline Isa cpu_isa() noexcept { return Isa::neon; }

#else

inline Isa cpu_isa() noexcept { return Isa::scalar; }

#endif

}  // namespace dcnops::detail::inline DCNOPS_TARGET
