// ncnn has no pool to lend: its layers use OpenMP.
#pragma once

#include <cpu.h>
#include <option.h>

#include <algorithm>

#include "dcnops/openmp.hpp"
#if NCNN_THREADS && !defined(_OPENMP)
#include "dcnops/thread_pool.hpp"
#endif

namespace dcnops::detail::in_ncnn {

inline Executor executor(const ncnn::Option& opt) {
  const int tasks = std::clamp(opt.num_threads, 1, Executor::max_tasks);
#if NCNN_THREADS && !defined(_OPENMP)
  // An app is often compiled without OpenMP even though its ncnn has it.
  if (tasks > 1) {
    static ThreadPool pool(ncnn::get_cpu_count());
    return {tasks, pool};
  }
#endif
  return openmp_executor(tasks);
}

}  // namespace dcnops::detail::in_ncnn
