"""Writes a model with one DCNv2 + Swish node: python onnxruntime_model.py dcn.onnx"""

import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node(
    "DCNv2",
    ["image", "offset", "mask", "weights"],
    ["features"],
    domain="custom.op.dcn",
    pads=[1, 1, 1, 1],
    activation="swish",
)
shapes = {"image": [1, 1, 4, 4], "offset": [1, 18, 4, 4], "mask": [1, 9, 4, 4]}
graph = helper.make_graph(
    [node],
    "dcn",
    [helper.make_tensor_value_info(name, TensorProto.FLOAT, s) for name, s in shapes.items()],
    [helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, 1, 4, 4])],
    [numpy_helper.from_array(np.ones((1, 1, 3, 3), np.float32), "weights")],
)
opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom.op.dcn", 1)]
if len(sys.argv) != 2:
    sys.exit(__doc__)
onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), sys.argv[1])
