# Sourced by the suites that use Clang's sanitizers.
# shellcheck shell=bash source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/setup.sh"

need_packages clang-14 libclang-rt-14-dev llvm-14
export UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1

# A first argument of --all adds the AVX-512 kernels on a CPU with only AVX2.
asan=asan
if [[ ${1:-} == --all ]]; then
  shift
  asan=asan-all
  if grep -qw avx2 /proc/cpuinfo; then export DCNOPS_TEST_ISA=avx512; fi
fi

# sanitized COMMAND...: runs it, without address randomisation if the system allows that. Clang 14's
# sanitizers crash on start under the wide randomisation of recent kernels.
sanitized() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}
