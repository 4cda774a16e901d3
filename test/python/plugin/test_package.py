"""The Python package's own functions."""

import os
import subprocess
import sys

import dcnops
import onnx
import onnxruntime
import pytest

from .layers import BASE, BASE_RESULT, ERRORS, RUNTIME, assert_close, load

STANDARD = BASE.but(
    op_type="DeformConv",
    domain="",
    inputs={name: BASE.inputs.get(name) for name in ("X", "W", "offset", "B", "mask")},
)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_our_nodes_need_the_plug_in():
    with pytest.raises(ERRORS, match="DCNv2"):
        load(BASE.model(), onnxruntime.SessionOptions())


def test_options_can_be_registered_twice_and_shared():
    options = onnxruntime.SessionOptions()
    assert dcnops.register(dcnops.register(options)) is options
    for _ in range(2):
        session = dcnops.InferenceSession(BASE.model().SerializeToString(), options)
        assert_close(BASE.run(session), BASE_RESULT)


@pytest.mark.parametrize("form", [os.fspath, lambda path: path, lambda path: path.read_bytes()])
def test_the_session_takes_what_onnx_runtimes_takes(tmp_path, form):
    onnx.save(BASE.model(), tmp_path / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = dcnops.InferenceSession(
        form(tmp_path / "model.onnx"), sess_options=options, providers=["CPUExecutionProvider"]
    )
    assert isinstance(session, onnxruntime.InferenceSession)
    assert session.get_session_options().intra_op_num_threads == 1
    assert_close(BASE.run(session), BASE_RESULT)
    session.set_providers(["CPUExecutionProvider"])  # makes the session anew
    assert_close(BASE.run(session), BASE_RESULT)


@pytest.mark.parametrize("opset", [19, 22])
def test_the_session_runs_the_standard_node(opset):
    if opset == 22 and RUNTIME < (1, 21):
        pytest.skip("this ONNX Runtime loads no model of opset 22")
    session = dcnops.InferenceSession(STANDARD.model(opset).SerializeToString())
    assert_close(STANDARD.run(session), BASE_RESULT)


def test_the_session_refuses_a_misspelt_attribute():
    with pytest.raises(dcnops.ModelError, match="strids"):
        dcnops.InferenceSession(BASE.with_attributes(strids=[2, 2]).model().SerializeToString())


def test_a_missing_library_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("DCNOPS_PLUGIN", str(tmp_path / "absent.so"))
    with pytest.raises(FileNotFoundError, match=r"DCNOPS_PLUGIN names .*absent\.so"):
        dcnops.library_path()
    monkeypatch.delenv("DCNOPS_PLUGIN")
    monkeypatch.setattr(dcnops, "__path__", [str(tmp_path)])
    with pytest.raises(FileNotFoundError, match="install it with pip"):
        dcnops.library_path()


def test_a_missing_runtime_is_explained():
    hidden = "import sys; sys.modules['onnxruntime'] = None; from dcnops import InferenceSession"
    assert "pip install onnxruntime" in python(hidden).stderr


def test_importing_loads_no_heavy_package():
    loaded = python("import sys, dcnops; dcnops.library_path(); print(*sys.modules)").stdout.split()
    assert "dcnops" in loaded
    assert not {"onnx", "onnxruntime", "torch"} & set(loaded)


def test_a_public_module_needs_no_import_of_its_own():
    assert python("import dcnops; print(dcnops.numpy.__name__)").stdout.split() == ["dcnops.numpy"]


def test_every_public_name_exists():
    assert all(callable(getattr(dcnops, name)) for name in dcnops.__all__)
    assert not hasattr(dcnops, "absent")
