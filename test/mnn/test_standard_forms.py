"""Stock MNN runs what --target standard writes."""

import dcnops
import MNN
import numpy as np
import pytest
from node_cases import VALID
from node_models import assert_close, reference
from support import with_extras


@pytest.mark.parametrize("opset", [12, 16])
@pytest.mark.parametrize("case", [case for case in VALID if all(case.output)], ids=str)
def test_a_standard_form_runs(case, opset, tmp_path):
    path = with_extras(dcnops.convert(case.model, target="standard", opset=opset), tmp_path)
    module = MNN.nn.load_module_from_file(str(path), list(case.feeds), ["y"])
    inputs = []
    for array in case.feeds.values():
        kind, dtype = (MNN.expr.float, "f4") if array.dtype.kind == "f" else (MNN.expr.int, "i4")
        inputs.append(MNN.expr.const(array.astype(dtype), array.shape, MNN.expr.NCHW, kind))
    result = MNN.expr.convert(module.forward(inputs)[0], MNN.expr.NCHW)
    expected = reference(case.model)(case.feeds)
    assert_close(np.array(result.read(), expected.dtype), expected)
