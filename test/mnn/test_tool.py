"""python -m dcnops.mnn."""

import os
import subprocess
import sys
from pathlib import Path

import dcnops
import onnx
import pytest
from dcnops.mnn import convert
from support import check, normal, one_node, with_extras

FEED = {"x": normal(2, 5)}


@pytest.fixture
def with_extra(tmp_path):
    return with_extras(one_node("Swish", FEED), tmp_path)


def test_the_command_rewrites_only_once(with_extra):
    environment = os.environ | {"PYTHONPATH": str(Path(dcnops.__file__).parents[1])}
    source = with_extra
    for count in (1, 0):
        command = [
            sys.executable,
            "-m",
            "dcnops.mnn",
            source,
            source := source.with_stem(f"{count}"),
        ]
        printed = subprocess.check_output(command, env=environment, text=True)
        assert printed.endswith(f"Plugin operators made: {count}\n")
        check(one_node("Swish", FEED), source, FEED)


def test_an_export_needs_no_other_step(tmp_path):
    feed = {"x": normal(1, 4, 5, 7), "offset": normal(1, 18, 5, 7)}
    inputs = feed | {"w": normal(6, 4, 3, 3)}
    model = one_node("MMCVDeformConv2d", inputs, ["w"], padding=[1, 1])
    onnx.save(model, tmp_path / "model.onnx")
    assert convert(tmp_path / "model.onnx", tmp_path / "model.mnn") == 1
    check(model, tmp_path / "model.mnn", feed)


def test_an_operator_that_nothing_runs_is_named(tmp_path):
    onnx.save(one_node("Novel", FEED), tmp_path / "model.onnx")
    with pytest.raises(dcnops.ModelError, match="runs the operator Novel"):
        convert(tmp_path / "model.onnx", tmp_path / "model.mnn")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_a_bad_file_leaves_the_target_as_it_was(with_extra):
    whole = with_extra.read_bytes()
    cases = [
        ("empty.mnn", b"", "not an MNN model"),
        ("text.mnn", b"this is no model at all", "not an MNN model"),
        ("cut.mnn", whole[: len(whole) // 3], "not an MNN model"),
        ("text.onnx", b"this is no model at all", "not an ONNX model"),
        ("absent.onnx", None, "No such file"),
    ]
    for name, content, reason in cases:
        if content is not None:
            with_extra.with_name(name).write_bytes(content)
        with pytest.raises(dcnops.ModelError, match=reason):
            convert(with_extra.with_name(name), with_extra)
        assert with_extra.read_bytes() == whole
