// Runs the baseline translation unit, and the wide one too if the CPU can.
#include <vector>

#include "checks.hpp"

const char* baseline(const Workload<float>& workload);
const char* wide(const Workload<float>& workload);

int main() {
  std::vector<float> input(elements), weights(filters.size()), offsets(3 * points * pixels);
  fill_with_wave(input, 1);
  fill_with_wave(weights, 0.1F);
  fill_with_wave(offsets, 2);
  const auto run = [&](auto unit) {
    std::vector<float> outputs(operators * elements);
    const Workload<float> workload{input, weights, offsets, outputs};
    std::puts(unit(workload));
    check_convolution<dcnops::Layout::nchw>(workload, dcnops::Border::zero);
    return outputs;
  };

  const auto expected = run(baseline);
  if (!__builtin_cpu_supports("avx2")) return 0;
  const auto actual = run(wide);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    require(std::abs(actual[i] - expected[i]) < 1e-4F, "both units give the same numbers");
  }
}
