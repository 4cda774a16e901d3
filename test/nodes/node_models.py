"""Small models of our nodes, and the results that any engine must give for them."""

import dcnops
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

_RANDOM = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (_RANDOM.normal(size=shape) * scale).astype(np.float32)


def model_of(nodes, inputs, constants=None, outputs=("y",)):
    """`inputs` are the shapes of float inputs by name."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(k, onnx.TensorProto.FLOAT, v) for k, v in inputs.items()],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("custom.op.dcn", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def ours(op_type, inputs, output="y", **attributes):
    return helper.make_node(
        op_type, inputs, [output], name=f"layer_{output}", domain="custom.op.dcn", **attributes
    )


def network(shape=("n", 8, "h", "w"), outputs=8):
    """DCNv2 and then DCNv4, whose offsets and masks come from the image."""
    nodes = [
        helper.make_node("Conv", ["x", "to_v2"], ["v2"]),
        ours("DCNv2Packed", ["x", "v2", "W", "B"], "a", pads=[1] * 4, offset_group=2),
        helper.make_node("Conv", ["x", "to_v4"], ["v4"]),
        ours("DCNv4", ["a", "v4"], kernel_size=3, pad=1, group=2, layout="nchw"),
    ]
    constants = {name: normal(54, 8, 1, 1, scale=0.5) for name in ("to_v2", "to_v4")}
    constants |= {"W": normal(outputs, 8, 3, 3, scale=0.1), "B": normal(outputs)}
    return model_of(nodes, {"x": shape}, constants)


def reference(model):
    """Runs the model in standard operators in ONNX Runtime, so that none of our kernels does."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    standard = dcnops.convert(model, target="standard").SerializeToString()
    session = onnxruntime.InferenceSession(standard, options)
    return lambda feeds: session.run(None, feeds)[0]


def assert_close(actual, expected, tolerance=2e-5):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    limit = tolerance * np.ptp(expected.astype(float))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=limit)
