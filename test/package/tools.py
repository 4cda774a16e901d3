"""The programs that the tests drive."""

import os
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TOOLS = Path(os.environ["DCNOPS_PACKAGE_TOOLS"])  # the prefix of xsimd, vcpkg and actionlint
RECENT_GCC = Path(os.environ["DCNOPS_RECENT_GCC"]) / "bin/x86_64-conda-linux-gnu-g++"
VERSION = ".".join(re.findall(r" (\d+)\n", (ROOT / "include/dcnops/version.hpp").read_text()))

GUEST = HERE / "guest"
INCLUDES = (f"-I{ROOT}/include", "-isystem", TOOLS / "include")
WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror")

# A prefix that the caller's environment names could hide a missing dependency.
HIDDEN = ("CMAKE_PREFIX_PATH", "CONDA_PREFIX", "CPATH", "CXXFLAGS", "DCNOPS_DEPS_DIR")


def run(*command, cwd=None, env=None, fails=False):
    """Returns all that the command printed, having checked how it ended."""
    inherited = {name: value for name, value in os.environ.items() if name not in HIDDEN}
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=inherited | {name: str(value) for name, value in (env or {}).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (result.returncode != 0) == fails, f"{result.args}: {result.returncode}\n{result.stdout}"
    return result.stdout


def configure(source, build, fails=False, env=None, **variables):
    options = [f"-D{name}={value}" for name, value in variables.items()]
    return run("cmake", "-GNinja", "-S", source, "-B", build, *options, fails=fails, env=env)


def success(isa="sse2"):
    """What the consumer prints when its numbers are right."""
    return f"dcnops {VERSION} is right on {isa}\n"


def cpu_isa():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if {"avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl"} <= flags:
        return "avx512"
    return "avx2" if {"avx2", "fma", "f16c"} <= flags else "sse2"


def files_under(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_file()}


def shipped_headers():
    return set().union(*map(files_under, [ROOT / "include", *ROOT.glob("adapters/*/include")]))


class Consumer:
    """A copy of the consumer project, outside the checkout."""

    def __init__(self, directory):
        self.source = shutil.copytree(HERE / "consumer", directory / "consumer")
        self.build = directory / "consumer-build"

    def configure(self, **options):
        return configure(self.source, self.build, **options)

    def build_and_run(self):
        run("cmake", "--build", self.build)
        return run(self.build / "consumer")

    def compile_and_run(self, *flags):
        run("g++", "-std=c++20", *flags, "main.cpp", "-o", "consumer", cwd=self.source)
        return run(self.source / "consumer")
