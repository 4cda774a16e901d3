"""How the package gets its extension, and what runs without one."""

import os
import shlex
import shutil
import sys
import warnings
from pathlib import Path

import dcnops
import numpy as np
import pytest
from dcnops.openvino import _compiling, _extension, compile_model
from node_cases import VALID
from node_models import assert_close, model_of, network, normal, ours, reference
from routes import count

MODEL, X = network(), normal(1, 8, 5, 6)
EXPECTED = reference(MODEL)({"x": X})


def restart():
    _extension._first_attempt.cache_clear()
    _compiling._warn_once.cache_clear()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A new one. The compiler is a stand-in, which copies the real one's result and counts."""
    built = _extension.extension_path()
    script = (
        "import shutil, sys; shutil.copy(sys.argv[1], sys.argv[-1]);"
        "open(sys.argv[2], 'a').write('.')"
    )
    command = [sys.executable, "-c", script, built, str(tmp_path / "builds")]
    monkeypatch.setenv("CXX", shlex.join(command))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    restart()
    yield tmp_path / "my cache/dcnops"
    restart()


def builds(cache):
    log = cache.parents[1] / "builds"
    return len(log.read_text()) if log.exists() else 0


def test_it_is_built_once_into_a_private_folder(cache):
    for _ in range(2):
        assert count(compile_model(MODEL)) == 2
        restart()
    (file,) = cache.iterdir()
    assert builds(cache) == 1
    assert (cache.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.parametrize(
    "spoil", [lambda file: os.truncate(file, 5000), lambda file: file.chmod(0o666)]
)
def test_a_spoilt_file_is_built_again(cache, spoil):
    spoil(Path(_extension._cached_or_built()))
    assert_close(compile_model(MODEL)(X)[0], EXPECTED)
    assert builds(cache) == 2


def test_another_release_gets_its_own(cache, monkeypatch):
    first = _extension._cached_or_built()
    monkeypatch.setattr("openvino.__version__", "2099.1")
    assert _extension._cached_or_built() != first


def test_a_model_without_our_layers_builds_nothing(cache):
    compile_model(dcnops.convert(model_of([ours("Swish", ["x"])], {"x": [5]}), target="standard"))
    assert not cache.exists()


def test_a_named_file_is_taken(cache, monkeypatch):
    monkeypatch.setenv("DCNOPS_OPENVINO_EXTENSION", os.environ["DCNOPS_CMAKE_EXTENSION"])
    assert count(compile_model(MODEL)) == 2 and not cache.exists()
    monkeypatch.setenv("DCNOPS_OPENVINO_EXTENSION", "absent.so")
    with pytest.raises(FileNotFoundError, match=r"absent\.so"):
        compile_model(MODEL)


def assert_falls_back(remedy):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        models = [compile_model(MODEL) for _ in range(2)]
    (warning,) = caught
    assert remedy in str(warning.message) and warning.filename == __file__
    for compiled in models:
        assert count(compiled) == 0
        assert_close(compiled(X)[0], EXPECTED)


@pytest.mark.parametrize("compiler", ["no-such-compiler", shutil.which("false")])
def test_without_a_compiler(cache, monkeypatch, compiler):
    monkeypatch.setenv("CXX", compiler)
    assert_falls_back("install a C++20 compiler")
    assert not any(cache.iterdir())


@pytest.mark.parametrize("level", [0, 1])
def test_a_cache_that_others_can_write_is_not_used(cache, level):
    _extension._cached_or_built()
    [cache, cache.parent][level].chmod(0o777)
    assert_falls_back("set XDG_CACHE_HOME")


@pytest.fixture
def no_extension(cache, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.warns(UserWarning, match="its own, slower operations"):
        yield


def test_openvinos_own_operations_give_each_nodes_answer(no_extension):
    for case in VALID:
        assert_close(compile_model(case.model)(case.feeds)[0], reference(case.model)(case.feeds))


@pytest.mark.parametrize("border", ["zero", "clamp", "clamp_inside"])
@pytest.mark.parametrize("kind", ["Sample", "DeformableConv"])
def test_they_do_so_for_wild_coordinates(no_extension, kind, border):
    places = normal(1, 5, 5, 2) if kind == "Sample" else normal(1, 18, 4, 5, scale=2)
    places.flat[3:45:7] = 1e4, 1e10, -1e30, np.inf, -np.inf, np.nan
    feeds = {"x": normal(1, 4, 6, 7), "places": places}
    constants = {} if kind == "Sample" else {"W": normal(5, 4, 3, 3)}
    node = ours(kind, [*feeds, *constants], border=border)
    model = model_of([node], {name: array.shape for name, array in feeds.items()}, constants)
    (expected,) = dcnops.InferenceSession(model).run(None, feeds)
    assert_close(compile_model(model)(feeds)["y"], expected)
