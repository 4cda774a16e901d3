# Sourced by the scripts that build and test the Linux wheels.
# shellcheck shell=bash source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/setup.sh"

export DCNOPS_DEPS_DIR=${DCNOPS_DEPS_DIR:-$root/.deps}
glibc=2.28 # as old as the wheels of ONNX Runtime and NumPy go
all_processors=(x86_64 aarch64)

conda_platform() {
  case $1 in
    x86_64) echo linux-64 ;;
    aarch64) echo linux-aarch64 ;;
    *) die "no wheel for '$1'; choose from: ${all_processors[*]}" ;;
  esac
}

# from_conda PREFIX OPTION...: a new environment of conda-forge's packages.
from_conda() {
  command -v micromamba >/dev/null || die "the wheels need micromamba, for their compilers"
  rm -rf "$1"
  micromamba create --quiet --yes --no-pyc --override-channels --channel conda-forge --prefix "$@" >&2
}

# need_toolchain PROCESSOR: prints the prefix of a GCC for it that links against the old glibc.
need_toolchain() {
  local platform prefix=$DCNOPS_DEPS_DIR/gcc-14-glibc-$glibc-$1
  platform=$(conda_platform "$1") || exit
  if [[ ! -e $prefix/complete ]]; then
    from_conda "$prefix" "gxx_impl_$platform=14" "sysroot_$platform=$glibc" || exit
    touch "$prefix/complete"
  fi
  echo "$prefix"
}
