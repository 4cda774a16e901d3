// Vectors of any width up to the instruction set's. A width of 1 is a plain number, so the same
// kernels serve channel tails and targets without SIMD.
//
// Each helper in this folder ends in a form on xsimd alone. The intrinsics before it are faster.
//
// xsimd's scalar functions and the standard library's are shared between instruction sets, so
// the kernels call neither.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "dcnops/core/isa.hpp"
#include "dcnops/detail/simd/xsimd.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline constexpr Isa kernel_isa = Isa::DCNOPS_ISA;

/// Floats in the widest vector.
inline constexpr int lanes = kernel_isa == Isa::avx512   ? 16
                             : kernel_isa == Isa::avx2   ? 8
                             : kernel_isa == Isa::scalar ? 1
                                                         : 4;

/// The next width down: there are no vectors of two floats.
constexpr int next_width(int width) noexcept { return width > 4 ? width / 2 : 1; }

template <class T, int Width>
struct VectorOf;

template <class T>
struct VectorOf<T, 1> {
  using type = T;
};

template <class T, int Width>
using Vector = typename VectorOf<T, Width>::type;

template <int Width = lanes>
using Floats = Vector<float, Width>;

DCNOPS_INLINE float mul_add(float a, float b, float c) noexcept {
  // These round as the vectors do, so that tails agree with them.
#if DCNOPS_FLAG_VECTORS && defined(__wasm_relaxed_simd__)
  return wasm_f32x4_extract_lane(
      wasm_f32x4_relaxed_madd(wasm_f32x4_splat(a), wasm_f32x4_splat(b), wasm_f32x4_splat(c)), 0);
#elif (DCNOPS_FLAG_FMA || defined(__riscv_vector) || defined(__VSX__)) && defined(__GNUC__)
  return __builtin_fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

DCNOPS_INLINE float divide(float a, float b) noexcept { return a / b; }

template <class T>
DCNOPS_INLINE T select(bool condition, T yes, T no) noexcept {
  return condition ? yes : no;
}

DCNOPS_INLINE bool any(bool condition) noexcept { return condition; }

/// With a NaN, these give either argument.
DCNOPS_INLINE float lesser(float a, float b) noexcept { return a < b ? a : b; }
DCNOPS_INLINE float greater(float a, float b) noexcept { return a > b ? a : b; }

/// For values within the range of int32. Others give an unspecified result.
DCNOPS_INLINE std::int32_t truncate(float x) noexcept {
  return x > -0x1p30F && x < 0x1p30F ? static_cast<std::int32_t>(x) : 0;
}

DCNOPS_INLINE float to_float(std::int32_t i) noexcept { return static_cast<float>(i); }

DCNOPS_INLINE float floor(float x) noexcept {
  const float whole = to_float(truncate(x));
  return whole > x ? whole - 1 : whole;
}

/// The float whose exponent field holds the lowest bits of `x`.
DCNOPS_INLINE float shift_to_exponent(float x) noexcept {
  return __builtin_bit_cast(float, __builtin_bit_cast(std::uint32_t, x) << 23);
}

#if DCNOPS_FLAG_VECTORS

template <class T, int Width>
struct VectorOf {
#if XSIMD_WITH_NEON64
  using type = xsimd::batch<T, xsimd::neon64>;  // even where SVE has the same width
#else
  using type = xsimd::make_sized_batch_t<T, static_cast<std::size_t>(Width)>;
#endif
};

template <class A>
using FloatBatch = xsimd::batch<float, A>;
template <class A>
using IntBatch = xsimd::batch<std::int32_t, A>;

// `select`, `any`, `floor` and `to_float` of batches are found in xsimd by their arguments.

template <class A>
DCNOPS_INLINE FloatBatch<A> mul_add(FloatBatch<A> a, FloatBatch<A> b, FloatBatch<A> c) noexcept {
#if DCNOPS_X86 && DCNOPS_FLAG_FMA  // xsimd does not fuse these on avxvnni (14.2) or avx2_128 (14.3)
  if constexpr (sizeof a == 16) return _mm_fmadd_ps(a, b, c);
  if constexpr (sizeof a == 32) return _mm256_fmadd_ps(a, b, c);
#elif DCNOPS_X86 && defined(__GNUC__) && !defined(__clang__)
  if constexpr (sizeof a == 16) {  // or GCC puts off a sum's steps until the last, and spills
    __m128 sum = a * b + c;
    __asm__("" : "+x"(sum));
    return sum;
  }
#elif defined(__wasm_relaxed_simd__)
  return wasm_f32x4_relaxed_madd(a, b, c);
#endif
  return xsimd::fma(a, b, c);
}

/// Correctly rounded.
template <class A>
DCNOPS_INLINE FloatBatch<A> divide(FloatBatch<A> a, FloatBatch<A> b) noexcept {
#if DCNOPS_NEON32  // xsimd only estimates it; the compiler divides lane by lane
  return a.data / b.data;
#else
  return a / b;
#endif
}

/// a * b[Lane] + c. 32-bit NEON rounds the product, even where its `mul_add` does not.
template <int Lane, class A>
DCNOPS_INLINE FloatBatch<A> mul_add_lane(FloatBatch<A> a, FloatBatch<A> b,
                                         FloatBatch<A> c) noexcept {
#if XSIMD_WITH_NEON64
  return vfmaq_laneq_f32(c, a, b, Lane);
#elif DCNOPS_NEON32
  return vmlaq_lane_f32(c, a, Lane < 2 ? vget_low_f32(b) : vget_high_f32(b), Lane % 2);
#else
  constexpr xsimd::batch_constant<std::uint32_t, A, Lane, Lane, Lane, Lane> each;
  const auto bits = xsimd::swizzle(xsimd::bitwise_cast<std::uint32_t>(b), each);
  return mul_add(a, xsimd::bitwise_cast<float>(bits), c);
#endif
}

template <class A>
DCNOPS_INLINE FloatBatch<A> lesser(FloatBatch<A> a, FloatBatch<A> b) noexcept {
  return (xsimd::min)(a, b);
}

template <class A>
DCNOPS_INLINE FloatBatch<A> greater(FloatBatch<A> a, FloatBatch<A> b) noexcept {
  return (xsimd::max)(a, b);
}

template <class A>
DCNOPS_INLINE IntBatch<A> truncate(FloatBatch<A> x) noexcept {
#ifdef __wasm_simd128__  // xsimd converts lane by lane
  return wasm_i32x4_trunc_sat_f32x4(x);
#else
  return xsimd::to_int(x);
#endif
}

template <class A>
DCNOPS_INLINE FloatBatch<A> shift_to_exponent(FloatBatch<A> x) noexcept {
  return xsimd::bitwise_cast<float>(xsimd::bitwise_cast<std::int32_t>(x) << 23);
}

template <class A>
DCNOPS_INLINE FloatBatch<A> from_bits(IntBatch<A> bits) noexcept {
  return xsimd::bitwise_cast<float>(bits);
}

#endif

/// `x`, which -ffast-math may not merge into the sums around it.
template <class V>
DCNOPS_INLINE V opaque(V x) noexcept {
#if DCNOPS_FLAG_FAST_MATH && defined(__GNUC__)
  __asm__("" : "+m"(x));
#endif
  return x;
}

/// `x`, raised to `low`. NaN stays NaN, which a hardware maximum does not promise.
template <class V>
DCNOPS_INLINE V at_least(V x, V low) noexcept {
  return select(x < low, low, x);
}

/// `x`, lowered to `high`. NaN stays NaN.
template <class V>
DCNOPS_INLINE V at_most(V x, V high) noexcept {
  return select(x > high, high, x);
}

template <int Width = lanes>
DCNOPS_INLINE Floats<Width> load(const float* from) noexcept {
  if constexpr (Width == 1) {
    float value;  // packed weights may have been moved to any address
    std::memcpy(&value, static_cast<const void*>(from), sizeof value);
    return value;
  } else {
    return Floats<Width>::load_unaligned(from);
  }
}

template <int Width = lanes>
DCNOPS_INLINE void store_to(float* to, Floats<Width> values) noexcept {
  if constexpr (Width == 1) {
    *to = values;
  } else {
    values.store_unaligned(to);
  }
}

/// Starts moving the line at `address` into the cache of that level. It never faults.
template <int Level = 2>
DCNOPS_INLINE void prefetch([[maybe_unused]] std::uintptr_t address) noexcept {
#if defined(__GNUC__)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - Level);
  __asm__ volatile("");  // or GCC removes a function that only prefetches, as having no effect
#elif DCNOPS_X86
  _mm_prefetch(reinterpret_cast<const char*>(address), Level == 1 ? _MM_HINT_T0 : _MM_HINT_T1);
#endif
}

/// Tuned for Zen, GCC would load a vector again for each multiply-add that uses it.
template <class V>
DCNOPS_INLINE void keep_in_register([[maybe_unused]] V vector) noexcept {
#if DCNOPS_X86 && defined(__GNUC__) && !defined(__clang__)
  if constexpr (sizeof vector == 32) __asm__ volatile("" : : "x"(vector.data));
#endif
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
