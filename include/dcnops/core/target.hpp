// What this translation unit is compiled for.
//
// A linker keeps one copy of each inline function, so a copy compiled with -mavx2 could serve a
// caller that runs on any CPU. All our functions therefore either sit in the inline namespace
// DCNOPS_TARGET, which is named for the flags, or are DCNOPS_INLINE and leave no copy.
#pragma once

#if __cplusplus <= 201703L && !(defined(_MSVC_LANG) && _MSVC_LANG > 201703L)
#error "dcnops needs C++20. From older C++, use its C library: <dcnops/dcnops.h>, see docs/c.md"
#include <stopping at the error above>  // a missing file is fatal, which spares a thousand more
#endif

#if defined(_MSC_VER) && !defined(__clang__)
#define DCNOPS_INLINE __forceinline
#define DCNOPS_INLINE_LAMBDA
#define DCNOPS_NOINLINE __declspec(noinline)
#define DCNOPS_COLD __declspec(noinline)
#define DCNOPS_UNROLL
#else
#define DCNOPS_INLINE inline __attribute__((always_inline))
#define DCNOPS_INLINE_LAMBDA __attribute__((always_inline))
#define DCNOPS_NOINLINE __attribute__((noinline))
#define DCNOPS_COLD __attribute__((noinline, cold))
#define DCNOPS_UNROLL _Pragma("GCC unroll 16")
#endif

// Tuned for Zen, Clang unrolls short loops over rows so far that they slow the compiler by half.
#ifdef __clang__
#define DCNOPS_AS_WRITTEN _Pragma("clang loop unroll(disable) vectorize(disable)")
#else
#define DCNOPS_AS_WRITTEN
#endif

// Emscripten announces the x86 instructions that it imitates.
#if (defined(__SSE2__) || defined(_M_X64)) && !defined(__wasm__)
#define DCNOPS_X86 1
#else
#define DCNOPS_X86 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define DCNOPS_ARM64 1
#else
#define DCNOPS_ARM64 0
#endif

// The 32-bit ARM systems on which a program can ask for NEON as it runs.
#if defined(__arm__) && defined(__linux__) && defined(__ARM_FP) && __ARM_ARCH_PROFILE == 'A'
#define DCNOPS_ARMV7_LINUX 1
#else
#define DCNOPS_ARMV7_LINUX 0
#endif

// The widest instruction set that the flags allow. The kernels take the bytes to be little-endian,
// and xsimd needs RISC-V's vectors to have a fixed length.
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
// None.
#elif DCNOPS_X86 && defined(__AVX512F__)
#define DCNOPS_FLAG_ISA avx512
#elif DCNOPS_X86 && defined(__AVX2__)
#define DCNOPS_FLAG_ISA avx2
#elif DCNOPS_X86
#define DCNOPS_FLAG_ISA sse2
#elif defined(__ARM_NEON) || defined(_M_ARM64)
#define DCNOPS_FLAG_ISA neon
#elif defined(__wasm_simd128__) && defined(__EMSCRIPTEN__)
#define DCNOPS_FLAG_ISA wasm
#elif defined(__riscv_v_fixed_vlen) && __riscv_v_fixed_vlen == 128
#define DCNOPS_FLAG_ISA rvv
#elif defined(__VSX__)
#define DCNOPS_FLAG_ISA vsx
#endif

#ifdef DCNOPS_FLAG_ISA
#define DCNOPS_FLAG_VECTORS 1
#else
#define DCNOPS_FLAG_VECTORS 0
#define DCNOPS_FLAG_ISA scalar
#endif

// The kernels' instruction set. Define it as another of `Isa`'s names to choose a lesser one.
#ifndef DCNOPS_ISA
#define DCNOPS_ISA DCNOPS_FLAG_ISA
#endif

#if defined(__APX_F__) || defined(__AVX10_2__)
#define DCNOPS_FLAG_LEVEL b
#elif defined(__AVX512FP16__)
#define DCNOPS_FLAG_LEVEL a
#elif defined(__AVX512VBMI__)
#define DCNOPS_FLAG_LEVEL 9
#elif defined(__AVX512VL__) || defined(__AVX512BW__) || defined(__AVX512DQ__)
#define DCNOPS_FLAG_LEVEL 8
#elif defined(__AVX512F__)
#define DCNOPS_FLAG_LEVEL 7
#elif defined(__AVX2__)
#define DCNOPS_FLAG_LEVEL 6
#elif defined(__AVX__)
#define DCNOPS_FLAG_LEVEL 5
#elif defined(__SSE4_2__) || defined(__ARM_FEATURE_SVE2)
#define DCNOPS_FLAG_LEVEL 4
#elif defined(__SSE4_1__) || defined(__ARM_FEATURE_SVE)
#define DCNOPS_FLAG_LEVEL 3
#elif defined(__SSSE3__) || defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC) || \
    (defined(__arm__) && defined(__ARM_NEON) && (__ARM_FP & 2))
#define DCNOPS_FLAG_LEVEL 2
#elif defined(__SSE3__) || defined(__ARM_FEATURE_ATOMICS) || \
    (defined(__arm__) && defined(__ARM_NEON))
#define DCNOPS_FLAG_LEVEL 1
#else
#define DCNOPS_FLAG_LEVEL 0
#endif

// MSVC's /arch:AVX2 includes FMA and F16C without announcing them.
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__wasm_relaxed_simd__) || \
    (defined(_MSC_VER) && defined(__AVX2__))
#define DCNOPS_FLAG_FMA 1
#else
#define DCNOPS_FLAG_FMA 0
#endif

#if defined(__F16C__) || (defined(_MSC_VER) && !defined(__clang__) && defined(__AVX2__))
#define DCNOPS_FLAG_F16C 1
#else
#define DCNOPS_FLAG_F16C 0
#endif

#if defined(__BMI__) || defined(__BMI2__) || defined(__LZCNT__) || defined(__MOVBE__)
#define DCNOPS_FLAG_BMI 1
#else
#define DCNOPS_FLAG_BMI 0
#endif

// The dot-product instructions, of which each processor family has two.
#if defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define DCNOPS_FLAG_DOT 1
#else
#define DCNOPS_FLAG_DOT 0
#endif

#if defined(__AVX512VNNI__) || defined(__ARM_FEATURE_MATMUL_INT8)
#define DCNOPS_FLAG_WIDE_DOT 1
#else
#define DCNOPS_FLAG_WIDE_DOT 0
#endif

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#define DCNOPS_FLAG_FAST_MATH 1
#else
#define DCNOPS_FLAG_FAST_MATH 0
#endif

#ifdef DCNOPS_DISPATCH
#define DCNOPS_FLAG_DISPATCH 1
#else
#define DCNOPS_FLAG_DISPATCH 0
#endif

#define DCNOPS_PASTE(isa, a, b, c, d, e, f, g, h) isa##_##a##b##c##d##e##f##g##h
#define DCNOPS_EXPAND_AND_PASTE(...) DCNOPS_EXPAND(DCNOPS_PASTE(__VA_ARGS__))
#define DCNOPS_EXPAND(x) x
#define DCNOPS_TARGET                                                                       \
  DCNOPS_EXPAND_AND_PASTE(DCNOPS_ISA, DCNOPS_FLAG_LEVEL, DCNOPS_FLAG_FMA, DCNOPS_FLAG_F16C, \
                          DCNOPS_FLAG_BMI, DCNOPS_FLAG_DOT, DCNOPS_FLAG_WIDE_DOT,           \
                          DCNOPS_FLAG_FAST_MATH, DCNOPS_FLAG_DISPATCH)
