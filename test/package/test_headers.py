"""The headers stand alone, and keep out of a host's names."""

import re

import pytest
from tools import GUEST, INCLUDES, ROOT, files_under, run, shipped_headers

HEADERS = sorted(map(str, files_under(ROOT / "include")))
PUBLIC = [name for name in HEADERS if "/detail/" not in name]


def source_including(directory, names):
    path = directory / "source.cpp"
    path.write_text("".join(f"#include <{name}>\n" for name in names))
    return path


@pytest.mark.parametrize("name", PUBLIC)
def test_compiles_alone(name, tmp_path):
    run("g++", "-std=c++20", "-fsyntax-only", *INCLUDES, source_including(tmp_path, [name] * 2))


@pytest.mark.parametrize("compiler", ["g++", "clang++-14"])
@pytest.mark.parametrize("name", [name for name in PUBLIC if name != "dcnops/version.hpp"])
def test_cpp17_gets_one_error_and_stops(name, compiler, tmp_path):
    source = source_including(tmp_path, [name])
    output = run(compiler, "-std=c++17", "-fsyntax-only", *INCLUDES, source, fails=True)
    advice, stop = re.findall(r": (?:fatal )?error: (.*)", output)
    assert "dcnops needs C++20" in advice and "<dcnops/dcnops.h>" in advice
    assert "stopping at the error above" in stop


def test_every_macro_is_prefixed():
    paths = [*ROOT.glob("include/**/*.hpp"), *ROOT.glob("adapters/*/include/**/*.h*")]
    assert len(paths) == len(shipped_headers())
    text = "".join(path.read_text() for path in paths)
    macros = re.findall(r"^\s*#\s*define\s+(\w+)", text, flags=re.M)
    assert "DCNOPS_VERSION_MAJOR" in macros
    assert [name for name in macros if not name.startswith("DCNOPS_")] == []


def test_the_only_global_name_is_the_namespace(tmp_path):
    matcher = (
        "match decl(hasParent(translationUnitDecl()), unless(isImplicit()),"
        f' isExpansionInFileMatching("^{ROOT}/include/"))'
    )
    source = source_including(tmp_path, HEADERS)
    output = run("clang-query-14", "-c", matcher, source, "--", "-std=c++20", *INCLUDES)
    assert "error:" not in output
    declarations = re.findall(r"binds here\n(.*)", output)
    assert len(declarations) > len(PUBLIC)
    assert [line for line in declarations if not re.match(r"namespace dcnops\b", line)] == []


def test_survives_a_hosts_min_max_and_half(tmp_path):
    # The standard library goes first: surviving the macros is its own affair.
    text = "".join(path.read_text() for path in (ROOT / "include").rglob("*.hpp"))
    source = source_including(tmp_path, sorted(set(re.findall(r"#include <(\w+)>", text))))
    source.write_text(
        source.read_text()
        + f"""
        #define min(a, b) ((a) < (b) ? (a) : (b))
        #define max(a, b) ((a) > (b) ? (a) : (b))
        struct half {{ int host; }};
        #include "{GUEST}/everything.cpp"
        static_assert(min(1, 2) == 1 && max(1, 2) == 2 && half{{3}}.host == 3);
        """
    )
    run("g++", "-std=c++20", "-fsyntax-only", *INCLUDES, source)
