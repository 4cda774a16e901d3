"""The recipe, through the real Conan. xsimd's recipe is a stand-in that needs no network."""

import pytest
from tools import TOOLS, files_under, run, shipped_headers, success

XSIMD_RECIPE = f"""
from conan import ConanFile
from conan.tools.files import copy

class Xsimd(ConanFile):
    name, version, package_type = "xsimd", "14.2.0", "header-library"

    def package(self):
        copy(self, "include/xsimd/*", "{TOOLS}", self.package_folder)

    def package_info(self):
        self.cpp_info.set_property("cmake_target_name", "xsimd")
"""


@pytest.fixture
def create(checkout, tmp_path):
    env = {"CONAN_HOME": tmp_path / "conan"}
    (tmp_path / "conanfile.py").write_text(XSIMD_RECIPE)
    run("conan", "profile", "detect", env=env)
    run("conan", "create", "--no-remote", tmp_path, env=env)

    def create(standard, fails=False):
        settings = ("-s", f"compiler.cppstd={standard}", "-s", "build_type=Debug")
        generator = ("-c", "tools.cmake.cmaketoolchain:generator=Ninja")
        command = ("conan", "create", "--no-remote", "packaging/conan", *settings, *generator)
        return run(*command, cwd=checkout, env=env, fails=fails)

    return create


def test_create(create, checkout, tmp_path):
    assert success() in create(20)
    (package,) = tmp_path.glob("conan/p/b/dcnop*/p")
    assert files_under(package / "include") == shipped_headers()
    assert [path.name for path in files_under(package / "licenses")] == ["LICENSE"]
    assert run("git", "status", "--porcelain", cwd=checkout) == ""


def test_cpp17_is_refused(create):
    assert "(17) is lower than the required C++ standard (20)" in create(17, fails=True)
