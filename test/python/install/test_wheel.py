"""What the wheel holds, and its library in a C++ host."""

import re
import sys
import zipfile

import dcnops
import pytest

from .environment import EXAMPLE_OUTPUT, EXAMPLES, ROOT, run


def test_the_wheel_suits_any_python_and_holds_only_the_package(wheel):
    _, version, python, abi, platform = wheel.stem.split("-")
    assert (python, abi) == ("py3", "none")
    assert platform != "any"
    header = (ROOT / "include/dcnops/version.hpp").read_text()
    assert version.split(".") == re.findall(r"DCNOPS_VERSION_\w+ (\d+)", header)
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names} == {"dcnops", f"dcnops-{version}.dist-info"}
    assert "dcnops/py.typed" in names
    for source in ("adapters/openvino/extension.cpp", "adapters/c/node.hpp", "include/dcnops"):
        assert any(name.startswith(f"dcnops/source/{source}") for name in names)


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_the_library_exports_its_entry_points_and_links_no_runtime():
    library = dcnops.library_path()
    exported = run("nm", "--dynamic", "--defined-only", "--format=posix", library).splitlines()
    assert {line.split()[0] for line in exported} == {
        "RegisterCustomOps",
        "DcnopsRegisterCustomOps",
    }
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "--private-headers", library))
    assert needed
    assert not [name for name in needed if "onnx" in name or "python" in name]


def test_the_cpp_example(packages, tmp_path):
    options = ["BUILD_TESTS=OFF", "BUILD_EXAMPLES=ON", "BUILD_ONNXRUNTIME=ON"]
    build, target = tmp_path / "build", "dcnops_onnxruntime_run"
    run(
        "cmake",
        "-GNinja",
        "-S",
        packages / "source",
        "-B",
        build,
        *(f"-DDCNOPS_{o}" for o in options),
    )
    if "DCNOPS_ONNXRUNTIME_LIBRARY-NOTFOUND" in (build / "CMakeCache.txt").read_text():
        pytest.skip("ONNX Runtime's C++ library is not installed")
    run("cmake", "--build", build, "--target", target)
    model = tmp_path / "dcn.onnx"
    run(sys.executable, EXAMPLES / "onnxruntime_model.py", model)
    assert run(build / "examples" / target, dcnops.library_path(), model) == EXAMPLE_OUTPUT
