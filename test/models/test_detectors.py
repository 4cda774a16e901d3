"""The attention of transformers' models is replaced, however the file was prepared.

By default two exports are tested. With --all, every model is, static and dynamic.
"""

import itertools
import warnings

import dcnops
import onnx
import onnxslim
import pytest
from detectors import DETECTORS
from onnxruntime.transformers.float16 import convert_float_to_float16
from support import our_nodes, relative_error, run

QUICK = {("mask2former", False), ("d_fine", True)}
EXPORTS = [
    pytest.param(*export, marks=() if export in QUICK else pytest.mark.exhaustive)
    for export in itertools.product(DETECTORS, [False, True])
]


def in_half(model):
    return convert_float_to_float16(model, keep_io_types=True)


@pytest.mark.parametrize(("name", "dynamic"), EXPORTS)
def test_every_site_is_replaced(name, dynamic, tmp_path):
    detector, path = DETECTORS[name], tmp_path / "model.onnx"
    image, expected = detector.export(path, dynamic=dynamic)
    for prepare in (lambda model: model, onnxslim.slim, in_half):
        original = prepare(onnx.load(path))
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*left as it is")
            model = dcnops.convert(original)
        assert our_nodes(model).total() == detector.sites
        # onnxslim computes the locations of a first decoder layer whose queries are constant.
        assert our_nodes(model)["DeformableAttention"] <= (prepare is onnxslim.slim)
        assert not {"Sample", "GridSample"} & {node.op_type for node in model.graph.node}
        (actual,) = run(model.SerializeToString(), image)
        if prepare is in_half:  # where scores that nearly tie can pick other queries
            rows, wanted = (y.reshape(*y.shape[:2], -1) for y in (actual, expected))
            errors = abs(rows[:, :, None] - wanted[:, None]).max(-1).min(-1)
            assert (errors < 0.02 * abs(expected).max()).mean() > 0.8
        else:
            assert relative_error(actual, expected) < 1e-4
