// Compiled twice with different -m flags, with UNIT naming the function.
#include "workload.hpp"

const char* UNIT(const Workload<float>& workload) {
  const bool ran = run_operators<dcnops::Layout::nchw, dcnops::Border::zero>(workload);
  return ran ? dcnops::isa_name() : "nothing";
}
