"""Windows, as far as MinGW-w64 and Wine reach."""

import pytest
from tools import GUEST, INCLUDES, ROOT, WARNINGS, run

pytestmark = pytest.mark.exhaustive
BUILD = ROOT / "build/mingw"


def test_survives_windows_h():
    flags = ["-std=c++20", "-include", "windows.h", *WARNINGS, *INCLUDES, "-fsyntax-only"]
    assert run("x86_64-w64-mingw32-g++-posix", *flags, GUEST / "everything.cpp") == ""


def test_the_unit_tests_pass_and_the_plug_in_links(tmp_path):
    run("cmake", "--build", BUILD, "--target", "dcnops_tests", "dcnops_onnxruntime")
    (library,) = BUILD.glob("adapters/onnxruntime/*.dll")
    assert "] RegisterCustomOps\n" in run("x86_64-w64-mingw32-objdump", "-p", library)

    env = {"WINEPREFIX": tmp_path, "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    summary = run("wine", BUILD / "test/unit/dcnops_tests.exe", env=env)
    print(summary)
    assert "passed" in summary
