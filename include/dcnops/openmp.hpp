// An executor on OpenMP's threads. Compile with OpenMP; without it, the tasks run one by one.
#pragma once

#include "dcnops/core/executor.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace dcnops {
namespace detail::inline DCNOPS_TARGET {

#ifdef _OPENMP
inline namespace with_openmp {
#else
inline namespace without_openmp {
#endif

struct OpenMpForkJoin {
  void operator()(int count, Task task) const noexcept {
#ifdef _OPENMP
#pragma omp parallel for num_threads(count)
#endif
    for (int i = 0; i < count; ++i) task(i);
  }
};

inline constexpr OpenMpForkJoin openmp_fork_join;

}  // namespace with_openmp or without_openmp
}  // namespace detail::inline DCNOPS_TARGET

DCNOPS_INLINE Executor openmp_executor(int threads) noexcept {
  return {threads, detail::openmp_fork_join};
}

/// On OpenMP's default number of threads.
DCNOPS_INLINE Executor openmp_executor() noexcept {
#ifdef _OPENMP
  return openmp_executor(omp_get_max_threads());
#else
  return {};
#endif
}

}  // namespace dcnops
