"""Each whole model is exported, converted, run on the plug-in and compared with PyTorch."""

import dcnops
import numpy as np
import pytest
from catalogue import MODELS, InternImage
from support import our_nodes, relative_error, run

REPLACED = {"DeformConv", "GatherND", "GridSample", "TRTDCNv3"}


def in_order_of(expected, rows):
    """RT-DETR sorts its queries by score, and rounding can exchange two that nearly tie."""
    distances = np.abs(expected[0, :, None] - rows[0]).max(2)
    return rows[:, distances.argmin(1)]


@pytest.mark.parametrize("name", MODELS)
def test_converted_model_equals_pytorch(name, tmp_path):
    entry = MODELS[name]
    saved = entry.export(tmp_path / "original.onnx")
    model = dcnops.convert(tmp_path / "original.onnx")

    assert our_nodes(model).total() == entry.sites
    assert not REPLACED & {node.op_type for node in model.graph.node}
    outputs = run(model.SerializeToString(), saved["image"])
    for output, actual in zip(model.graph.output, outputs, strict=True):
        expected = saved[output.name]
        if output.name == "queries":
            actual = in_order_of(expected, actual)
        assert relative_error(actual, expected) < 1e-4
        if isinstance(entry, InternImage):
            assert np.abs(actual - expected).max() < 1e-5
