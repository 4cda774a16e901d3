// Clang turns most AVX-512 intrinsics into generic vector operations. These are the others that the
// kernels use, each as two AVX instructions. A missing one ends `compile` with an LLVM error.
#pragma once

#define DCNOPS_LOWER(x) __builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7)
#define DCNOPS_UPPER(x) __builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15)

// The masks are dropped: the kernels set all their bits.
#define DCNOPS_IN_HALVES(builtin, x, ...)                                                        \
  __builtin_shufflevector(builtin(DCNOPS_LOWER(x) __VA_OPT__(, ) __VA_ARGS__),                   \
                          builtin(DCNOPS_UPPER(x) __VA_OPT__(, ) __VA_ARGS__), 0, 1, 2, 3, 4, 5, \
                          6, 7, 8, 9, 10, 11, 12, 13, 14, 15)

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __builtin_ia32_cvtps2dq512_mask(x, ...) DCNOPS_IN_HALVES(__builtin_ia32_cvtps2dq256, x)
#define __builtin_ia32_cvttps2dq512_mask(x, ...) DCNOPS_IN_HALVES(__builtin_ia32_cvttps2dq256, x)
#define __builtin_ia32_rndscaleps_mask(x, mode, ...) \
  DCNOPS_IN_HALVES(__builtin_ia32_roundps256, x, mode)
#define __builtin_ia32_vcvtps2ph512_mask(x, mode, ...) \
  DCNOPS_IN_HALVES(__builtin_ia32_vcvtps2ph256, x, mode)
// NOLINTEND(bugprone-reserved-identifier)
