"""Static files of gathers in RKNN's simulator, against PyTorch."""

import json
import os
import re
import subprocess
from pathlib import Path

import dcnops
import numpy as np
import onnx
import onnx.parser
import pytest
from subjects import SUBJECTS, export

LIMITS = {"float16": 0.01, "int8": 0.15, "int8 with float layers": 0.09}


def simulate(folder, model, image, **settings):
    """The outputs, and the toolkit's log."""
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "input.npy", image)
    (folder / "dataset.txt").write_text("input.npy\n")
    script = Path(__file__).with_name("simulate.py")
    command = [os.environ["DCNOPS_RKNN_PYTHON"], script, json.dumps(settings)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return list(np.load(folder / "outputs.npz").values()), result.stdout + result.stderr


def error(actual, expected):
    return np.sqrt(np.mean((actual - expected) ** 2) / np.mean(expected**2))


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_model_agrees_with_pytorch(name, tmp_path, capsys):
    image, expected = export(name, source := tmp_path / "source.onnx")
    model = dcnops.convert(source, target="standard", opset=12)
    layers = [site.name for site in dcnops.inspect(source).sites]
    int8 = {"dataset": "dataset.txt"}
    for mode, settings in zip(LIMITS, ({}, int8, int8 | {"float_layers": layers}), strict=True):
        outputs, log = simulate(tmp_path, model, image, **settings)
        worst = max(error(*pair) for pair in zip(outputs, expected, strict=True))
        with capsys.disabled():
            print(f"\n{name}, {mode}: {worst:.2%}", end=" ")
        assert worst < LIMITS[mode]
        assert set(re.findall(r" Conv\w* +\w+ +(CPU|NPU) ", log)) == {"NPU"}


def test_the_toolkit_merges_gathers_from_one_table(tmp_path):
    """This is why each corner has a table of its own."""
    model = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["": 12]>
        net (float[1, 1, 1, 4] x) => (float[1, 1, 1, 4] y) <int64[1] flat = {4}, int64 one = {1}> {
            table = Reshape (x, flat)
            first = Cast <to = 7> (x)
            second = Add (first, one)
            a = Gather (table, first)
            b = Gather (table, second)
            y = Add (a, b)
        }
    """)
    x = np.float32([[[[0, 2, 1, 0]]]])
    for rules, expected in (([], [0, 2, 4, 0]), (["remove_parallel_gather"], [2, 1, 3, 2])):
        assert simulate(tmp_path, model, x, rules=rules)[0][0].ravel().tolist() == expected
