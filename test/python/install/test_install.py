"""Each way to install the package, and the range of ONNX Runtimes."""

import platform
import sys

import pytest

from .environment import EXAMPLES, ROOT, THOROUGH, Environment, run

OLDEST = ["onnxruntime==1.17.0", "numpy<2", "ml_dtypes<0.6"]  # it predates NumPy 2
HAS_OLD_WHEELS = sys.version_info < (3, 12)
needs_old_wheels = pytest.mark.skipif(
    not HAS_OLD_WHEELS, reason="the old ONNX Runtimes have no wheels for this Python"
)


def test_the_wheel_with_the_newest_runtime(wheel, tmp_path):
    fresh = Environment(tmp_path)
    fresh.install(f"{wheel}[cpu]")
    fresh.check_example()
    assert "DCNv2" in fresh.run(fresh.bin / "dcnops", "inspect", "dcn.onnx")
    fresh.python("-c", "import dcnops; dcnops.InferenceSession('dcn.onnx')")
    assert "torch" not in fresh.distributions()


def test_a_git_url_leaves_the_choice_of_runtime_alone(packages, tmp_path):
    has_openvino = (sys.platform, platform.machine()) == ("linux", "x86_64")
    runtime = "onnxruntime-openvino" if THOROUGH and has_openvino else "onnxruntime"
    fresh = Environment(tmp_path, borrow=not THOROUGH)
    fresh.install(f"git+{(packages / 'source').as_uri()}", runtime)
    assert {name for name in fresh.distributions() if "onnxruntime" in name} == {runtime}
    fresh.check_example()


@pytest.fixture(scope="module")
def from_sdist(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    build = (sys.executable, "-m", "build", "--sdist", "--no-isolation")
    run(*build, "--outdir", folder, packages / "source")
    fresh = Environment(folder, borrow=not THOROUGH)
    fresh.install(
        *folder.glob("*.tar.gz"), *(OLDEST if HAS_OLD_WHEELS else ["onnxruntime"]), "pytest"
    )
    return fresh


def test_the_sdist(from_sdist):
    from_sdist.check_example()


@needs_old_wheels
def test_the_wheels_library_passes_its_tests_in_the_oldest_runtime(from_sdist, packages):
    (library,) = (packages / "wheel" / "dcnops").glob("*dcnops_onnxruntime.*")
    assert from_sdist.python("-c", "import onnxruntime as o; print(o.__version__)") == "1.17.0\n"
    chosen = "not memory" if THOROUGH else "known_values or internimage or wrong or static"
    files = [ROOT / "test/python/plugin", ROOT / "test/python/tool/session/test_old_runtimes.py"]
    tests = ["pytest", "-p", "no:cacheprovider", *files, "-k", f"({chosen}) or old_runtimes"]
    from_sdist.run("env", f"DCNOPS_PLUGIN={library}", from_sdist.bin / "python", "-m", *tests)


@needs_old_wheels
def test_an_older_runtime_gets_a_readable_error(from_sdist, tmp_path):
    from_sdist.install("--no-deps", "--target", tmp_path, "onnxruntime==1.16.3")
    example = (from_sdist.bin / "python", EXAMPLES / "onnxruntime_run.py", "dcn.onnx")
    with pytest.raises(
        AssertionError, match=r"needs ONNX Runtime 1\.17 or later, but this is 1\.16"
    ):
        from_sdist.run("env", f"PYTHONPATH={tmp_path}", *example)
