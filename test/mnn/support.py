"""Builds ONNX models, and runs them in MNN and in stock ONNX Runtime."""

import json
import os
import subprocess
import sys

import dcnops
import dcnops.mnn
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

NORMAL, HIGH, LOW, LOW_BF16 = range(4)
_RANDOM = np.random.default_rng(0)


class MnnError(Exception):
    def __init__(self, code, log):
        super().__init__(f"code {code}: {log}")


def normal(*shape, scale=1.0):
    return (_RANDOM.normal(size=shape) * scale).astype(np.float32)


def one_node(op_type, inputs, constants=(), **attributes):
    """A model whose graph inputs are the `inputs` not named in `constants`."""
    graph = helper.make_graph(
        [helper.make_node(op_type, list(inputs), ["y"], domain="custom.op.dcn", **attributes)],
        "test",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in inputs.items()
            if name not in constants
        ],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(inputs[name], name) for name in constants],
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("custom.op.dcn", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def with_extras(model, folder):
    """As MNN's converter leaves it."""
    onnx.save(model, source := folder / "model.onnx")
    path = folder / "extra.mnn"
    mnn_converter("-f", "ONNX", "--allowCustomOp", "--modelFile", source, "--MNNModel", path)
    return path


def to_mnn(model, folder):
    """Past our rewrites, so that the adapter gets each node as it is written."""
    dcnops.mnn.convert(with_extras(model, folder), folder / "model.mnn")
    return folder / "model.mnn"


def mnn_converter(*arguments):
    command = [sys.executable, "-c", dcnops.mnn._CONVERTER, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def as_json(path):
    """The model as MNN's own reader sees it."""
    mnn_converter("-f", "MNN", "--modelFile", path, "--JsonFile", path.with_suffix(".json"))
    return json.loads(path.with_suffix(".json").read_text())


def edit(path, change):
    """Lets `change` alter the list of operators, to make what the converter never would."""
    model = as_json(path)
    change(model["oplists"])
    path.with_suffix(".json").write_text(json.dumps(model))
    path.unlink()
    mnn_converter("-f", "JSON", "--modelFile", path.with_suffix(".json"), "--MNNModel", path)


def run_mnn(path, *feeds, threads=2, precision=NORMAL):
    """The output y for each feed, all from one session."""
    folders = [path.parent / str(i) for i in range(len(feeds))]
    for folder, feed in zip(folders, feeds, strict=True):
        folder.mkdir(exist_ok=True)
        for name, array in feed.items():
            values = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
            header = np.int32([array.ndim, *array.shape])
            (folder / name).write_bytes(header.tobytes() + values.tobytes())
    command = [os.environ["DCNOPS_MNN_RUN"], path, str(threads), str(precision), *folders]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise MnnError(result.returncode, result.stdout + result.stderr)
    return [_read(folder / "y") for folder in folders]


def _read(path):
    rank, *words = np.fromfile(path, np.int32)
    return np.int32(words[rank:]).view(np.float32).reshape(words[:rank])


def check(model, path, *feeds, half_tolerance=None, **options):
    """ONNX Runtime gets the model in standard operators, so none of our kernels runs there.

    `half_tolerance` is for a result in float16, which DCNOPS_TEST_HALF insists on.
    """
    standard = dcnops.convert(model, target="standard")
    session = onnxruntime.InferenceSession(standard.SerializeToString())
    for feed, actual in zip(feeds, run_mnn(path, *feeds, **options), strict=True):
        (expected,) = session.run(None, feed)
        tolerance = 2e-4
        if half_tolerance and np.array_equal(actual, actual.astype(np.float16)):
            tolerance = half_tolerance
        elif half_tolerance:
            assert "DCNOPS_TEST_HALF" not in os.environ
        np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=tolerance, strict=True)
