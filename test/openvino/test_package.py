"""What dcnops.openvino does beyond the extension."""

import gc
import json
import platform
import subprocess
import sys

import dcnops
import numpy as np
import onnx
import openvino as ov
import pytest
from dcnops import feeding
from dcnops.openvino import _operation, compile_model
from node_models import assert_close, model_of, network, normal, ours, reference
from routes import TESTS, count

GOLDEN = TESTS / "golden"


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("form", ["trtdcnv3", "gridsample"])
def test_internimage_gives_pytorchs_logits(form):
    compiled = compile_model(GOLDEN / f"internimage_{form}.onnx")
    assert type(compiled) is ov.CompiledModel
    assert count(compiled) == 2
    arrays = np.load(GOLDEN / "internimage_io.npz")
    assert_close(compiled({"image": arrays["image"]})["logits"], arrays["logits"])


@pytest.mark.parametrize("name", ["rtdetr_dynamo", "dfine_torchscript"])
def test_exported_attention_is_fused(name):
    model = onnx.load(TESTS / f"python/tool/exports/{name}.onnx")
    feeds = feeding.make_feeds(model, None, None)
    compiled = compile_model(model)
    assert (count(compiled), count(compiled, "GridSample")) == (1, 0)
    assert_close(compiled(feeds)[0], reference(model)(feeds))


def test_every_kind_of_source_is_taken_and_left_unchanged(tmp_path):
    model, x = network(), normal(1, 8, 5, 6)
    before, path = model.SerializeToString(), tmp_path / "modèle 1.onnx"
    onnx.save(onnx.load_from_string(before), path, save_as_external_data=True, size_threshold=0)
    for source in (model, before, path, str(path), dcnops.convert(model)):
        assert_close(compile_model(source)(x)[0], reference(model)({"x": x}))
    assert model.SerializeToString() == before


def test_a_model_without_our_layers_compiles():
    model, x = model_of([onnx.helper.make_node("Relu", ["x"], ["y"])], {"x": [5]}), normal(5)
    assert_close(compile_model(model)(x)[0], x.clip(0))


def test_a_damaged_file_is_an_error_of_both_kinds(tmp_path):
    for kind in (RuntimeError, dcnops.ModelError):
        with pytest.raises(kind, match=r"missing\.onnx"):
            compile_model(tmp_path / "missing.onnx")


def test_float32_is_the_default_unless_the_config_chooses():
    key = ov.properties.hint.inference_precision
    assert compile_model(network()).get_property(key) == ov.Type.f32
    for config in ({key: ov.Type.bf16}, {"EXECUTION_MODE_HINT": "PERFORMANCE"}):
        stock = ov.Core().compile_model(ov.Model([], []), "CPU", config)
        assert compile_model(network(), config).get_property(key) == stock.get_property(key)


on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="they are fast on x86-64 alone")


@on_x86
@pytest.mark.parametrize(
    ("channels", "size", "attributes", "stays"),
    [
        (3, 200, {}, True),
        (3, 20, {"border": "clamp", "align_corners": 1}, True),
        (8, 5, {}, True),
        (8, 100, {}, False),
        (3, 20, {"border": "clamp_inside"}, False),
        (3, 20, {"layout": "nhwc"}, False),
    ],
)
def test_openvinos_sampling_stays_where_it_is_as_fast(channels, size, attributes, stays):
    feeds = {"x": normal(2, channels, 6, 7), "grid": normal(2, size, size, 2)}
    shapes = {name: array.shape for name, array in feeds.items()}
    model = model_of([ours("Sample", list(feeds), **attributes)], shapes)
    compiled = compile_model(model)
    assert (count(compiled, "GridSample"), count(compiled)) == (stays, not stays)
    assert_close(compiled(feeds)[0], reference(model)(feeds))


@on_x86
@pytest.mark.parametrize(
    ("kind", "channels", "size", "attributes", "stays"),
    [
        ("DCNv2", 128, 17, {}, True),
        ("DCNv2", 64, 17, {}, False),
        ("DCNv2", 640, 4, {}, False),
        ("DCNv2", 8, 7, {"mask_logits": 1, "activation": "relu"}, True),
        ("DCNv2Packed", 8, 7, {"mask_logits": 1, "activation": "swish"}, True),
        ("DeformableConv", 8, 7, {"activation": "leaky_relu", "activation_alpha": 0.2}, True),
        ("DeformableConv", 8, 7, {"border": "clamp_inside", "pads": [2, 0, 0, 2]}, True),
        ("DCNv2", 8, 7, {"dilations": [2, 1], "pads": [2, 1, 2, 1]}, True),
        ("DCNv2", 8, 7, {"border": "clamp"}, False),
        ("DCNv2", 8, 7, {"activation": "mish"}, False),
        ("DCNv2", 8, 7, {"offset_group": 2}, False),
        ("DCNv2", 8, 7, {"group": 2}, False),
        ("DCNv2", 8, 7, {"precision": "full"}, True),
    ],
)
def test_openvinos_convolution_stays_where_it_is_as_fast(kind, channels, size, attributes, stays):
    points = 9 * attributes.get("offset_group", 1)
    maps = {"DeformableConv": [2], "DCNv2": [2, 1], "DCNv2Packed": [3]}[kind]
    feeds = {"x": normal(1, channels, size, size)}
    feeds |= {f"map{i}": normal(1, n * points, size, size, scale=2) for i, n in enumerate(maps)}
    constants = {"W": normal(6, channels // attributes.get("group", 1), 3, 3), "B": normal(6)}
    node = ours(kind, [*feeds, *constants], **{"pads": [1] * 4} | attributes)
    model = model_of([node], {name: array.shape for name, array in feeds.items()}, constants)
    compiled = compile_model(model)
    assert (count(compiled, "DeformableConvolution"), count(compiled)) == (stays, not stays)
    assert_close(compiled(feeds)[0], reference(model)(feeds))


@on_x86
@pytest.mark.parametrize(
    ("kind", "second", "constants"),
    [("Sample", [4, 4, 2], {}), ("DeformableConv", [2, 4, 4], {"W": normal(5, 3, 1, 1)})],
)
def test_a_layer_that_stays_openvinos_keeps_its_name_in_errors(kind, second, constants):
    shapes = {"x": ["n", 3, 4, 4], "second": ["m", *second]}
    compiled = compile_model(model_of([ours(kind, [*shapes, *constants])], shapes, constants))
    assert count(compiled) == 0
    with pytest.raises(RuntimeError, match="layer_y"):
        compiled({"x": normal(2, 3, 4, 4), "second": normal(3, *second)})
    assert len(compiled({"x": normal(2, 3, 4, 4), "second": normal(2, *second)})["y"]) == 2


def operations():
    gc.collect()
    return [each for each in gc.get_objects() if isinstance(each, _operation.Operation)]


def test_dynamic_requests_leave_nothing_behind():
    compiled = compile_model(network())
    before = len(operations())
    for size in range(1, 9):
        compiled(normal(1, 8, size, 5))
    assert len(operations()) == before


def test_a_model_is_released_but_not_before_its_last_request():
    def holding():
        return sum(each.get_input_size() > 0 for each in operations())

    model, x = network(), normal(1, 8, 5, 6)
    compile_model(model)
    before = holding()
    request = compile_model(model).create_infer_request()
    compile_model(model)
    assert holding() == before + 2
    assert_close(request.infer(x)[0], reference(model)({"x": x}))
    del request
    compile_model(model)
    assert holding() == before


def test_running_requests_may_be_dropped_or_left_at_exit(tmp_path):
    onnx.save(network(outputs=256), tmp_path / "model.onnx")
    script = """
import sys, numpy, openvino, dcnops.openvino
compiled = dcnops.openvino.compile_model(sys.argv[1])
queues = [openvino.AsyncInferQueue(compiled, 2) for _ in range(2)]
while queues:
    request, queue = compiled.create_infer_request(), queues.pop()
    for each in (request, queue):
        each.start_async(numpy.ones((1, 8, 200, 200), "f"))
"""
    result = python("-c", script, tmp_path / "model.onnx")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_model_answers_while_a_request_is_in_our_layer(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")
    script = """
import sys, threading, time, numpy, openvino.properties, dcnops.openvino
compiled = dcnops.openvino.compile_model(sys.argv[1], {"NUM_STREAMS": 1})
x, request = numpy.ones((1, 8, 5, 5), "f"), compiled.create_infer_request()
entered = threading.Event()
dcnops.openvino._runner.Runner.run = lambda *_: (entered.set(), time.sleep(0.1))
for call in (
    lambda: print(compiled.get_property("NUM_STREAMS")),
    lambda: print(compiled.get_property(property=openvino.properties.num_streams)),
    lambda: print(compiled.infer_new_request(x)[0].shape),
    compiled.get_runtime_model,
):
    entered.clear()
    request.start_async(x)
    entered.wait()
    call()
    request.wait()
"""
    result = python("-c", script, tmp_path / "model.onnx")
    assert (result.stdout, result.stderr) == ("1\n1\n(1, 8, 5, 5)\n", "")


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("sys.modules['openvino'] = None", 'pip install "dcnops[openvino]"'),
        ("import openvino; openvino.__version__ = '2024.6.0-17404'", "but 2024.6.0 is installed"),
    ],
)
def test_the_import_names_what_is_wrong(setup, message):
    assert message in python("-c", f"import sys; {setup}; import dcnops.openvino").stderr


def test_bench_times_this_engine():
    path = GOLDEN / "internimage_trtdcnv3.onnx"
    options = ("--engine", "openvino", "--runs", 3, "--threads", 1, "--json")
    report = json.loads(python("-m", "dcnops", "bench", path, *options).stdout)
    assert report["stock"]["runs"] == report["converted"]["runs"] == 3
    assert 0 < report["converted"]["deformable_share"] < 1
    assert "stock OpenVINO cannot load it, so it ran as standard operators" in report["notes"]
