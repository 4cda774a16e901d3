"""From an ONNX file, through TNN's converter, to results in TNN."""

import subprocess
import sys
from pathlib import Path

import dcnops
import dcnops.tnn
import numpy as np
import onnx
import pytest
from node_models import assert_close, model_of, network, normal, ours, reference
from onnx import helper
from running import BUILD, DEVICES, run_tnn, to_tnn

TESTS = Path(__file__).parents[1]
NAIVE = DEVICES["CPU"]


def our_layers(path):
    lines = path.with_suffix(".tnnproto").read_text().splitlines()
    return [line.split()[0].removeprefix('"dcnops.') for line in lines if '"dcnops.' in line]


def check(model, path, device, *feeds, **options):
    for feed, actual in zip(feeds, run_tnn(path, device, *feeds, **options), strict=True):
        assert_close(actual, reference(model)(feed))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_network_runs_at_several_sizes(device, threads, tmp_path):
    """The layers have other spellings, and TNN's own layers lie between them."""
    nodes = [
        helper.make_node("Conv", ["x", "to_offset"], ["offset"], kernel_shape=[1, 1]),
        helper.make_node("DeformConv", ["x", "W", "offset"], ["a"], pads=[1] * 4),
        helper.make_node("Conv", ["a", "to_v3"], ["v3"], kernel_shape=[1, 1]),
        helper.make_node("Transpose", ["a"], ["b"], perm=[0, 2, 3, 1]),
        helper.make_node("Transpose", ["v3"], ["c"], perm=[0, 2, 3, 1]),
        helper.make_node("Shape", ["c"], ["shape"]),
        helper.make_node("Gather", ["shape", "last"], ["all"], axis=0),
        helper.make_node("Sub", ["all", "points"], ["cut"]),
        helper.make_node("Slice", ["c", "zero", "cut", "last"], ["moves"]),
        helper.make_node("Slice", ["c", "cut", "all", "last"], ["mask"]),
        ours("DCNv3", ["b", "moves", "mask"], "d", kernel_size=3, pad=1, group=2),
        helper.make_node("Transpose", ["d"], ["e"], perm=[0, 3, 1, 2]),
        helper.make_node("Add", ["e", "a"], ["y"]),
    ]
    constants = {"to_offset": normal(18, 5, 1, 1), "W": normal(6, 5, 3, 3, scale=0.2)}
    constants |= {"to_v3": normal(54, 6, 1, 1, scale=0.5)}
    constants |= {"zero": np.int64([0]), "last": np.int64([3]), "points": np.int64([18])}
    model = model_of(nodes, {"x": ["n", 5, "h", "w"]}, constants)
    path = to_tnn(model, tmp_path, input_shapes={"x": (1, 5, 8, 8)})
    assert our_layers(path) == ["DeformableConv", "DCNv3"]
    sizes = [(2, 5, 21, 18), (1, 5, 9, 13), (2, 5, 21, 18)]
    check(model, path, device, *({"x": normal(*size)} for size in sizes), threads=threads)


def test_attention_follows_the_sizes_of_its_level(device, tmp_path):
    """TNN computes the level's sizes, and the shape of the value, as it folds constants."""
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("Gather", ["shape", "plane"], ["sizes"], axis=0),
        helper.make_node("Unsqueeze", ["sizes", "zero"], ["levels"]),
        helper.make_node("Gather", ["shape", "zero"], ["batch"], axis=0),
        helper.make_node("Concat", ["batch", "rest"], ["tokens"], axis=0),
        helper.make_node("Reshape", ["x", "tokens"], ["value"]),
        ours("DeformableAttention", ["value", "levels", "zero", "places", "weights"], softmax=1),
    ]
    constants = {"plane": np.int64([1, 2]), "zero": np.int64([0]), "rest": np.int64([-1, 2, 4])}
    queries = {"places": [1, 5, 2, 1, 3, 2], "weights": [1, 5, 2, 1, 3]}
    model = model_of(nodes, {"x": [1, "h", "w", 8], **queries}, constants)
    path = to_tnn(model, tmp_path, input_shapes={"x": (1, 4, 4, 8)})
    fixed = {name: 0.5 + normal(*shape, scale=0.3) for name, shape in queries.items()}
    check(model, path, device, *({"x": normal(1, h, w, 8), **fixed} for h, w in [(9, 7), (3, 5)]))


@pytest.mark.parametrize("form", ["trtdcnv3", "gridsample"])
def test_internimage_gives_pytorchs_logits(device, form, tmp_path):
    path = to_tnn(TESTS / f"golden/internimage_{form}.onnx", tmp_path)
    assert our_layers(path) == ["DCNv3"] * 2
    arrays = np.load(TESTS / "golden/internimage_io.npz")
    (logits,) = run_tnn(path, device, {"image": arrays["image"]}, output="logits")
    assert_close(logits, arrays["logits"])


def test_what_the_converter_would_misread_is_respelt(tmp_path):
    nodes = [
        helper.make_node("LayerNormalization", ["x", "scale", "shift"], ["a, b"], name="twin"),
        helper.make_node("Softmax", ["a, b"], ['"c"'], name="twin"),
        helper.make_node("Swish", ['"c"'], ["y"], name="twin", domain="custom.op.dcn"),
    ]
    model = model_of(nodes, {"x": [2, 3, 4]}, {"scale": normal(4), "shift": normal(4)})
    (actual,) = run_tnn(to_tnn(model, tmp_path), NAIVE, feeds := {"x": normal(2, 3, 4)})
    for node in model.graph.node:
        node.name = ""
    assert_close(actual, reference(model)(feeds))


def test_the_command_takes_a_converted_file(tmp_path):
    model, source = network(), tmp_path / "modèle 1.onnx"
    onnx.save(dcnops.convert(model), source)
    command = [sys.executable, "-m", "dcnops.tnn", source, tmp_path / "v1.2.tnnproto"]
    result = subprocess.run([*command, "--input-shape", "1,8,9,9"], capture_output=True, text=True)
    assert result.stdout.endswith("layers of dcnops: 2\n"), result.stderr
    check(model, tmp_path / "v1.2", NAIVE, {"x": normal(1, 8, 12, 7)})
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr == "Error: input 'x' is dynamic: give its sizes with --input-shape\n"


def one(op_type, *inputs):
    return model_of([helper.make_node(op_type, inputs, ["y"])], dict.fromkeys(inputs, (2, 3)))


@pytest.mark.parametrize(
    ("model", "target", "build", "message"),
    [
        (one("Round", "x"), "model", BUILD, "neither TNN nor dcnops has the operator Round"),
        (one("Relu", "x"), "missing/model", BUILD, r"cannot write .*missing/model\.tnnproto"),
        (one("Relu", "x"), "model", TESTS, "TNN_ONNX2TNN_ENABLE=ON"),
        (TESTS / "python/tool/converted/dcnv2_float16.onnx", "model", BUILD, "takes float32"),
        (b"no model", "model", BUILD, "not an ONNX model"),
    ],
)
def test_a_failure_leaves_the_old_files(model, target, build, message, tmp_path):
    (tmp_path / "model.tnnproto").write_text("old")
    with pytest.raises(dcnops.ModelError, match=message):
        dcnops.tnn.convert(model, tmp_path / target, tnn_build=build)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
