"""dcnops from its source: a bare -I, add_subdirectory and FetchContent."""

import json
import os

from tools import TOOLS, files_under, run, success


def test_bare_include_path(consumer, checkout):
    assert consumer.compile_and_run(f"-I{checkout}/include", f"-I{TOOLS}/include") == success()


def test_add_subdirectory(consumer, checkout):
    consumer.configure(FROM_DIRECTORY=checkout, CMAKE_PREFIX_PATH=TOOLS)
    assert consumer.build_and_run() == success()


def test_fetch_content(consumer, checkout):
    consumer.configure(FROM_GIT=checkout.as_uri(), CMAKE_PREFIX_PATH=TOOLS)
    assert consumer.build_and_run() == success()


def test_adds_no_sources_flags_tests_or_installed_files(consumer, checkout, tmp_path):
    consumer.configure(
        FROM_DIRECTORY=checkout, CMAKE_PREFIX_PATH=TOOLS, CMAKE_EXPORT_COMPILE_COMMANDS="ON"
    )
    (entry,) = json.loads((consumer.build / "compile_commands.json").read_text())
    words = entry["command"].split()
    flags = words[1 : words.index("-o")]
    assert flags == [f"-I{checkout}/include", "-isystem", f"{TOOLS}/include", "-std=gnu++20"]
    assert "Total Tests: 1\n" in run("ctest", "--show-only", cwd=consumer.build)  # its own
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (consumer.build / "CMakeCache.txt").read_text()
    assert run("git", "status", "--porcelain", "--ignored", cwd=checkout) == ""

    run("cmake", "--install", consumer.build, "--prefix", tmp_path / "prefix")
    assert files_under(tmp_path / "prefix") == set()


def test_downloads_only_when_asked(consumer, checkout, tmp_path):
    called = tmp_path / "called"
    conda = tmp_path / "bin/micromamba"
    conda.parent.mkdir()
    conda.write_text(
        f'#!/bin/sh\ntouch {called}\nwhile [ "$1" != --prefix ]; do shift; done\n'
        f'mkdir -p "$2" && ln -s {TOOLS}/include {TOOLS}/share "$2"\n'
    )
    conda.chmod(0o755)
    options = {"FROM_DIRECTORY": checkout, "env": {"PATH": f"{conda.parent}:{os.environ['PATH']}"}}

    assert "dcnops needs xsimd 14" in consumer.configure(**options, fails=True)
    assert not called.exists()
    assert not (consumer.build / "_deps").exists()

    consumer.configure(**options, DCNOPS_DOWNLOAD="ON")
    assert called.exists()
