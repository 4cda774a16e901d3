"""What OpenVINO's users do with a compiled model, with either build of the extension."""

import io
import re
from concurrent.futures import ThreadPoolExecutor

import dcnops
import numpy as np
import openvino as ov
import pytest
from node_models import assert_close, model_of, network, normal, ours, reference
from routes import by_extension, count, extended_core

SIZES = [(1, 8, 9, 11), (2, 8, 30, 17), (1, 8, 1, 1), (1, 8, 9, 11)]
MODEL = network()
EXPECTED = reference(MODEL)


@pytest.mark.parametrize("threads", [1, 2])
def test_shapes_change_between_requests(compile_model, threads):
    compiled = compile_model(MODEL, {"INFERENCE_NUM_THREADS": threads})
    assert count(compiled) == 2
    assert str(compiled.output().partial_shape) == "[?,8,?,?]"
    for x in (normal(*size) for size in SIZES):
        assert_close(compiled(x)[0], EXPECTED({"x": x}))


def test_a_converted_file_runs_our_kernels_and_not_its_standard_forms(compile_model):
    converted, x = dcnops.convert(MODEL), normal(*SIZES[0])
    assert converted.functions
    compiled = compile_model(converted)
    assert count(compiled) == 2
    assert_close(compiled(x)[0], EXPECTED({"x": x}))


def test_an_empty_batch_gives_an_empty_output(compile_model):
    node = ours("DCNv4", ["x", "v4"], kernel_size=3, pad=1)
    compiled = compile_model(model_of([node], {"x": ["n", 5, 5, 4], "v4": ["n", 5, 5, 27]}))
    assert compiled([normal(0, 5, 5, 4), normal(0, 5, 5, 27)])[0].shape == (0, 5, 5, 4)


@pytest.mark.parametrize("streams", [1, 2])
def test_a_queue_runs_requests_side_by_side(compile_model, streams):
    queue = ov.AsyncInferQueue(compile_model(MODEL, {"NUM_STREAMS": streams}), 4)
    images, results = [normal(*size) for size in SIZES * 10], {}
    queue.set_callback(
        lambda request, i: results.update({i: request.get_output_tensor().data.copy()})
    )
    for index, x in enumerate(images, 1):
        queue.start_async(x, index)
    queue.wait_all()
    for index, x in enumerate(images, 1):
        assert_close(results[index], EXPECTED({"x": x}))


@pytest.mark.parametrize("streams", [1, 2])
def test_threads_share_a_compiled_model(compile_model, streams):
    compiled = compile_model(MODEL, {"NUM_STREAMS": streams})
    images = [normal(*size) for size in SIZES * 10]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(images, pool.map(compiled.infer_new_request, images), strict=True):
            assert_close(result[0], EXPECTED({"x": x}))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_wrong_shape_fails_that_request_alone(compile_model, is_async):
    node = ours("DCNv4", ["x", "v4"], kernel_size=3, pad=1)
    model = model_of([node], {"x": [1, "h", "w", 4], "v4": [1, "a", "b", 27]})
    request = compile_model(model).create_infer_request()
    good = {"x": normal(1, 5, 6, 4), "v4": normal(1, 5, 6, 27)}
    with pytest.raises(RuntimeError, match=r"DCNv4 'layer_y': offset_mask: .* \[1, 5, 6, 27\]"):
        (request.start_async if is_async else request.infer)(good | {"v4": normal(1, 4, 6, 27)})
        request.wait()
    assert_close(request.infer(good)[0], reference(model)(good))


def test_weights_may_be_an_input_and_the_bias_unnamed(compile_model):
    shapes = {"x": [1, 4, 6, 7], "offset": [1, 18, 6, 7], "W": [5, 4, 3, 3]}
    model = model_of([ours("DeformableConv", [*shapes, ""], pads=[1] * 4)], shapes)
    compiled = compile_model(model)
    for _ in range(2):
        feeds = {name: normal(*shape) for name, shape in shapes.items()}
        assert_close(compiled(feeds)[0], reference(model)(feeds))


def scaled(scales):
    """Layers that differ in one attribute alone."""
    nodes = [
        ours("DCNv4", ["x", "v4"], name, kernel_size=3, pad=1, offset_scale=scale)
        for name, scale in scales.items()
    ]
    return model_of(nodes, {"x": [1, 5, 6, 4], "v4": [1, 5, 6, 27]}, outputs=scales)


FEEDS = {"x": normal(1, 5, 6, 4), "v4": normal(1, 5, 6, 27)}


def test_twins_of_other_attributes_are_not_merged(compile_model):
    results = compile_model(scaled({"a": 1.0, "b": 0.3}))(FEEDS)
    for name, scale in {"a": 1.0, "b": 0.3}.items():
        assert_close(results[name], reference(scaled({"y": scale}))(FEEDS))


def test_the_cache_tells_attributes_apart(compile_model, tmp_path):
    for scale, is_cached in [(1.0, False), (0.3, False), (1.0, True), (0.3, True)]:
        model = scaled({"y": scale})
        compiled = compile_model(model, {"CACHE_DIR": str(tmp_path)})
        assert compiled.get_property("LOADED_FROM_CACHE") == is_cached
        assert_close(compiled(FEEDS)[0], reference(model)(FEEDS))


@pytest.mark.parametrize("precision", ["bf16", "f16"])
def test_the_other_layers_may_take_16_bits(compile_model, precision):
    x = normal(1, 8, 9, 11)
    compiled = compile_model(MODEL, {"INFERENCE_PRECISION_HINT": precision})
    assert_close(compiled(x)[0], EXPECTED({"x": x}), 0.03)


def test_an_exported_model_is_imported(compile_model):
    stream, x = io.BytesIO(), normal(1, 8, 9, 11)
    compile_model(MODEL).export_model(stream)
    imported = extended_core().import_model(stream, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert_close(imported(x)[0], EXPECTED({"x": x}))


def test_the_extension_reads_what_it_saved(tmp_path):
    ov.save_model(extended_core().read_model(MODEL.SerializeToString()), tmp_path / "m.xml", False)
    config = {"INFERENCE_PRECISION_HINT": "f32"}
    x = normal(1, 8, 9, 11)
    assert_close(
        extended_core().compile_model(tmp_path / "m.xml", "CPU", config)(x)[0], EXPECTED({"x": x})
    )


def test_a_stored_constant_may_start_at_an_odd_byte(tmp_path):
    ov.save_model(extended_core().read_model(MODEL.SerializeToString()), tmp_path / "m.xml", False)
    text, weights = (tmp_path / "m.xml").read_text(), (tmp_path / "m.bin").read_bytes()
    (tmp_path / "odd.xml").write_text(
        re.sub(r' offset="(\d+)"', lambda found: f' offset="{int(found[1]) + 1}"', text)
    )
    (tmp_path / "odd.bin").write_bytes(b"\0" + weights)
    x = normal(1, 8, 9, 11)
    assert_close(by_extension(tmp_path / "odd.xml")(x)[0], EXPECTED({"x": x}))


def test_an_unbounded_clip_keeps_its_infinity(compile_model):
    clip = {"activation": "clip", "activation_alpha": -np.inf, "activation_beta": 1e-3}
    node = ours("DCNv4", ["x", "v4"], kernel_size=3, pad=1, **clip)
    model = model_of([node], {name: array.shape for name, array in FEEDS.items()})
    assert_close(compile_model(model)(FEEDS)[0], reference(model)(FEEDS))


def test_a_reduced_precision_gives_what_onnx_runtime_gives(compile_model):
    feeds = {"x": normal(1, 64, 9, 11), "offset": normal(1, 18, 9, 11)}
    node = ours("DeformableConv", [*feeds, "W"], pads=[1] * 4, precision="bits8")
    shapes = {name: array.shape for name, array in feeds.items()}
    model = model_of([node], shapes, {"W": normal(64, 64, 3, 3)})
    (expected,) = dcnops.InferenceSession(model).run(None, feeds)
    if np.abs(expected - reference(model)(feeds)).max() < 1e-4 * np.ptp(expected):
        pytest.skip("this CPU has no reduced product")
    assert_close(compile_model(model)(feeds)[0], expected)
