"""Damaged and hostile files, all made here in a temporary folder."""

import os
import subprocess
import sys
import warnings

import dcnops
import numpy as np
import onnx
import pytest
from dcnops._graph import saving

from ..building import Graph, assert_close, run
from ..layers import Aggregation, Attention, Convolution


def assert_one_line(result, message):
    assert result.exit_code == 2 and result.stdout == ""
    assert result.stderr.count("\n") == 1 and message in result.stderr


def store_outside(model, file, **entries):
    """Saves `model` with its first tensor declared external, and returns that tensor's bytes."""
    tensor = model.graph.initializer[0]
    content = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    file.write_bytes(model.SerializeToString())
    return content


@pytest.mark.parametrize("name", ["inspect", "convert", "verify", "bench"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "No such file"),
        (lambda file: file.write_bytes(b""), "empty"),
        (lambda file: file.write_bytes(file.read_bytes()[:1500]), "truncated"),
        (lambda file: file.write_text("version https://git-lfs\n"), "not an ONNX model"),
        (lambda file: file.unlink() or file.mkdir(), "not a regular file"),
        (lambda file: store_outside(onnx.load(file), file, location="w.bin"), "'w.bin' of"),
    ],
)
def test_unusable_file(command, path, name, damage, message):
    damage(path)
    output = path.with_name("out.onnx")
    rest = {"convert": ["-o", output], "verify": [path]}.get(name, [])
    assert_one_line(command(name, path, *rest), message)
    assert not output.exists()


@pytest.mark.parametrize("route", ["parent", "absolute", "link", "linked folder"])
def test_weights_outside_the_folder_are_not_read(foreign, tmp_path, route):
    (folder := tmp_path / "model").mkdir()
    outside = tmp_path / "outside.bin"
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    routes = {"parent": "../outside.bin", "absolute": outside, "link": "link.bin"}
    location = routes.get(route, "up/outside.bin")
    outside.write_bytes(store_outside(foreign[1], folder / "m.onnx", location=location))
    for function in (dcnops.convert, dcnops.inspect, dcnops.bench, dcnops.InferenceSession):
        with pytest.raises(dcnops.ModelError, match="outside the model's folder"):
            function(folder / "m.onnx")


def test_a_download_cache_links_model_and_weights_alike(foreign, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    (blobs / "2").write_bytes(store_outside(foreign[1], blobs / "1", location="w.bin"))
    (snapshot / "m.onnx").symlink_to(blobs / "1")
    (snapshot / "w.bin").symlink_to(blobs / "2")
    assert dcnops.inspect(snapshot / "m.onnx").sites[0].becomes == "DCNv2"


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"length": 2**60}, "truncated"),
        ({"offset": 4}, "truncated"),
        ({"offset": -4}, "truncated"),
        ({"length": 8}, "does not hold the data"),
        ({"offset": "far"}, "invalid path, offset or length"),
        ({"location": "w\0.bin"}, "w\\x00.bin"),
    ],
)
def test_wrong_weight_entries(command, foreign, path, entries, message):
    content = store_outside(foreign[1], path, **{"location": "w.bin", **entries})
    path.with_name("w.bin").write_bytes(content)
    assert_one_line(command("inspect", path), message)


def test_one_weight_file_cannot_be_read_over_and_over(command, foreign, path):
    model = foreign[1]
    path.with_name("w.bin").write_bytes(store_outside(model, path, location="w.bin"))
    model.graph.initializer.extend([model.graph.initializer[0]] * 100)
    path.write_bytes(model.SerializeToString())
    assert_one_line(command("inspect", path), "far more weights")


def test_a_length_of_zero_stands_for_the_whole_tensor(foreign, path):
    expected = dcnops.convert(foreign[1])
    content = store_outside(foreign[1], path, location="w.bin", length=0)
    path.with_name("w.bin").write_bytes(content)
    assert dcnops.convert(path) == expected


@pytest.mark.parametrize("name", ["INT2", "INT4", "FLOAT6E2M3", "FLOAT16", "COMPLEX64"])
def test_tensors_stored_as_numbers_are_not_damaged(name):
    g = Graph()
    kind = getattr(onnx.TensorProto, name)
    g.proto.initializer.append(onnx.helper.make_tensor("t", kind, [9], [1] * 9))
    model = g.model(g.Relu(g.input("x", g.noise(1))))
    assert dcnops.convert(model) == model


def test_declared_sizes_are_not_allocated(command, foreign, path):
    foreign[1].graph.initializer[0].dims[0] = 2**40
    onnx.save(foreign[1], path)
    assert_one_line(command("inspect", path), "does not hold the data")

    g = Graph()
    huge_input = g.model(g.Relu(g.input("x", g.noise(1), [2**20, 2**20])))
    g = Graph()
    huge_constant = g.model(g.Add(g.input("x", g.noise(1)), g.ConstantOfShape([2**20, 2**20])))
    for model in (huge_input, huge_constant):
        onnx.save(model, path)
        assert_one_line(command("verify", path, path), "too large for this machine")
        assert_one_line(command("bench", path), "too large for this machine")

    layer = Convolution(g := Graph())
    x, offset = layer.inputs("x,offset")
    model = g.model(g.Mul(layer.standard(x, g.ConstantOfShape([2**30, 12, 3, 3]), offset), 2.0))
    assert dcnops.inspect(model).sites[0].folded == []


def test_a_huge_pattern_is_not_run():
    layer = Aggregation(g := Graph(), dynamic_batch=True)
    model = g.model(layer.as_grid_sample())
    (site,) = dcnops.inspect(model, input_shapes={"x": (2**30, 7, 9, 8)}).sites
    assert site.becomes == "DCNv3"


def with_a_number_for_a_list(graph):
    graph.node[1].op_type = "Transpose"
    graph.node[1].attribute.append(onnx.helper.make_attribute("perm", 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: graph.node[0].input.__setitem__(0, graph.output[0].name), "cycle"),
        (lambda graph: graph.node[0].input.__setitem__(0, "gone"), "nothing produces 'gone'"),
        (lambda graph: graph.node.append(graph.node[0]), "damaged"),
        (lambda graph: graph.node[1].input.append("x"), "cannot have 2 inputs"),
        (lambda graph: graph.node[1].output.append("more"), "cannot have 2 outputs"),
        (lambda graph: graph.node[1].input.__setitem__(0, ""), "lacks its input X"),
        (lambda graph: setattr(graph.node[1], "op_type", "Cast"), "lacks its attribute to"),
        (with_a_number_for_a_list, "needs the type ints for its attribute perm"),
    ],
)
def test_broken_graph(command, foreign, path, damage, message):
    damage(foreign[1].graph)
    onnx.save(foreign[1], path)
    assert_one_line(command("inspect", path), message)


def test_text_in_another_encoding(foreign):
    foreign[1].graph.node[1].doc_string = foreign[1].graph.name = "????"
    first, second, third = foreign[1].SerializeToString().split(b"????")
    text = "模型".encode("gbk")
    assert dcnops.inspect(first + text + second + b"name" + third).sites[0].becomes == "DCNv2"
    with pytest.raises(dcnops.ModelError, match="a name that is not text"):
        dcnops.inspect(first + b"note" + second + text + third)


def test_a_fault_of_ours_names_its_pass_and_spares_the_model(command, path, monkeypatch):
    monkeypatch.setattr("dcnops._convert.folds.fold", lambda *arguments: {}["key"])
    message = "a fault in dcnops, in its pass 'fold neighbours'"
    with pytest.raises(RuntimeError, match=message) as caught:
        dcnops.convert(path)
    assert not isinstance(caught.value, dcnops.ModelError)
    result = command("inspect", path)
    assert result.exit_code == 2 and message in result.stderr and "KeyError" in result.stderr

    model = (g := Graph()).model(Attention(g).as_grid_sample())
    with pytest.warns(UserWarning, match=f"runs as it is: {message}"):
        session = dcnops.InferenceSession(model)
    assert_close(session.run(None, g.feeds)[0], run(model, g.feeds))


def test_a_session_runs_a_model_that_the_tool_cannot_read():
    model = (g := Graph()).model(Attention(g).as_grid_sample())
    expected = run(model, g.feeds)
    model.graph.node[0].name = "????"
    with pytest.warns(UserWarning, match="runs as it is: .* not text"):
        session = dcnops.InferenceSession(model.SerializeToString().replace(b"????", b"\xff" * 4))
    assert_close(session.run(None, g.feeds)[0], expected)


def test_names_are_printed_as_plain_text(command, foreign, path):
    name, node = "[red]\x1b[2J\n\u202e\x9b层", foreign[1].graph.node[0]
    node.name = name
    onnx.save(foreign[1], path)
    texts = [command("inspect", path).stdout]
    node.attribute.append(onnx.helper.make_attribute(name, 1))
    onnx.save(foreign[1], path)
    texts += [command("inspect", path).stdout, command("convert", path, "-o", f"{path}2").stderr]
    for text in texts:
        assert r"[red]\x1b[2J\n\u202e\x9b层" in text
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("seed", range(3))
def test_random_damage_converts_or_is_refused(seed):
    g = Graph(16, seed=seed)
    small = {"batch": 1, "extent": (2, 3)}
    output = (
        lambda: Convolution(g, channels=1, **small).as_gathers(),
        lambda: Aggregation(g, group=1, **small).as_grid_sample(softmax=True),
        lambda: Attention(g).as_grid_sample(),
    )[seed]()
    intact = np.frombuffer(g.model(output).SerializeToString(), np.uint8)
    outcomes = set()
    for _ in range(int(os.environ.get("DCNOPS_TRIALS", 40))):
        damaged = intact.copy()
        damaged[g.random.integers(len(intact))] ^= 1 << g.random.integers(8)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                outcomes.add(type(dcnops.convert(damaged.tobytes())))
            except dcnops.ModelError as error:
                outcomes.add(type(error))
    assert outcomes == {onnx.ModelProto, dcnops.ModelError}


# A job in the background starts with Ctrl-C ignored.
AS_IN_A_TERMINAL = "signal.signal(signal.SIGINT, signal.default_int_handler)"


def convert_in_a_process(path, output, preparation):
    script = f"from dcnops.__main__ import main\nimport os, resource, signal\n{preparation}\nmain()"
    command = [sys.executable, "-B", "-c", script, "convert", path, "-o", output]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_full_disk_leaves_the_old_output(path):
    (output := path.with_name("out.onnx")).write_text("old")
    result = convert_in_a_process(
        path, output, "resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))"
    )
    assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert "cannot write" in result.stderr
    assert output.read_text() == "old" and set(path.parent.iterdir()) == {path, output}


@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 143), ("SIGINT", 130)])
def test_being_killed_leaves_the_old_output(path, name, status):
    (output := path.with_name("out.onnx")).write_text("old")
    killing = f"os.fsync = lambda file: os.kill(os.getpid(), signal.{name})"
    result = convert_in_a_process(path, output, f"{AS_IN_A_TERMINAL}\n{killing}")
    assert (result.returncode, result.stderr, output.read_text()) == (status, "", "old")
    assert name == "SIGKILL" or set(path.parent.iterdir()) == {path, output}


@pytest.mark.parametrize("module", ["dcnops", "dcnops.mnn", "dcnops.tnn"])
def test_ctrl_c_during_the_imports_is_silent(module):
    script = f"""
import runpy, signal, sys
{AS_IN_A_TERMINAL}
def interrupt(event, arguments):
    if event == "import" and arguments[0] in ("click", "numpy", "onnx"):
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
runpy.run_module("{module}", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, result.stderr) == (-2, b"")


def test_a_failed_write_removes_its_files(command, path, monkeypatch):
    def fail_on_the_model(file, written=[]):  # noqa: B006
        written.append(file)
        if len(written) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(saving, "MAX_EMBEDDED_BYTES", 1000)
    monkeypatch.setattr(os, "fsync", fail_on_the_model)
    assert_one_line(command("convert", path, "-o", path.with_name("out.onnx")), "No space left")
    assert list(path.parent.iterdir()) == [path]


def test_an_unusable_output(command, path):
    assert_one_line(command("convert", path, "-o", path.parent / "no" / "m.onnx"), "No such file")
    assert_one_line(command("convert", path, "-o", path.parent), "not a regular file")
