"""python -m dcnops.mnn."""

import os
import subprocess
import sys
from pathlib import Path

import dcnops
import onnx
import pytest
from dcnops.mnn import convert
from support import check, mnn_converter, normal, one_node

FEED = {"x": normal(2, 5)}


@pytest.fixture
def with_extra(tmp_path):
    """As MNN's converter leaves it."""
    source, path = tmp_path / "model.onnx", tmp_path / "extra.mnn"
    onnx.save(one_node("Swish", FEED), source)
    mnn_converter("-f", "ONNX", "--allowCustomOp", "--modelFile", source, "--MNNModel", path)
    return path


def test_the_command_rewrites_in_place_and_only_once(with_extra):
    command = [sys.executable, "-m", "dcnops.mnn", with_extra, with_extra]
    environment = os.environ | {"PYTHONPATH": str(Path(dcnops.__file__).parents[1])}
    for count in (1, 0):
        printed = subprocess.check_output(command, env=environment, text=True)
        assert printed.endswith(f"Plugin operators made: {count}\n")
        check(one_node("Swish", FEED), with_extra, FEED)


def test_an_operator_that_nothing_runs_is_named(tmp_path):
    onnx.save(one_node("MMCVDeformConv2d", FEED), tmp_path / "model.onnx")
    with pytest.raises(dcnops.ModelError, match=r"MMCVDeformConv2d.*dcnops convert"):
        convert(tmp_path / "model.onnx", tmp_path / "model.mnn")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_a_bad_file_leaves_the_target_as_it_was(with_extra):
    whole = with_extra.read_bytes()
    cases = [
        ("empty.mnn", b"", "not an MNN model"),
        ("text.mnn", b"this is no model at all", "not an MNN model"),
        ("cut.mnn", whole[: len(whole) // 3], "not an MNN model"),
        ("text.onnx", b"this is no model at all", "MNN's converter failed"),
        ("absent.onnx", None, "No such file"),
    ]
    for name, content, reason in cases:
        if content is not None:
            with_extra.with_name(name).write_bytes(content)
        with pytest.raises(dcnops.ModelError, match=reason):
            convert(with_extra.with_name(name), with_extra)
        assert with_extra.read_bytes() == whole
