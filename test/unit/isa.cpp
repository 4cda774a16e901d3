// The choice of instruction set.
#include "dcnops/isa.hpp"

#include <cstdlib>

#include "unit/check.hpp"

namespace dcnops::test {
namespace {

/// By the compiler's own detection, or as the script that emulates a CPU states it.
std::string expected_isa() {
  if (const char* const stated = std::getenv("DCNOPS_TEST_ISA")) return stated;
#if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) return "avx512";
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? "avx2" : "sse2";
#elif defined(__aarch64__)
  return "neon";
#elif defined(__wasm_simd128__)
  return "wasm";
#else
  return "";
#endif
}

TEST_CASE("Dispatch picks the widest instruction set of the CPU, within the cap", "[brief]") {
  const std::string expected = expected_isa();
  if (expected.empty()) SKIP("set DCNOPS_TEST_ISA to this CPU's instruction set");
  CHECK(isa_name() == expected);
  CHECK(Layer(Problem{}).prepare().isa == active_isa());
  CHECK(available_isas().front() == Isa::scalar);
  CHECK(available_isas().back() == active_isa());
  for (const Isa cap : {Isa::scalar, Isa::sse2, Isa::neon, Isa::avx2, Isa::avx512}) {
    CHECK(detail::rank(active_isa(cap)) <= cap);
  }
  for (const Isa cap : {Isa::wasm, Isa::rvv, Isa::vsx}) {
    CHECK(active_isa(cap) == active_isa(Isa::neon));
  }
}

}  // namespace
}  // namespace dcnops::test
