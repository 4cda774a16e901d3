// Includes xsimd, shielded from a host's `min` and `max` macros.
#pragma once

#include <bit>
#include <version>
#include <xsimd/config/xsimd_config.hpp>

// In C++23, xsimd 14.2 omits these unless the library announces them, which libc++ 14 does not.
#if XSIMD_VERSION_MAJOR == 14 && XSIMD_VERSION_MINOR == 2 && __cplusplus > 202002L && \
    !defined(__cpp_lib_bitops)
namespace xsimd::detail {
using std::countl_one, std::countl_zero, std::countr_one, std::countr_zero, std::popcount;
}
#endif

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max
#if defined(__GNUC__) && !defined(__clang__)
// GCC 12 warns about the deliberately undefined vectors in its own AVX-512 header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <xsimd/xsimd.hpp>

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
#pragma pop_macro("max")
#pragma pop_macro("min")

#define DCNOPS_NEON32 (XSIMD_WITH_NEON && !XSIMD_WITH_NEON64)

#if XSIMD_VERSION_MAJOR < 14
#error "dcnops needs xsimd 14 or later"
#endif
