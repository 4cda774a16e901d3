"""One-node models, and sessions that run them with the plug-in alone: nothing is converted."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import dcnops
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as state

DOMAIN = "custom.op.dcn"
RUNTIME = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
ERRORS = (
    state.Fail,
    state.InvalidArgument,
    state.InvalidGraph,
    state.NotImplemented,
    state.RuntimeException,
)
DATA = Path(__file__).parents[2] / "golden"


@dataclass(frozen=True)
class Layer:
    op_type: str
    inputs: dict  # by name, in order; None leaves a slot empty
    attributes: dict = field(default_factory=dict)
    domain: str = DOMAIN
    constants: tuple = ("W", "B")
    declared: dict = field(default_factory=dict)  # input shapes, where they are not the arrays'

    def but(self, **changes):
        return replace(self, **changes)

    def with_attributes(self, **attributes):
        merged = {k: v for k, v in (self.attributes | attributes).items() if v is not None}
        return self.but(attributes=merged)

    def with_inputs(self, **inputs):
        return self.but(inputs=self.inputs | inputs)

    def astype(self, dtype):
        floats = {k: v for k, v in self.arrays().items() if v.dtype.kind == "f"}
        return self.with_inputs(**{k: v.astype(dtype) for k, v in floats.items()})

    def dynamic(self):
        return self.but(declared=dict.fromkeys(self.feeds()))

    def arrays(self):
        return {name: array for name, array in self.inputs.items() if array is not None}

    def feeds(self):
        return {name: a for name, a in self.arrays().items() if name not in self.constants}

    def model(self, opset=17):
        def declare(name, array, shape):
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            return helper.make_tensor_value_info(name, element, shape)

        names = ["" if array is None else name for name, array in self.inputs.items()]
        node = helper.make_node(self.op_type, names, ["Y"], "layer", domain=self.domain)
        node.attribute.extend(helper.make_attribute(*item) for item in self.attributes.items())
        graph = helper.make_graph(
            [node],
            "graph",
            [declare(n, a, self.declared.get(n, a.shape)) for n, a in self.feeds().items()],
            [declare("Y", next(iter(self.inputs.values())), None)],
            [
                numpy_helper.from_array(a, n)
                for n, a in self.arrays().items()
                if n in self.constants
            ],
        )
        imports = [helper.make_opsetid(*pair) for pair in {self.domain: 1, "": opset}.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=9)

    def session(self, threads=1):
        return load(self.model(), options(threads))

    def run(self, session=None):
        return (session or self.session()).run(None, self.feeds())[0]


def options(threads=1):
    made = onnxruntime.SessionOptions()
    made.intra_op_num_threads = threads
    made.log_severity_level = 4
    made.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return dcnops.register(made)


def load(model, session_options=None):
    return onnxruntime.InferenceSession(
        model.SerializeToString(),
        session_options or options(),
        ["CPUExecutionProvider"],
        enable_fallback=0,
    )


def assert_close(actual, expected, note="", tolerance=None):
    """Within 1e-5 of the largest expected value, or within float16's rounding."""
    tolerance = tolerance or (1e-3 if actual.dtype == np.float16 else 1e-5)
    assert actual.shape == np.shape(expected), note
    scale = np.abs(expected).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=str(note))


def ramp(h, w):
    return np.arange(1, h * w + 1, dtype=np.float32).reshape(1, 1, h, w)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


BASE = Layer(
    "DCNv2",
    {
        "X": ramp(3, 3),
        "offset": zeros(1, 18, 3, 3),
        "mask": ones(1, 9, 3, 3),
        "W": ones(1, 1, 3, 3),
    },
    {"pads": [1, 1, 1, 1]},
)
BASE_RESULT = [[[[12, 21, 16], [27, 45, 33], [24, 39, 28]]]]
