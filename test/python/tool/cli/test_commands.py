import json
import signal
import subprocess
import sys

import dcnops
import numpy as np
import onnx
import pytest
from dcnops import mnn, tnn
from dcnops._cli import reports
from dcnops._convert import pipeline
from dcnops._tools import benchmark, feeding
from PIL import Image

from ..building import Graph, assert_close, op_types, run
from ..layers import Aggregation, Convolution, changing


def stack(change=1.0, offset_scale=1.0):
    """An image model with three deformable layers. `change` scales the second's weights."""
    g = Graph()
    x = g.input("image", g.noise(1, 3, 8, 10))
    for factor in (1, change, 1):
        offset = g.Conv(x, g.noise(18, 3, 1, 1, scale=offset_scale))
        x = g.DeformConv(x, factor * g.noise(3, 3, 3, 3, scale=0.2), offset, pads=[1] * 4)
    return g.model(x)


def test_inspect(command, path):
    result = command("inspect", path)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].split() == [
        *("MMCVModulatedDeformConv2d0", "mmcv::MMCVModulatedDeformConv2d"),
        *("2x12x7x9", "2x6x7x9", "0.14", "DCNv2", "+", "relu"),
    ]
    (site,) = json.loads(command("inspect", path, "--json").stdout)["sites"]
    assert site["multiply_adds"] == 2 * 7 * 9 * 12 * 9 * (6 + 4)
    assert (site["becomes"], site["folded"], site["reason"]) == ("DCNv2", ["relu"], None)


def test_inspect_lists_what_it_cannot_handle(command, tmp_path):
    g = Graph()
    y = Aggregation(g).as_grid_sample(tamper=changing("sampling", lambda _: {"mode": "nearest"}))
    others = [g.node("MMCVRoIAlignRotated", [y], {}, "mmcv") for _ in range(2)]
    model = g.model(g.Mish(y), g.node("Gelu", [y], {}, "com.microsoft"), g.DCNv3(y, y, y), *others)
    result = dcnops.inspect(model)
    assert [(site.found, site.blocking) for site in result.sites] == [
        ("DCNv3", True),
        ("DCNv3 as GridSample", False),
    ]
    assert result.unsupported == {"mmcv::MMCVRoIAlignRotated": 2}
    onnx.save(model, tmp_path / "m.onnx")
    text = command("inspect", tmp_path / "m.onnx").stdout
    for part in (
        "fails: it states no kernel size",
        "leaves it: its GridSample is nearest",
        "RoIAlignRotated",
    ):
        assert part in text


def test_convert(command, path, foreign):
    before, output = path.read_bytes(), path.with_name("résultat final.onnx")
    result = command("convert", path, "-o", output, "--input-shape", "x=2x12x?x9")
    assert (result.exit_code, result.stdout) == (0, f"wrote {output}: converted 1 of 1 sites\n")
    assert_close(run(onnx.load(output), foreign[0].g.feeds), np.maximum(foreign[0].expected(), 0))
    assert command("convert", output, "-o", again := path.with_name("again.onnx")).exit_code == 0
    assert again.read_bytes() == output.read_bytes()
    assert command("convert", path, "-o", output, "--target", "standard").exit_code == 0
    assert op_types(onnx.load(output)) == {"DeformConv": 1, "Relu": 1}
    assert path.read_bytes() == before


def test_convert_never_writes_over_its_input(command, path):
    before = path.read_bytes()
    (link := path.with_name("link.onnx")).symlink_to(path)
    for output in (path, link):
        result = command("convert", path, "-o", output)
        assert result.exit_code == 2 and "part of the input" in result.stderr
    assert path.read_bytes() == before


def test_verify_a_model_that_does_not_load(command, path):
    command("convert", path, "-o", output := path.with_name("out.onnx"))
    result = command("verify", path, output)
    assert result.exit_code == 0 and "passed" in result.stdout


def test_verify_names_the_first_layer_that_differs(command, tmp_path):
    onnx.save(stack(), tmp_path / "a.onnx")
    onnx.save(dcnops.convert(stack(change=1.01)), tmp_path / "b.onnx")
    files = (tmp_path / "a.onnx", tmp_path / "b.onnx")
    result = command("verify", *files)
    assert result.exit_code == 1
    assert "first layer that differs is DeformConv3 (DeformableConv)" in result.stdout
    report = json.loads(command("verify", *files, "--json", "--tolerance", 0.5).stdout)
    assert report["passed"] and 1e-4 < report["outputs"][0]["relative"] < 0.5


def test_verify_lowers_a_dialect_that_the_plugin_lacks(foreign):
    model = foreign[1]
    model.graph.node[0].domain = ""
    result = dcnops.verify(model, dcnops.convert(model))
    assert result.passed and "ran as standard operators" in result.warnings[0]


def test_verify_warns_of_zero_offsets():
    assert dcnops.verify(stack(), stack()).warnings == []
    (warning,) = dcnops.verify(model := stack(offset_scale=0), model).warnings
    assert warning.startswith("all offsets are zero,")


def test_zero_offsets_are_seen_beside_a_packed_mask():
    layer = Aggregation(g := Graph())
    layer.arrays["offset"][:] = 0
    inputs = [g.input("x", layer.arrays["x"]), g.input("packed", layer.packed())]
    model = dcnops.convert(g.model(g.node("DCNv4", inputs, layer.attributes())))
    assert "all offsets are zero" in dcnops.verify(model, model, inputs=g.feeds).warnings[0]


def test_verify_against_saved_outputs(command, path, foreign):
    layer, saved = foreign[0], path.with_name("saved.npz")
    expected = np.maximum(layer.expected(), 0)
    for output, status in (
        (expected, 0),
        (expected + 0.1, 1),
        (expected[:1], 1),
        (expected * np.nan, 1),
    ):
        np.savez(saved, **layer.g.feeds, logits=output)
        assert command("verify", path, saved).exit_code == status
    np.savez(saved, logits=expected)
    result = command("verify", path, saved)
    assert result.exit_code == 2 and "input 'x' is not among the arrays: logits" in result.stderr


def test_verify_names_a_mistake_in_the_saved_arrays(command, path, foreign):
    feeds, saved = foreign[0].g.feeds, path.with_name("saved.npz")
    np.savez(saved, **feeds, logits=foreign[0].expected()[0])
    result = command("verify", path, saved)
    assert result.exit_code == 1
    assert "has shape [2, 6, 7, 9], but the reference has [6, 7, 9]" in result.stderr
    assert "the model comes first" in command("verify", saved, path).stderr
    np.savez(saved, **feeds)
    assert "the saved arrays hold only inputs" in command("verify", path, saved).stderr
    np.save(single := path.with_name("x.npy"), feeds["x"])
    assert "with arrays named x, " in command("verify", path, path, "--input", single).stderr


def test_verify_names_a_model_with_other_inputs(path):
    with pytest.raises(dcnops.ModelError, match=r"not take the inputs of .*onnx: .* no input 'x'"):
        dcnops.verify(stack(), path)


@pytest.mark.parametrize("function", [dcnops.convert, dcnops.inspect, dcnops.bench])
@pytest.mark.parametrize("shapes", [(1, 3, 8, 10), {"image": "1,3,8,10"}, {"image": 8}])
def test_misshapen_input_shapes_are_not_blamed_on_the_model(function, shapes):
    with pytest.raises(dcnops.ModelError, match=r"^input_shapes must be like \{'image': \("):
        function(stack(), input_shapes=shapes)


def test_inputs_need_names():
    with pytest.raises(TypeError, match="arrays by name, or a path, not ndarray"):
        dcnops.verify(stack(), stack(), inputs=np.zeros((1, 3, 8, 10)))


def test_a_session_takes_what_convert_returns(foreign):
    session = dcnops.InferenceSession(dcnops.convert(foreign[1]))
    (result,) = session.run(None, foreign[0].g.feeds)
    assert_close(result, np.maximum(foreign[0].expected(), 0))


def test_the_mnn_converter_names_a_missing_folder(path):
    with pytest.raises(dcnops.ModelError, match=r"there is no folder .*absent"):
        mnn.convert(path, path.with_name("absent") / "model.mnn")


def test_the_package_runs_as_the_command(path):
    printed = subprocess.check_output([sys.executable, "-m", "dcnops", "inspect", path], text=True)
    assert "MMCVModulatedDeformConv2d" in printed


def test_verify_on_an_image(command, tmp_path):
    Image.new("RGB", (30, 20), (255, 0, 51)).save(image := tmp_path / "red.png")
    feeds = feeding.make_feeds(stack(), image, None)
    assert_close(feeds["image"], np.broadcast_to(np.reshape([1, 0, 0.2], (3, 1, 1)), (1, 3, 8, 10)))
    onnx.save(stack(), file := tmp_path / "a.onnx")
    assert command("verify", file, file, "--input", image).exit_code == 0
    assert "cannot read the image" in command("verify", file, file, "--input", file).stderr


def test_verify_float16():
    layer = Convolution(g := Graph(dtype=np.float16))
    result = dcnops.verify(model := g.model(layer.standard()), dcnops.convert(model))
    assert result.passed and result.tolerance == 1e-2


def test_the_command_turns_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = """
import atexit, os, runpy
atexit.register(lambda: print(os.environ["ORT_DISABLE_TELEMETRY"]))
runpy.run_module("dcnops", run_name="__main__")
"""
    assert subprocess.check_output([sys.executable, "-c", script, "--help"]).endswith(b"\n1\n")


def test_bench(command, path):
    result = command("bench", path, "--threads", 1, "--runs", 3, "--json")
    report = json.loads(result.stdout)
    assert "ran as standard operators" in report["notes"][0]
    assert report["converted"]["deformable_share"] == 1
    for figures in (report["stock"], report["converted"]):
        assert figures["runs"] == 3 and figures["milliseconds"] > 0 and figures["peak_bytes"] > 0


def test_the_sides_of_bench_take_turns(capsys):
    steps = []
    result = dcnops.bench(stack(), runs=2, progress=lambda *step: steps.append(step))
    assert steps == [(stage, done, 2) for done in (1, 2) for stage in ("converted", "stock")]
    assert 0 < result.converted.deformable_share < 1 and result.notes == []
    assert result.stock.quartiles[0] <= result.stock.milliseconds <= result.stock.quartiles[1]
    reports.print_benchmark(result)
    text = capsys.readouterr().out
    assert "middle half" in text and text.endswith("which may be noise\n")


def test_noise_does_not_read_as_a_gain():
    random = np.random.default_rng(0)

    def gains(factor, turns):
        load = random.uniform(1, 3, (200, 1, turns, 1))  # which slows both sides alike
        times = load * random.lognormal(0, 0.05, (200, 2, turns, 1))
        return np.mean([benchmark.speed_up(factor * a, b).significant for a, b in times])

    assert max(gains(1, turns) for turns in (3, 7, 25)) < 0.05
    assert gains(1.2, 25) == 1 and gains(1.5, 7) == 1 and gains(9, 3) == 0


def test_an_interrupted_bench_ends_its_processes(monkeypatch):
    def interrupt(*step):
        raise KeyboardInterrupt

    started, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    with pytest.raises(KeyboardInterrupt):
        dcnops.bench(stack(), precision="bits8", progress=interrupt)
    assert [process.returncode for process in started] == [-signal.SIGKILL] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bench", "--threads", 0), "threads must be at least 1"),
        (("inspect", "--input-shape", "big"), "is not like"),
        (("inspect", "--input-shape", "1,2"), "needs a name"),
    ],
)
def test_bad_options(command, path, arguments, message):
    result = command(*arguments, path)
    assert result.exit_code == 2 and message in result.stderr


def respelt_for_tnn(model):
    tnn._respell(editor := pipeline.open_editor(model))
    return pipeline.close_editor(editor)


def test_tnns_converter_gets_no_shape_or_split_that_it_misreads():
    g = Graph(19)
    half, _ = g.Split(g.input("x", g.noise(4, 6, 5)), num_outputs=2, outputs=2)
    model = g.model(g.Reshape(half, g.Concat([-1], g.Shape(half, start=-1), axis=0), allowzero=1))
    result = respelt_for_tnn(model)
    names = {node.op_type: [each.name for each in node.attribute] for node in result.graph.node}
    assert names["Shape"] == [] and "axis" in names["Split"]
    assert_close(run(result, g.feeds), run(model, g.feeds))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda g, x: g.AveragePool(x, kernel_shape=[2], dilations=[2]), "ignore the dilations"),
        (lambda g, x: g.Pad(x, [1, 1], 0.0, [2]), "ignore the axes"),
        (lambda g, x: g.Split(x, axis=2, num_outputs=2, outputs=2)[0], "uneven Split"),
    ],
)
def test_tnns_converter_gets_no_newer_form(layer, message):
    g = Graph(19)
    with pytest.raises(dcnops.ModelError, match=message):
        respelt_for_tnn(g.model(layer(g, g.input("x", g.noise(4, 6, 5)))))
