"""Coordinates stay in float32 while OpenVINO computes the rest in 16 bits."""

import numpy as np
import openvino as ov
import pytest
from node_models import assert_close, model_of, normal, ours, reference
from onnx.helper import make_node
from routes import extended_core

X = normal(1, 8, 190, 250)
MIX = {"mix": normal(8, 8, 1, 1)}
AFTER = make_node("Conv", ["a", "mix"], ["y"])  # OpenVINO spares whatever follows the last layer


def warp():
    """A grid plus a flow, which a layer computes."""
    nodes = [
        make_node("Conv", ["x", "to_flow"], ["flow"]),
        make_node("Transpose", ["flow"], ["last"], perm=[0, 2, 3, 1]),
        make_node("Tanh", ["last"], ["bounded"]),
        make_node("Add", ["bounded", "base"], ["grid"]),
        ours("Sample", ["x", "grid"], "a"),
    ]
    return nodes, {"to_flow": normal(2, 8, 1, 1, scale=0.1), "base": normal(1, 190, 250, 2) / 3}, {}


def projection():
    """Points that two matrices move."""
    nodes = [
        make_node("Sigmoid", ["points"], ["unit"]),
        make_node("MatMul", ["unit", "turn"], ["turned"]),
        make_node("Sin", ["turned"], ["bent"]),
        make_node("MatMul", ["bent", "camera"], ["grid"]),
        ours("Sample", ["x", "grid"], "a"),
    ]
    matrices = {"turn": normal(3, 4), "camera": normal(4, 2, scale=0.3)}
    return nodes, matrices, {"points": normal(1, 21, 17, 3)}


def far_offsets():
    nodes = [
        make_node("Conv", ["x", "to_offset", "far"], ["offset"]),
        ours("DeformableConv", ["x", "offset", "W"], "a", pads=[1] * 4),
    ]
    constants = {"to_offset": normal(18, 8, 1, 1), "far": normal(18, scale=60)}
    return nodes, constants | {"W": normal(8, 8, 3, 3)}, {}


def require(precision):
    key = "INFERENCE_PRECISION_HINT"
    compiled = ov.Core().compile_model(ov.Model([], []), "CPU", {key: precision})
    if compiled.get_property(key).get_type_name() != precision:
        pytest.skip(f"this CPU does not compute in {precision}")
    return {key: precision}


@pytest.mark.parametrize("way", ["onnx", "ir", "cache"])
@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 5e-3), ("f16", 1e-3)])
@pytest.mark.parametrize("case", [warp, projection, far_offsets])
def test_samples_land_where_they_should(case, precision, tolerance, way, tmp_path):
    config, (nodes, constants, feeds) = require(precision), case()
    feeds["x"] = X
    model = model_of([*nodes, AFTER], {k: v.shape for k, v in feeds.items()}, constants | MIX)
    core = extended_core()
    read = core.read_model(model.SerializeToString())
    if way == "ir":
        ov.save_model(read, read := tmp_path / "m.xml", False)
    if way == "cache":
        core.compile_model(read, "CPU", config := config | {"CACHE_DIR": str(tmp_path)})
    compiled = core.compile_model(read, "CPU", config)
    assert compiled.get_property("LOADED_FROM_CACHE") == (way == "cache")
    actual, expected = compiled(feeds)[0], reference(model)(feeds)
    assert_close(actual, expected, tolerance)
    assert np.abs(actual - expected).max() > 2e-5 * np.ptp(expected), "no layer took 16 bits"
