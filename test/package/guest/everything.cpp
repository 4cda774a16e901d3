// Instantiates the whole library, so that the compiler warns about all that it can.
#include <dcnops/openmp.hpp>
#include <dcnops/reference/reference.hpp>
#include <dcnops/thread_pool.hpp>

#include "workload.hpp"

bool run_everything(const Workload<float>& floats, const Workload<dcnops::half>& halves) {
  using dcnops::Border, dcnops::Layout;
  dcnops::ThreadPool pool;
  const auto expected = dcnops::reference::deform_conv(conv_tensors<Layout::nchw>(halves),
                                                       {halves.weights, filters}, {}, conv_params);
  return !expected.sums.empty() &&
         run_operators<Layout::nchw, Border::zero>(floats, pool.executor()) &&
         run_operators<Layout::nhwc, Border::clamp>(halves, dcnops::openmp_executor());
}
