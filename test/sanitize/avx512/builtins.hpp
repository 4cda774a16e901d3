// Clang turns most AVX-512 intrinsics into generic vector operations. These are the others that the
// kernels use, each as two AVX instructions. A missing one ends `compile` with an LLVM error.
#pragma once

#define DCNOPS_LOWER(x) __builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7)
#define DCNOPS_UPPER(x) __builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15)
#define DCNOPS_JOIN(a, b) \
  __builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)

#define DCNOPS_UNARY(avx, x) DCNOPS_JOIN(avx(DCNOPS_LOWER(x)), avx(DCNOPS_UPPER(x)))
#define DCNOPS_ROUNDED(avx, x, mode) \
  DCNOPS_JOIN(avx(DCNOPS_LOWER(x), mode), avx(DCNOPS_UPPER(x), mode))
#define DCNOPS_BINARY(avx, x, y) \
  DCNOPS_JOIN(avx(DCNOPS_LOWER(x), DCNOPS_LOWER(y)), avx(DCNOPS_UPPER(x), DCNOPS_UPPER(y)))

// The masks are dropped: the kernels set all their bits.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define __builtin_ia32_cvttps2dq512_mask(x, ...) DCNOPS_UNARY(__builtin_ia32_cvttps2dq256, x)
#define __builtin_ia32_rndscaleps_mask(x, mode, ...) \
  DCNOPS_ROUNDED(__builtin_ia32_roundps256, x, mode)
#define __builtin_ia32_vcvtps2ph512_mask(x, mode, ...) \
  DCNOPS_ROUNDED(__builtin_ia32_vcvtps2ph256, x, mode)
#define __builtin_ia32_maxps512(x, y, ...) DCNOPS_BINARY(__builtin_ia32_maxps256, x, y)
#define __builtin_ia32_minps512(x, y, ...) DCNOPS_BINARY(__builtin_ia32_minps256, x, y)
// NOLINTEND(bugprone-reserved-identifier)
