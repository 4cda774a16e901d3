// Built with -ffast-math, which lets the compiler assume that no offset is NaN or infinite.
#include <sys/mman.h>

#include <cstdint>
#include <cstring>

#include "checks.hpp"

namespace {

/// Floats that start on a page, amid 4 GiB that fault on any access. The input fills its page.
std::span<float> guarded(std::size_t count) {
  constexpr std::size_t guard = std::size_t{1} << 31;
  void* const region = mmap(nullptr, 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(region != MAP_FAILED, "the address space is reserved");
  float* const data = static_cast<float*>(region) + guard / sizeof(float);
  require(mprotect(data, count * sizeof(float), PROT_READ | PROT_WRITE) == 0, "the data is mapped");
  return {data, count};
}

// As bits, which the compiler can assume nothing about: NaN, infinity, the largest float, 2^32,
// 2^31, 2^30, 2^24, 2^16, and just past the map.
constexpr std::uint32_t hostile[]{0x7fc00000, 0x7f800001, 0x7f800000, 0x7f7fffff, 0x4f800000,
                                  0x4f000000, 0x4e800000, 0x4b800000, 0x47800000, 0x41040000};

template <dcnops::Border B>
void check_border(const Workload<float>& workload, std::span<float> offsets) {
  constexpr auto layout = dcnops::Layout::nhwc;  // which is sampled where it lies
  fill_with_wave(offsets, 2);
  require(run_operators<layout, B>(workload), "ordinary offsets run");
  check_convolution<layout>(workload, B);

  for (const std::uint32_t magnitude : hostile) {
    for (const std::uint32_t bits : {magnitude, magnitude | 0x80000000U}) {
      for (const std::size_t step : {1U, 2U, 3U}) {
        fill_with_wave(offsets, 2);
        for (std::size_t i = 0; i < offsets.size(); i += step) {
          std::memcpy(&offsets[i], &bits, sizeof bits);
        }
        require(run_operators<layout, B>(workload), "hostile offsets run");
      }
    }
  }
}

void check_swish() {
  for (int i = -8000; i <= 8000; ++i) {
    const float x = static_cast<float>(i) / 100;
    float y = 0;
    require(dcnops::swish({&x, 1}, {&y, 1}).ok(), "Swish runs");
    const double expected = x / (1 + std::exp(-double{x}));
    require(std::abs(y - expected) <= 1e-5 * std::abs(expected), "Swish is within 1e-5");
  }
}

}  // namespace

int main() {
  const auto input = guarded(elements), weights = guarded(filters.size());
  const auto offsets = guarded(3 * points * pixels);
  fill_with_wave(input, 1);
  fill_with_wave(weights, 0.1F);
  const Workload<float> workload{input, weights, offsets, guarded(operators * elements)};
  check_border<dcnops::Border::zero>(workload, offsets);
  check_border<dcnops::Border::clamp>(workload, offsets);
  check_border<dcnops::Border::clamp_inside>(workload, offsets);
  check_swish();
  std::printf("%s, fast math %d\n", dcnops::isa_name(), DCNOPS_FLAG_FAST_MATH);
}
