"""dcnops from a prefix: find_package, pkg-config and CPack's archives."""

import os
import shlex
import shutil

import pytest
from tools import TOOLS, VERSION, configure, cpu_isa, files_under, run, shipped_headers, success

MAJOR, MINOR, _ = map(int, VERSION.split("."))


def test_find_package_with_dispatch(consumer, prefix):
    consumer.configure(
        CMAKE_PREFIX_PATH=f"{prefix};{TOOLS}", WANTED_VERSION=f"{MAJOR}.{MINOR}", WITH_DISPATCH="ON"
    )
    assert consumer.build_and_run() == success(cpu_isa())
    assert run("qemu-x86_64", "-cpu", "Nehalem", consumer.build / "consumer") == success("sse2")


def test_every_header_is_installed(prefix):
    assert files_under(prefix / "include") == shipped_headers()


@pytest.mark.skipif("DCNOPS_NCNN_DIR" not in os.environ, reason="needs --all, or the ncnn suite")
def test_ncnn_adapter(consumer, prefix):
    ncnn = os.environ["DCNOPS_NCNN_DIR"]
    consumer.configure(CMAKE_PREFIX_PATH=f"{prefix};{TOOLS}", ncnn_DIR=ncnn)
    run("cmake", "--build", consumer.build, "--target", "ncnn_consumer")
    assert run(consumer.build / "ncnn_consumer").splitlines()[-1] == "4 3"


def test_a_c_program_finds_the_c_library(checkout, tmp_path):
    build, prefix, program = tmp_path / "build", tmp_path / "prefix", tmp_path / "program"
    options = {"DCNOPS_BUILD_TESTS": "OFF", "DCNOPS_BUILD_C": "ON"}
    configure(checkout, build, CMAKE_PREFIX_PATH=TOOLS, **options)
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", prefix)
    program.mkdir()
    shutil.copy(checkout / "examples" / "deform_conv.c", program)
    shutil.rmtree(checkout)
    (program / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.25)
        project(program C)
        find_package(dcnops_c REQUIRED)
        add_executable(program deform_conv.c)
        target_link_libraries(program PRIVATE dcnops::c)"""
    )
    flags = "-std=c99 -Wall -Wextra -Wpedantic -Werror"
    configure(program, program / "build", CMAKE_PREFIX_PATH=prefix, CMAKE_C_FLAGS=flags)
    run("cmake", "--build", program / "build")
    expected = f"dcnops {VERSION} on {cpu_isa()}: corner 12.75, centre 18.25\n"
    assert run(program / "build" / "program") == expected


def test_other_versions_are_refused(consumer, prefix):
    for wanted in (f"{MAJOR}.{MINOR + 1}", "0.0"):
        output = consumer.configure(
            CMAKE_PREFIX_PATH=f"{prefix};{TOOLS}", WANTED_VERSION=wanted, fails=True
        )
        assert f"dcnops-config.cmake, version: {VERSION}" in output


def test_a_missing_xsimd_is_named(consumer, prefix):
    assert "dcnops needs xsimd 14" in consumer.configure(CMAKE_PREFIX_PATH=prefix, fails=True)


def test_pkg_config(consumer, prefix):
    env = {"PKG_CONFIG_PATH": f"{prefix}/share/pkgconfig:{TOOLS}/share/pkgconfig"}
    flags = run("pkg-config", "--cflags", f"dcnops = {VERSION}", env=env)
    assert consumer.compile_and_run(*shlex.split(flags)) == success()


@pytest.mark.parametrize("suffix", ["tar.gz", pytest.param("zip", marks=pytest.mark.exhaustive)])
def test_cpack_archive(consumer, checkout, configured, tmp_path, suffix):
    run("cpack", cwd=configured)
    shutil.unpack_archive(configured / f"dcnops-{VERSION}.{suffix}", tmp_path)
    shutil.rmtree(checkout)
    unpacked = tmp_path / f"dcnops-{VERSION}"
    assert files_under(unpacked / "include") == shipped_headers()
    consumer.configure(CMAKE_PREFIX_PATH=f"{unpacked};{TOOLS}")
    assert consumer.build_and_run() == success()
