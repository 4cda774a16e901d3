"""What dcnops.openvino does beyond the extension."""

import gc
import json
import os

import dcnops
import numpy as np
import onnx
import openvino as ov
import pytest
from dcnops._tools import feeding
from dcnops.openvino import compile_model
from node_models import assert_close, model_of, network, normal, reference
from routes import TESTS, count, python

GOLDEN = TESTS / "golden"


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


def test_a_request_outlives_its_model():
    model, x = network(), normal(1, 8, 5, 6)
    request = compile_model(model).create_infer_request()
    gc.collect()
    assert_close(request.infer(x)[0], reference(model)({"x": x}))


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


def test_no_call_waits_for_the_gil_while_another_thread_infers(tmp_path):
    onnx.save(network(outputs=64), tmp_path / "model.onnx")
    script = """
import sys, threading, time, numpy, openvino, dcnops.openvino
compiled = dcnops.openvino.compile_model(sys.argv[1], {"NUM_STREAMS": 1})
x, request = numpy.ones((1, 8, 100, 100), "f"), compiled.create_infer_request()
thread = threading.Thread(target=lambda: [compiled.infer_new_request(x) for _ in range(20)])
thread.start()
while thread.is_alive():
    time.sleep(0.001)
    openvino.AsyncInferQueue(compiled, 2)
    request.get_compiled_model().get_property("NUM_STREAMS")
    compiled.get_runtime_model()
"""
    result = python("-c", script, tmp_path / "model.onnx")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("sys.modules['openvino'] = None", 'pip install "dcnops[openvino]"'),
        ("import openvino; openvino.__version__ = '2024.6.0-17404'", "but 2024.6.0 is installed"),
    ],
)
def test_the_import_names_what_is_wrong(setup, message):
    assert message in python("-c", f"import sys; {setup}; import dcnops.openvino").stderr


def test_bench_loads_no_usage_reporter(tmp_path, monkeypatch):
    loaded = tmp_path / "loaded"
    (tmp_path / "openvino_telemetry.py").write_text(
        f"open({str(loaded)!r}, 'w')\nraise ImportError"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}")
    script = "import sys, dcnops; dcnops.bench(sys.argv[1], engine='openvino', runs=1)"
    assert python("-c", script, GOLDEN / "internimage_gridsample.onnx").returncode == 0
    assert not loaded.exists()
    assert python("-c", "import openvino").returncode == 0 and loaded.exists()


def test_bench_times_this_engine():
    path = GOLDEN / "internimage_trtdcnv3.onnx"
    options = ("--engine", "openvino", "--runs", 3, "--threads", 1, "--json")
    report = json.loads(python("-m", "dcnops", "bench", path, *options).stdout)
    assert report["stock"]["runs"] == report["converted"]["runs"] == 3
    assert 0 < report["converted"]["deformable_share"] < 1
    assert "stock OpenVINO cannot load it, so it ran as standard operators" in report["notes"]
