name: Release

# Every run builds and tests the packages. That of a tag also publishes them.
on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [pyproject.toml, .github/workflows/release.yml, "test/wheels/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2022]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx run "cibuildwheel>=4,<5" --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
          if-no-files-found: error

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - name: Check that the tag is ready to publish
        if: github.ref_type == 'tag'
        run: |
          test -e "dist/dcnops-${GITHUB_REF_NAME#v}.tar.gz" ||
            { echo "::error::The tag is not the version in include/dcnops/version.hpp"; exit 1; }
          if git grep --fixed-strings PLACEHOLDER_OWNER -- packaging; then
            echo "::error::Put the public address in place of PLACEHOLDER_OWNER"
            exit 1
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [wheel, source]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # for PyPI's trusted publishing
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
