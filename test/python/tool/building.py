"""Builds small ONNX models, and runs them."""

import warnings
from collections import Counter

import dcnops
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

DOMAIN = "custom.op.dcn"


class Graph:
    """`g.Add(x, 1.0)` adds a node and returns its output's name. Arrays become initializers."""

    def __init__(self, opset=19, dtype=np.float32, seed=0, prefix=""):
        self.opset, self.dtype, self.prefix = opset, dtype, prefix
        self.random = np.random.default_rng(seed)
        self.proto = onnx.GraphProto(name=f"{prefix}graph")
        self.feeds = {}

    def noise(self, *shape, scale=1.0):
        return (scale * self.random.standard_normal(shape)).astype(self.dtype)

    def input(self, name, array, shape=None):
        self.feeds[name] = array
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.proto.input.append(helper.make_tensor_value_info(name, kind, shape or array.shape))
        return name

    def constant(self, content):
        array = np.asarray(content)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        name = f"{self.prefix}constant{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def node(self, op_type, inputs, attributes=None, domain="", outputs=1):
        name = f"{self.prefix}{op_type}{len(self.proto.node)}"
        sources = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [f"{name}.{index}" for index in range(outputs)]
        node = helper.make_node(op_type, sources, results, name, domain=domain)
        node.attribute.extend(helper.make_attribute(*item) for item in (attributes or {}).items())
        self.proto.node.append(node)
        return results if outputs > 1 else results[0]

    def __getattr__(self, op_type):
        return lambda *inputs, outputs=1, **given: self.node(op_type, inputs, given, "", outputs)

    def finish(self, *outputs):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        self.proto.output.extend(helper.make_tensor_value_info(o, kind, None) for o in outputs)
        return self.proto

    def model(self, *outputs):
        model = helper.make_model(self.finish(*outputs), ir_version=10, opset_imports=[])
        domains = sorted({node.domain for node in all_nodes(model.graph)} | {""})
        model.opset_import.extend(helper.make_opsetid(d, 1 if d else self.opset) for d in domains)
        return model


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def op_types(model):
    return Counter(node.op_type for node in all_nodes(model.graph))


def our_nodes(model):
    return [node for node in all_nodes(model.graph) if node.domain == DOMAIN]


def settings(node):
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def convert(model, **options):
    """Converts with no warning, leaves its argument alone, and changes nothing the second time."""
    before = model.SerializeToString()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        converted = dcnops.convert(model, **options)
        assert dcnops.convert(converted, **options) == converted
    assert model.SerializeToString() == before
    return converted


def assert_not_fused(model, reason):
    """At most its GridSamples are replaced, and a warning says why."""
    with pytest.warns(UserWarning, match=f"(left as it is|only its sampling).*({reason})"):
        converted = dcnops.convert(model, target="plugin")
    assert (op_types(converted) - op_types(model)).keys() <= {"Sample"}
    assert op_types(converted).total() == op_types(model).total()


def run(model, feeds, plugin=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if plugin:
        dcnops.register(options)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    outputs = session.run(None, feeds)
    return outputs if len(outputs) > 1 else outputs[0]


def assert_close(actual, expected, tolerance=None):
    tolerance = tolerance or (1e-2 if actual.dtype == np.float16 else 1e-4)
    scale = np.abs(np.asarray(expected, float)).max()
    assert scale > 0 and actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_computes(model, feeds, expected, **options):
    """Checks the plug-in's form and both standard forms, and returns the first."""
    converted = convert(model, **options)
    assert {node.domain for node in all_nodes(converted.graph)} <= {"", DOMAIN}
    assert_close(run(converted, feeds), expected)
    for opset in (16, 19):
        standard = convert(converted, target="standard", opset=opset)
        assert [(entry.domain, entry.version) for entry in standard.opset_import] == [("", opset)]
        assert_close(run(standard, feeds, plugin=False), expected)
    return converted
