"""Options, images and arrays as people really give them, and how the command ends."""

import os
import signal
import subprocess
import sys
from functools import partial

import dcnops
import numpy as np
import onnx
import pytest
from dcnops import mnn, tnn
from dcnops._cli import shape_argument
from dcnops._graph import saving
from dcnops._tools import feeding, verification
from PIL import Image

from ..building import Graph, assert_close, run
from ..layers import Convolution

SIZES = [1, 3, 64, 48]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, {"": SIZES}) for text in ("1,3,64,48", "1x3X64x48", " [1, 3, 64, 48] ")),
        *((text, {"": SIZES}) for text in ("1 3 64 48", "torch.Size([1, 3, 64, 48])")),
        *((f"x{rest}", {"x": SIZES}) for rest in ("=1, 3, 64, 48", " = (1, 3, 64, 48)")),
        *((f"x{rest}", {"x": SIZES}) for rest in (":1x3x64x48", "[1,3,64,48]", ":1,3,64,48")),
        ("'x':1x3x64x48", {"x": SIZES}),
        ("x=-1,?,None,4", {"x": [None, None, None, 4]}),
        *((text, {"": [None, 3]}) for text in ("N,3", "batch_size*3", "[batch, 3]")),
        ("{'image': [1, 3], 'n': (2,)}", {"image": [1, 3], "n": [2]}),
        ("x=(4,)", {"x": [4]}),
        *((f"input:0{rest}", {"input:0": [1, 3]}) for rest in (":1x3", "=1,3", "[1,3]")),
        ("input.1=1,3", {"input.1": [1, 3]}),
        ("0=1,3", {"0": [1, 3]}),
        *((text, {"a": [1, 3], "b": [2]}) for text in ("a:1x3,b:2", "a[1,3], b[2]", "a=1,3;b=2")),
    ],
)
def test_shapes_as_people_type_them(text, expected):
    assert shape_argument.input_shapes(text) == expected


@pytest.mark.parametrize("text", ["", "x", "x=", "x=1,,3", "x=1.5,3", "x=-2,3", "x=[1,3"])
def test_what_is_not_a_shape(text):
    with pytest.raises(dcnops.ModelError, match="is not like image="):
        shape_argument.input_shapes(text)


@pytest.mark.parametrize("words", ["1 3 8 9", "x=1, 3, 8, 9", "[-1, 3, 8, 9]"])
def test_a_shape_that_the_shell_has_split(command, tmp_path, words):
    g = Graph()
    x = g.input("x", g.noise(1, 3, 8, 9), [1, 3, "h", "w"])
    onnx.save(g.model(g.Relu(x)), file := tmp_path / "m.onnx")
    output = file.with_name("out.onnx")
    assert command("convert", "--input-shape", *words.split(), file, "-o", output).exit_code == 0
    sizes = onnx.load(output).graph.input[0].type.tensor_type.shape.dim
    assert [size.dim_value for size in sizes] == [1, 3, 8, 9]


def test_a_precision_that_reaches_no_layer(command, path):
    onnx.save(image_model(), plain := path.with_name("plain.onnx"))
    for file in (path, plain):
        result = command("convert", file, "-o", path.with_name("out.onnx"), "--precision", "bits8")
        assert ("--precision changes nothing" in result.stderr) == (file == plain)


def image_model(dtype=np.float32, shape=(1, 3, 24, 32)):
    g = Graph(dtype=dtype)
    return g.model(g.Identity(g.input("x", np.zeros(shape, dtype))))


GREY = np.add.outer(np.arange(24) * 4, np.arange(32) * 5).astype(np.uint8)


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return {"exif": exif}


@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [
        ("bytes.png", GREY, {}),
        ("alpha.png", np.dstack([GREY] * 3 + [GREY | 255]), {}),
        ("deep.png", GREY * np.uint16(257), {}),
        ("deep.pgm", GREY * np.uint16(257), {}),
        ("big-endian.tiff", (GREY * np.uint16(257)).astype(">u2"), {}),
        ("float.tiff", GREY / np.float32(255), {}),
        ("rotated.jpg", np.rot90(GREY), {**rotated(), "quality": 100}),
        ("rotated.tiff", np.rot90(GREY), rotated()),
        ("rotated deep.png", np.rot90(GREY * np.uint16(257)), rotated()),
    ],
)
def test_images(tmp_path, name, pixels, options):
    Image.fromarray(pixels.copy()).save(tmp_path / name, **options)
    floats = feeding.make_feeds(image_model(), tmp_path / name, None)["x"]
    assert_close(floats, np.broadcast_to(GREY / 255, (1, 3, 24, 32)), 0.01)
    grey = feeding.make_feeds(image_model(np.uint8, (1, 24, 32, 1)), tmp_path / name, None)["x"]
    assert_close(grey.astype(float), GREY.reshape(grey.shape), 0.01)


@pytest.mark.parametrize(
    ("dtype", "array", "message"),
    [
        (np.float32, np.array(["a"]), "not real numbers"),
        (np.float32, np.array([1j]), "not real numbers"),
        (np.float32, np.zeros((3, 24, 32)), "rank"),
        (np.uint8, np.full((1, 3, 24, 32), 0.5), "do not fit its input, uint8"),
    ],
)
def test_unusable_arrays(command, tmp_path, dtype, array, message):
    onnx.save(image_model(dtype), file := tmp_path / "m.onnx")
    np.savez(saved := tmp_path / "in.npz", x=array)
    result = command("verify", file, file, "--input", saved)
    assert result.exit_code == 2 and result.stderr.count("\n") == 1
    assert message in result.stderr or "does not fit" in result.stderr


def test_an_output_folder(command, path):
    folder = path.parent / "new" / "out"
    assert command("convert", path, "-o", f"{folder}/").exit_code == 0
    assert [file.name for file in folder.iterdir()] == [path.name]
    assert "part of the input" in command("convert", path, "-o", f"{path.parent}/").stderr
    assert "end it with /" in command("convert", path, "-o", folder).stderr


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "utf-8"])
def test_any_path_is_printed_in_any_encoding(path, encoding):
    folder = path.parent / os.fsdecode("é模".encode() + b"\xff")
    command = [sys.executable, "-m", "dcnops", "convert", path, "-o", f"{folder}/"]
    settings = os.environ | {"PYTHONIOENCODING": encoding}
    result = subprocess.run(command, env=settings, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.startswith(b"wrote ") and (folder / path.name).exists()


@pytest.mark.parametrize("name", ["itself", "link", "weights"])
@pytest.mark.parametrize("engine", ["mnn", "tnn"])
def test_an_engines_converter_spares_its_input(foreign, tmp_path, engine, name):
    output = tmp_path / f"out.{'mnn' if engine == 'mnn' else 'tnnmodel'}"
    source = output if name == "itself" else tmp_path / "in.onnx"
    location = output.name if name == "weights" else "w.bin"
    onnx.save(foreign[1], source, "protobuf", save_as_external_data=True, location=location)
    if name == "link":
        output.symlink_to(source)
    before = output.read_bytes()
    convert = mnn.convert if engine == "mnn" else partial(tnn.convert, tnn_build=tmp_path)
    with pytest.raises(dcnops.ModelError, match="part of the input"):
        convert(source, output)
    assert output.read_bytes() == before


def heavy_model(count, channels):
    """Half of its weights are in Constant nodes, and those of its deformable layer are scaled."""
    layer = Convolution(g := Graph(13), batch=1)
    x, offset = layer.inputs("x,offset")
    inputs = [x, offset, g.noise(channels, 12, 3, 3, scale=0.1)]
    y = g.Mul(g.node("MMCVDeformConv2d", inputs, {"padding": [1, 1]}, "mmcv"), 2.0)
    for index in range(count):
        weight = g.noise(channels, channels, 1, 1, scale=channels**-0.5)
        stored = g.Constant(value=onnx.numpy_helper.from_array(weight)) if index % 2 else weight
        y = g.Conv(y, stored)
    return g.model(y), g.feeds


@pytest.mark.parametrize("target", ["dcnops", "standard"])
def test_large_weights_arrive_whole(command, tmp_path, target):
    model, feeds = heavy_model(2, 1100)
    onnx.save(model, file := tmp_path / "m.onnx")
    output = tmp_path / "out.onnx"
    assert command("convert", file, "-o", output, "--target", target, "--opset", 19).exit_code == 0
    assert output.read_bytes() == dcnops.convert(model, target=target, opset=19).SerializeToString()
    assert_close(dcnops.InferenceSession(output).run(None, feeds)[0], run(model, feeds))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_convert_holds_a_model_less_than_three_times(tmp_path):
    onnx.save(heavy_model(24, 1024)[0], file := tmp_path / "m.onnx")
    script = """
import atexit, onnxruntime, dcnops._cli.commands
from dcnops._tools.measurement import _memory
atexit.register(lambda before: print(_memory("VmHWM") - before), _memory("VmRSS"))
dcnops._cli.commands.main()
"""
    options = ["convert", file, "-o", tmp_path / "out.onnx", "--opset", "19"]
    printed = subprocess.check_output([sys.executable, "-c", script, *options])
    assert int(printed.split()[-1]) < 3 * file.stat().st_size


def test_an_overwritten_file_keeps_its_mode(command, path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_EMBEDDED_BYTES", 1000)
    (output := path.with_name("out.onnx")).touch(0o600)
    assert command("convert", path, "-o", output).exit_code == 0
    assert [file.stat().st_mode & 0o777 for file in path.parent.glob("out*")] == [0o600] * 2


def test_weight_files_can_be_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_EMBEDDED_BYTES", 1000)
    g = Graph()
    x = g.input("x", g.noise(1))
    model = g.model(*(g.Add(x, g.noise(size)) for size in (301, 303, 2**18 + 1, 305)))
    expected = run(model, g.feeds)
    saving.save(model, file := tmp_path / "m.onnx")
    stored = onnx.load(file, load_external_data=False).graph.initializer
    offsets = [onnx.external_data_helper.ExternalDataInfo(tensor).offset for tensor in stored]
    assert offsets == [0, 4096, 65536, 65536 + 2**20 + 4096]
    for actual, wanted in zip(run(onnx.load(file), g.feeds), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("written", [0, 1])
def test_ctrl_c_leaves_no_file(command, path, monkeypatch, written):
    calls = iter(range(2))

    def interrupt(file):
        if next(calls) == written:
            raise KeyboardInterrupt

    monkeypatch.setattr(saving, "MAX_EMBEDDED_BYTES", 1000)
    monkeypatch.setattr(os, "fsync", interrupt)
    result = command("convert", path, "-o", path.with_name("out.onnx"), "--no-check")
    assert result.exit_code == 128 + signal.SIGINT and list(path.parent.iterdir()) == [path]


def test_a_bug_does_not_read_as_a_difference(command, path, monkeypatch):
    monkeypatch.setattr(verification, "verify", lambda *files, **options: {}["key"])
    result = command("verify", path, path)
    assert result.exit_code == 2 and "a fault in dcnops" in result.stderr


def test_a_closed_pipe_does_not_read_as_a_difference(path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "dcnops", "verify", path, path]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("op_type", "domain", "message"),
    [
        ("MMCVRoIAlign", "mmcv", "no mmcv::MMCVRoIAlign, for node 'MMCVRoIAlign1'"),
        ("DCNv9", "custom.op.dcn", "DCNv9"),
        ("Not", "", "cannot load the model"),
    ],
)
def test_convert_refuses_a_result_that_cannot_run(command, tmp_path, op_type, domain, message):
    layer = Convolution(g := Graph())
    onnx.save(g.model(g.node(op_type, [layer.standard()], {}, domain)), file := tmp_path / "m.onnx")
    result = command("convert", file, "-o", output := tmp_path / "out.onnx")
    assert result.exit_code == 2 and message in result.stderr and not output.exists()
    assert command("convert", file, "-o", output, "--no-check").exit_code == 0
    if domain:
        with pytest.warns(RuntimeWarning, match=f"lacks {domain}::{op_type}"):
            dcnops.convert(file)


def test_standard_operators_may_be_for_another_host(command, path, monkeypatch):
    kernels = {
        key: v for key, v in dcnops._ort.cpu_session.cpu_kernels().items() if key[1] != "DeformConv"
    }
    monkeypatch.setattr(dcnops._ort.cpu_session, "cpu_kernels", lambda: kernels)
    result = command("convert", path, "-o", f"{path}2", "--target", "standard")
    assert result.exit_code == 0 and "for other hosts" in result.stderr


def test_a_namesake_is_left_to_its_own_library(command, tmp_path):
    layer = Convolution(g := Graph())
    onnx.save(g.model(g.node("Swish", [layer.standard(), 1.5], {}, "other")), tmp_path / "m.onnx")
    result = command("convert", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx")
    assert result.exit_code == 0 and "needs another project's library" in result.stderr


def test_the_size_of_a_dynamic_input_is_found_or_asked_for(command, tmp_path):
    g = Graph()
    best, _ = g.TopK(g.input("x", g.noise(1, 9), ["n", "tokens"]), [300], outputs=2)
    assert feeding.make_feeds(g.model(g.Relu(best)), None, None)["x"].shape == (1, 448)
    g = Graph()
    onnx.save(g.model(g.Add(g.input("x", g.noise(1, 9), ["n", "w"]), g.noise(9))), tmp_path / "m")
    for arguments in (("verify", tmp_path / "m"), ("bench",)):
        assert "give --input-shape" in command(*arguments, tmp_path / "m").stderr
