"""Models that `convert` once wrote keep giving the same results.

Each converted/NAME.onnx has its inputs and its expected output `y` in NAME.npz. Add files for new
nodes and attributes, but never change or remove one: users hold files like them.
"""

from pathlib import Path

import dcnops
import numpy as np
import onnx
import pytest

from ..building import assert_close, convert, run

FOLDER = Path(__file__).parents[1] / "converted"
WITH_BODIES = ["forms_opset11", "forms_opset19", "modules"]
NAMES = [
    "attention",
    "attention_from_offsets",
    "attention_points",
    "convolution_nhwc",
    "dcnv2_clamp_inside",
    "dcnv2_float16",
    "dcnv2_packed",
    "dcnv3",
    "dcnv4_nchw",
    "sample",
    "swish",
    *WITH_BODIES,
]


@pytest.mark.parametrize("name", NAMES)
def test_converted_model_keeps_working(name):
    feeds = dict(np.load(FOLDER / f"{name}.npz"))
    expected, model = feeds.pop("y"), onnx.load(FOLDER / f"{name}.onnx")
    assert_close(run(model, feeds), expected)
    assert_close(dcnops.InferenceSession(FOLDER / f"{name}.onnx").run(None, feeds)[0], expected)
    assert_close(run(convert(model, target="standard"), feeds, plugin=False), expected)


@pytest.mark.parametrize("name", [*WITH_BODIES, "precisions"])
def test_function_bodies_keep_working(name):
    feeds = dict(np.load(FOLDER / f"{name}.npz"))
    expected, model = feeds.pop("y"), onnx.load(FOLDER / f"{name}.onnx")
    assert_close(run(model, feeds, plugin=False), expected)
    assert_close(dcnops.InferenceSession(model).run(None, feeds)[0], expected, 0.05)
