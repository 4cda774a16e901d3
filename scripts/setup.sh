# Sourced by ./dev and by each suite's script: installs what is missing, and builds presets.
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${DCNOPS_VENV:-$root/.venv}
export ORT_DISABLE_TELEMETRY=1 # ONNX Runtime reports its use unless told not to
# Without cached bytecode, each Python process compiles its imports again, which takes seconds.
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=${PYTHONPYCACHEPREFIX:-$root/build/pycache}

die() {
  echo "dev: $*" >&2
  exit 1
}

# skip REASON: ends a suite that cannot run here, with the status that says so.
skip() {
  echo "dev: skipped: $*" >&2
  exit 77
}

# need_packages NAME...: installs the Debian packages that are missing.
need_packages() {
  command -v dpkg-query >/dev/null || return 0 # elsewhere, the build names what it lacks
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "dev: installing ${missing[*]}" >&2
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y
    -o DPkg::Lock::Timeout=600)
  { "${apt[@]}" update && "${apt[@]}" install --no-install-recommends "${missing[@]}"; } >/dev/null ||
    die "could not install: ${missing[*]}"
}

# need_command COMMAND PACKAGE: installs the Debian package unless the command is there already.
need_command() {
  command -v "$1" >/dev/null || need_packages "$2"
  command -v "$1" >/dev/null || die "$1 is not installed"
}

# need_python REQUIREMENTS: installs that file into the virtual environment, once per version of
# it, and puts the environment first on PATH.
need_python() {
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv" ||
    { need_packages python3-venv && python3 -m venv "$venv"; }
  local stamp
  stamp=$venv/installed-$(cksum <"$1" | cut -d' ' -f1)
  if [[ ! -e $stamp ]]; then
    echo "dev: installing ${1#"$root"/}" >&2
    [[ -x $venv/bin/uv ]] || "$venv/bin/pip" install --quiet --disable-pip-version-check uv
    # uv is several times faster, but does not read pip's settings, such as a private index.
    "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --requirement "$1" ||
      "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
    touch "$stamp"
  fi
  export PATH=$venv/bin:$PATH
}

# need_emscripten: installs conda-forge's Emscripten, and puts it and its node first on PATH.
need_emscripten() {
  local version=4.0.9 conda
  local prefix=${DCNOPS_DEPS_DIR:-$root/.deps}/emscripten-$version
  if [[ ! -e $prefix/complete ]]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
      skip "installing Emscripten takes micromamba or conda"
    echo "dev: installing Emscripten $version from conda-forge" >&2
    rm -rf "$prefix"
    "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
      emscripten=$version >/dev/null || die "could not install Emscripten"
    touch "$prefix/complete"
  fi
  export EMSCRIPTEN=$prefix/lib/emscripten-$version PATH=$prefix/bin:$PATH
}

# configure PRESET [CMAKE_OPTION...]: prepares build/PRESET.
configure() {
  need_command "${CXX:-c++}" g++
  need_command cmake cmake
  need_command ninja ninja-build
  cmake -S "$root" --preset "$1" --log-level=NOTICE "${@:2}" >/dev/null
}

# build PRESET TARGET...: builds the targets in build/PRESET.
build() {
  configure "$1"
  cmake --build "$root/build/$1" --parallel "$(getconf _NPROCESSORS_ONLN)" --target "${@:2}"
}

# from_debian_13 DIR deb|deb-src APT_COMMAND...: downloads into DIR through this machine's mirror,
# and leaves the machine's own lists of packages alone.
from_debian_13() {
  local dir=$1 mirror
  command -v apt-get >/dev/null || return
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') ||
    return
  mkdir -p "$dir"/{lists/partial,cache}
  echo "$2 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" \
    >"$dir/sources.list"
  local apt=(apt-get -qq -o Dir::Etc::sourcelist="$dir/sources.list" -o Dir::Etc::sourceparts=-
    -o Dir::State::lists="$dir/lists" -o Dir::Cache="$dir/cache" -o APT::Sandbox::User="$(id -un)")
  (cd "$dir" && "${apt[@]}" update && "${apt[@]}" "${@:3}") >&2
}

# need_catch2_source: prints the CMake option that points a cross build at Catch2's source, which
# it takes from Debian 13. Elsewhere it prints nothing, and CMake downloads the upstream release.
need_catch2_source() {
  local dir=${DCNOPS_DEPS_DIR:-$root/.deps}/catch2-source
  if [[ ! -e $dir/src/CMakeLists.txt ]]; then
    from_debian_13 "$dir" deb-src source --download-only catch2 && mkdir -p "$dir/src" &&
      tar -xf "$dir"/catch2_*.orig.tar.* --strip-components=1 -C "$dir/src" || return 0
  fi
  echo "-DFETCHCONTENT_SOURCE_DIR_CATCH2=$dir/src"
}
