name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Plain CMake with each platform's own compiler: the unit tests, then the installed package.
  platform:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2022]
    runs-on: ${{ matrix.os }}
    env:
      CMAKE_BUILD_PARALLEL_LEVEL: 3
      CMAKE_BUILD_TYPE: Release
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      # Without conda, xsimd comes from its upstream release and is installed beside dcnops.
      - run: cmake -B build -DDCNOPS_CONDA=OFF
      - run: cmake --build build --config Release
      - run: ctest --test-dir build --build-config Release --output-on-failure --no-tests=error
      - run: cmake --install build --config Release --prefix "$RUNNER_TEMP/prefix"
      - name: Use the installed package
        run: |
          cmake -S test/package/consumer -B consumer -DWITH_DISPATCH=ON \
            -DCMAKE_PREFIX_PATH="$RUNNER_TEMP/prefix"
          cmake --build consumer --config Release
          ctest --test-dir consumer --build-config Release --verbose --no-tests=error

  # ./dev installs Debian 12's packages by name.
  suite:
    strategy:
      fail-fast: false
      matrix:
        command: [lint, test dispatch, test neon, test armv7, test wasm, test sanitize,
                  test fuzz, test python,
                  test models, test ncnn, test openvino, test wheels,
                  test package --all]
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ./dev ${{ matrix.command }}
