"""dcnops under a host's compiler and flags."""

import pytest
from tools import GUEST, INCLUDES, RECENT_GCC, WARNINGS, cpu_isa, run

COMPILERS = {
    "gcc12": ["g++-12"],
    "gcc16": [RECENT_GCC],
    "clang14": ["clang++-14"],
    "clang14-libc++": ["clang++-14", "-stdlib=libc++"],
}
ISAS = {
    "scalar": ["-DDCNOPS_ISA=scalar"],
    "sse2": [],
    "avx2": ["-march=x86-64-v3"],
    "avx512": ["-march=x86-64-v4"],
}
STANDARDS = {"c++20": ["-std=c++20"], "c++23": ["-std=c++2b"]}
BARE = ["-fno-exceptions", "-fno-rtti"]

needs_avx2 = pytest.mark.skipif(cpu_isa() == "sse2", reason="the CPU lacks AVX2")


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(
    ("compiler", "standard", "isa", "bare"),
    [
        ("gcc12", "c++20", "avx2", True),
        ("clang14-libc++", "c++23", "avx512", False),
        exhaustive("gcc12", "c++23", "scalar", False),
        exhaustive("gcc16", "c++20", "sse2", False),
        exhaustive("gcc16", "c++23", "avx512", True),
        exhaustive("clang14", "c++20", "avx2", False),
        exhaustive("clang14", "c++23", "scalar", True),
        exhaustive("clang14-libc++", "c++20", "sse2", True),
    ],
)
def test_no_warnings(compiler, standard, isa, bare):
    flags = [*STANDARDS[standard], *ISAS[isa], *WARNINGS, *(BARE if bare else [])]
    source = GUEST / "everything.cpp"
    assert run(*COMPILERS[compiler], *flags, *INCLUDES, "-fsyntax-only", source) == ""


@pytest.mark.exhaustive
@pytest.mark.parametrize(("compiler", "isa"), [("gcc12", "avx512"), ("gcc16", "avx2")])
def test_no_warnings_from_the_optimiser(compiler, isa, tmp_path):
    flags = ["-std=c++20", "-O3", "-fopenmp", *ISAS[isa], *WARNINGS, *INCLUDES]
    assert run(*COMPILERS[compiler], *flags, "-S", GUEST / "everything.cpp", cwd=tmp_path) == ""


def weak_functions(path):
    lines = run("nm", "--portability", path).splitlines()
    return {name for name, kind, *_ in map(str.split, lines) if kind == "W"}


@needs_avx2
@pytest.mark.parametrize(
    ("compiler", "level"),
    [("gcc12", "-O0"), exhaustive("clang14-libc++", "-O0"), exhaustive("gcc12", "-O2")],
)
def test_units_with_different_flags_link_together(compiler, level, tmp_path):
    command = [*COMPILERS[compiler], "-std=c++20", level, *INCLUDES]
    for unit, isa in (("wide", "avx2"), ("baseline", "sse2")):
        source = GUEST / "mixed_flags_unit.cpp"
        run(*command, *ISAS[isa], f"-DUNIT={unit}", "-c", source, "-o", f"{unit}.o", cwd=tmp_path)
    shared = weak_functions(tmp_path / "wide.o") & weak_functions(tmp_path / "baseline.o")
    assert not [name for name in shared if name.startswith(("_ZN6dcnops", "_ZNK6dcnops"))]
    # The linker keeps the first copy of a shared function, so the wide one goes first.
    run(*command, "wide.o", "baseline.o", GUEST / "mixed_flags_main.cpp", cwd=tmp_path)
    assert run(tmp_path / "a.out") == "sse2\navx2\n"
    assert run("qemu-x86_64", "-cpu", "Nehalem", tmp_path / "a.out") == "sse2\n"


@needs_avx2
@pytest.mark.parametrize(
    ("compiler", "isa"),
    [
        ("gcc12", "avx2"),
        exhaustive("gcc12", "scalar"),
        exhaustive("gcc16", "sse2"),
        exhaustive("clang14", "avx2"),
        exhaustive("clang14", "scalar"),
    ],
)
def test_fast_math_stays_in_bounds(compiler, isa, tmp_path):
    flags = ["-std=c++20", "-O2", "-ffast-math", *ISAS[isa], *INCLUDES]
    run(*COMPILERS[compiler], *flags, GUEST / "fast_math.cpp", cwd=tmp_path)
    assert run(tmp_path / "a.out") == f"{isa}, fast math 1\n"
