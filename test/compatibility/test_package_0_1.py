"""The dcnops package and command of version 0.1, as a script of that time uses them.

Never edit this file. A new feature gets a new file beside it.
"""

import json
import subprocess
import sys
from pathlib import Path

import dcnops
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser

# The row [4, 8], read half a pixel to the right with a weight of 2.
MODEL = """
<ir_version: 9, opset_import: ["" : 19]>
layer (float[N, 1, 1, 2] x, float[N, 2, 1, 2] offset) => (float[N, 1, 1, 2] y)
<float[1, 1, 1, 1] w = {2}> { y = DeformConv(x, w, offset) }
"""
INPUTS = {"x": np.float32([[[[4, 8]]]]), "offset": np.float32([[[[0, 0]], [[0.5, 0.5]]]])}
SHAPES = {name: array.shape for name, array in INPUTS.items()}
OUTPUT = [[[[12, 8]]]]


@pytest.fixture
def path(tmp_path):
    onnx.save(parser.parse_model(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_sessions(path):
    assert Path(dcnops.library_path()).is_file()
    converted = dcnops.convert(path).SerializeToString()
    options = dcnops.register(onnxruntime.SessionOptions())
    for session in (
        onnxruntime.InferenceSession(converted, options),
        dcnops.InferenceSession(path),
        dcnops.InferenceSession(path.read_bytes(), sess_options=onnxruntime.SessionOptions()),
    ):
        assert session.run(None, INPUTS)[0].tolist() == OUTPUT


def test_convert(path):
    options = {"opset": None, "input_shapes": SHAPES, "input_order": None, "border": None}
    for model in (path, str(path), path.read_bytes(), onnx.load(path)):
        (node,) = dcnops.convert(model, target="dcnops", **options).graph.node
        assert (node.domain, node.op_type) == ("custom.op.dcn", "DeformableConv")
    (node,) = dcnops.convert(dcnops.convert(path), target="standard").graph.node
    assert (node.domain, node.op_type) == ("", "DeformConv")
    with pytest.raises(dcnops.ModelError):
        dcnops.convert(b"no model")
    assert issubclass(dcnops.ModelError, ValueError)


def test_inspect(path):
    result = dcnops.inspect(path, input_shapes=SHAPES, input_order=None, border=None)
    (site,) = result.sites
    assert site.name and site.found and site.multiply_adds > 0
    assert (site.becomes, site.reason, site.blocking) == ("DeformableConv", None, False)
    assert tuple(site.input_shape) == tuple(site.output_shape) == (1, 1, 1, 2)
    assert not (site.folded or site.assumptions or result.unsupported)


def test_verify(path):
    converted = dcnops.convert(path)
    assert dcnops.verify(path, converted, input_shapes=SHAPES).passed
    result = dcnops.verify(converted, {"y": np.float32(OUTPUT)}, inputs=INPUTS, tolerance=0.01)
    assert (result.passed, result.tolerance, result.first_difference) == (True, 0.01, None)
    assert [(out.name, out.absolute, out.relative) for out in result.outputs] == [("y", 0, 0)]
    assert all(isinstance(warning, str) for warning in result.warnings)


def test_bench(path):
    result = dcnops.bench(path, threads=1, runs=2, inputs=INPUTS, input_shapes=None, progress=None)
    for figures in (result.stock, result.converted):
        assert figures.runs == 2 and figures.milliseconds > 0
        assert 0 <= figures.deformable_share <= 1
        assert figures.peak_bytes is None or figures.peak_bytes >= 0
    assert all(isinstance(note, str) for note in result.notes)


def test_command(path):
    def run(*arguments):
        command = [sys.executable, "-m", "dcnops", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    output, inputs = path.with_name("out.onnx"), path.with_name("in.npz")
    np.savez(inputs, **INPUTS)
    run("convert", path, "-o", output, "--target", "dcnops", "--opset", 19)
    sites = json.loads(run("inspect", path, "--input-shape", "x=1,1,1,2", "--json"))["sites"]
    assert sites[0]["becomes"] == "DeformableConv"
    verdict = run("verify", path, output, "--input", inputs, "--tolerance", 0.01, "--json")
    assert json.loads(verdict)["passed"]
    assert all(option in run("bench", "--help") for option in ("--threads", "--runs", "--json"))
    assert all(option in run("convert", "--help") for option in ("--input-order", "--border"))
