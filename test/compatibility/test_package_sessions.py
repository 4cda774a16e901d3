"""accelerate, precisions and the reports that came with them, as a script uses them.

Never edit this file. A new feature gets a new file beside it.
"""

import json
import subprocess
import sys

import dcnops
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser

# The row [4, 8], read half a pixel to the right with a weight of 2.
MODEL = """
<ir_version: 8, opset_import: ["" : 18, "theirs" : 1]>
layer (float[1, 1, 1, 2] x, float[1, 2, 1, 2] offset) => (float[1, 1, 1, 2] y)
<float[1, 1, 1, 1] w = {2}> { y = theirs.MMCVDeformConv2d(x, offset, w) }
"""
INPUTS = {"x": np.float32([[[[4, 8]]]]), "offset": np.float32([[[[0, 0]], [[0.5, 0.75]]]])}
OUTPUT = [12, 4]


@pytest.fixture
def path(tmp_path):
    onnx.save(parser.parse_model(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def result(session):
    return session.run(None, INPUTS)[0].ravel().tolist()


def test_accelerate(path):
    with dcnops.accelerate():
        assert result(onnxruntime.InferenceSession(path)) == OUTPUT
    handle = dcnops.accelerate(precision="bits16")
    assert result(onnxruntime.InferenceSession(path)) == pytest.approx(OUTPUT, 0.01)
    handle.undo()
    with pytest.raises(Exception, match="MMCVDeformConv2d"):
        onnxruntime.InferenceSession(path)


def test_sessions(path):
    assert result(dcnops.InferenceSession(path, precision="bits8", keep_full=["y"])) == OUTPUT
    assert result(onnxruntime.InferenceSession(dcnops.convert(path).SerializeToString())) == OUTPUT
    options = dcnops.register(onnxruntime.SessionOptions(), foreign_domains=False)
    bare = dcnops.convert(path, target="plugin", precision="full", keep_full=())
    assert result(onnxruntime.InferenceSession(bare.SerializeToString(), options)) == OUTPUT


def test_reports(path):
    (layer,) = dcnops.inspect(path, inputs=INPUTS, draw=path.with_suffix(".png")).sampling
    assert (layer.name, layer.smallest_offset, layer.largest_offset) == ("y", 0, 0.75)
    assert (layer.mean_distance, layer.outside, layer.not_finite) == (0.625, 0.5, 0)

    verdict = dcnops.verify(path, path, inputs=INPUTS, precision="bits8", keep_full=())
    (layer,) = verdict.layers
    assert (layer.name, layer.precision, layer.effect) == ("y", "bits8", None)
    assert layer.error <= layer.bound and verdict.outputs[0].rms <= verdict.rms_bound

    figures = dcnops.bench(path, threads=1, runs=1, precision="bits8", keep_full=())
    gain = figures.speed_up
    assert gain.low <= gain.median <= gain.high and not gain.significant
    assert len(figures.converted.quartiles) == 2


def test_command(path):
    def run(*arguments):
        command = [sys.executable, "-m", "dcnops", *map(str, arguments)]
        outcome = subprocess.run(command, capture_output=True, text=True)
        assert outcome.returncode == 0, outcome.stderr
        return outcome.stdout

    np.savez(inputs := path.with_name("in.npz"), **INPUTS)
    narrow = ("--precision", "bits16", "--keep-full", "*")
    run("convert", path, "-o", f"{path.parent}/out/", "--target", "plugin", "--no-check", *narrow)
    run("verify", path, path.parent / "out" / path.name, *narrow)
    drawn = ("--input", inputs, "--draw", path.with_suffix(".png"))
    assert json.loads(run("inspect", path, *drawn, "--json"))["sampling"][0]["outside"] == 0.5
    assert all(option in run("bench", "--help") for option in ("--precision", "--keep-full"))
