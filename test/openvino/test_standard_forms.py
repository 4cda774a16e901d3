"""Stock OpenVINO runs what --target standard writes."""

import dcnops
import openvino
import pytest
from node_cases import VALID
from node_models import assert_close, reference


@pytest.mark.parametrize("opset", [12, 16])
@pytest.mark.parametrize("case", [case for case in VALID if all(case.output)], ids=str)
def test_a_standard_form_runs(case, opset):
    standard, core = dcnops.convert(case.model, target="standard", opset=opset), openvino.Core()
    model = core.read_model(standard.SerializeToString())
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert_close(compiled(case.feeds)[0], reference(case.model)(case.feeds))
