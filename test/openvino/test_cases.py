"""Both routes keep to the table of node cases, and run the files that earlier releases wrote."""

import numpy as np
import onnx
import pytest
from node_cases import REFUSED, VALID
from node_models import assert_close, reference
from routes import TESTS, by_extension, count


@pytest.mark.parametrize("case", VALID, ids=str)
def test_a_valid_node_runs(compile_model, case):
    compiled = compile_model(case.model)
    is_built_in = case.title.startswith("Swish")
    assert count(compiled) == (0 if is_built_in else 1)
    assert list(compiled.output().shape) == case.output
    assert_close(compiled(case.feeds)[0], reference(case.model)(case.feeds))


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_a_wrong_node_is_refused_by_name(compile_model, case):
    if case.misspelt and compile_model is by_extension:
        pytest.skip("OpenVINO does not let an extension list a node's attributes")
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.graph.node[0].name = "the layer"
    with pytest.raises(RuntimeError, match=rf"'the layer'.*: .*({case.error})"):
        compile_model(model)


@pytest.mark.parametrize(
    "path", sorted(TESTS.glob("python/tool/converted/*.onnx")), ids=lambda path: path.stem
)
def test_a_stored_model_runs(compile_model, path):
    feeds = dict(np.load(path.with_suffix(".npz")))
    expected = feeds.pop("y")
    (actual,) = compile_model(path)(feeds).values()
    assert_close(actual, expected.astype(actual.dtype), 2e-3 if actual.dtype == "f2" else 2e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 2e-5), ("bf16", 0.01), ("f16", 0.01)])
def test_a_stored_ir_file_runs(precision, tolerance):
    """Users hold files like this one: never change it."""
    arrays = np.load(TESTS / "openvino/stored/network.npz")
    compiled = by_extension(
        TESTS / "openvino/stored/network.xml", {"INFERENCE_PRECISION_HINT": precision}
    )
    assert count(compiled) == 2
    assert_close(compiled(arrays["x"])[0], arrays["y"], tolerance)
