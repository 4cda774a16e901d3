// Which kernels this CPU can run, and its cache. xsimd 14.2 cannot detect F16C or AVX-512VL, which
// they use.
#pragma once

#include <cstdint>

#include "dcnops/core/isa.hpp"
#include "dcnops/detail/base/features.hpp"

#if DCNOPS_X86 && defined(_MSC_VER)
#include <intrin.h>
#elif (DCNOPS_ARM64 && defined(__linux__)) || DCNOPS_ARMV7_LINUX
#include <sys/auxv.h>
#endif

namespace dcnops::detail::inline DCNOPS_TARGET {

struct Cpu {
  Isa isa = Isa::scalar;
  Features features = 0;
  std::int64_t level_2_bytes = 512 << 10;  // of one core; this is a cautious guess
};

#if DCNOPS_X86

struct Cpuid {
  std::uint32_t eax, ebx, ecx, edx;
};

inline Cpuid cpuid(std::uint32_t leaf, int subleaf = 0) noexcept {
#ifdef _MSC_VER
  int registers[4];
  __cpuidex(registers, static_cast<int>(leaf), subleaf);
  return __builtin_bit_cast(Cpuid, registers);
#else
  Cpuid r{};
  __asm__("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(subleaf));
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

inline Cpu detect_cpu() noexcept {
  Cpu cpu{detect_isa()};
  if (cpuid(0x80000000).eax >= 0x80000006) {
    if (const std::int64_t kib = cpuid(0x80000006).ecx >> 16; kib != 0)
      cpu.level_2_bytes = kib << 10;
  }
  if (cpu.isa < Isa::avx2) return cpu;
  if (cpuid(7).eax >= 1 && (cpuid(7, 1).eax & 1U << 4) != 0) cpu.features |= avx_vnni;
  if (cpu.isa == Isa::avx512 && (cpuid(7).ecx & 1U << 11) != 0) cpu.features |= avx512_vnni;
  // From Zen 3, integers have two multipliers and two adders of their own. Intel's adds take the
  // multipliers' ports, and the earlier Zens have one multiplier.
  constexpr std::uint32_t genu = 0x756e6547;
  const std::uint32_t family = (cpuid(1).eax >> 8 & 0xf) + (cpuid(1).eax >> 20 & 0xff);
  if (cpuid(0).ebx == genu) return {cpu.isa, cpu.features | fast_pmaddubsw, cpu.level_2_bytes};
  if (family >= 0x19) cpu.features |= fast_pmaddubsw | fast_pmaddwd;
  return cpu;
}

#elif DCNOPS_ARM64

inline Cpu detect_cpu() noexcept {
  Cpu cpu{Isa::neon};
#if defined(__linux__)
  if ((getauxval(AT_HWCAP) & 1U << 10) != 0) cpu.features |= fp16;
  if ((getauxval(AT_HWCAP) & 1U << 20) != 0) cpu.features |= dotprod;
  if ((getauxval(AT_HWCAP2) & 1U << 13) != 0) cpu.features |= i8mm;
#else  // what the compiler may assume, as it does on Apple's processors
  cpu.features = (DCNOPS_FLAG_DOT ? dotprod : 0U) | (DCNOPS_FLAG_WIDE_DOT ? i8mm : 0U);
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
  cpu.features |= fp16;
#endif
#endif
  return cpu;
}

#elif DCNOPS_ARMV7_LINUX

inline Cpu detect_cpu() noexcept {
  return {(getauxval(AT_HWCAP) & 1U << 12) != 0 ? Isa::neon : Isa::scalar};
}

#else

inline Cpu detect_cpu() noexcept { return {Isa::DCNOPS_FLAG_ISA}; }

#endif

inline const Cpu& this_cpu() noexcept {
  static const Cpu cpu = detect_cpu();  // a virtual machine takes microseconds over each cpuid
  return cpu;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
