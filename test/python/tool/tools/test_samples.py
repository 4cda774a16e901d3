"""What `inspect` says of the points that the layers sample."""

import json

import dcnops
import numpy as np
import onnx
import pytest
from dcnops._tools import samples
from PIL import Image

from ..building import DOMAIN, Graph, assert_close, run


def ramp(height, width):
    """[2, H, W]. Sampling it with a clamped border gives the clamped (x, y)."""
    return np.indices((height, width), np.float32)[::-1].copy()


def assert_samples_there(g, y, mean_position):
    """`mean_position` takes our node's output to [N, outputs, 2]."""
    model = g.model(y)
    ((_, points),) = samples.trace(dcnops.convert(model), g.feeds)
    clamped = points.positions.clip(0, points.extents - 1)
    assert_close(mean_position(run(model, g.feeds)), clamped.mean(axis=2))


@pytest.mark.parametrize("padding", [{"pads": [1, 0, 2, 3]}, {"auto_pad": "SAME_LOWER"}])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_convolutions_points(padding, layout):
    g, order = Graph(), (0, 2, 3, 1) if layout == "nhwc" else (0, 1, 2, 3)
    plane = (4, 10) if "pads" in padding else (4, 9)
    packed = np.concatenate([g.noise(1, 12, *plane), np.ones((1, 6, *plane), np.float32)], 1)
    maps = [g.input(n, a.transpose(order)) for n, a in (("x", ramp(7, 9)[None]), ("om", packed))]
    weight = np.eye(2)[:, :, None, None] * np.full((3, 2), 1 / 6)
    given = {"strides": [2, 1], "dilations": [1, 2], "border": "clamp", "layout": layout, **padding}
    y = g.node("DCNv2Packed", [*maps, weight], given, DOMAIN)
    last = (0, 1, 2, 3) if layout == "nhwc" else (0, 2, 3, 1)
    assert_samples_there(g, y, lambda y: y.transpose(last).reshape(1, -1, 2))


def test_an_aggregations_points():
    g = Graph()
    packed = np.concatenate([g.noise(1, 4, 7, 16), np.full((1, 4, 7, 10), 1 / 8, np.float32)], -1)
    inputs = [g.input("x", ramp(7, 9).transpose(1, 2, 0)[None]), g.input("om", packed)]
    given = {"kernel": 3, "pad": 1, "strides": [2, 1], "dilations": [1, 2], "offset_scale": 1.5}
    y = g.node("DCNv4", inputs, {**given, "remove_center": 1, "border": "clamp"}, DOMAIN)
    assert_samples_there(g, y, lambda y: y.reshape(1, -1, 2))


@pytest.mark.parametrize("reference", [None, 2, 4])
def test_attentions_points(reference):
    g, levels = Graph(), [(6, 8), (3, 5)]
    value = np.concatenate([ramp(*level).reshape(2, -1).T for level in levels])[None, :, None]
    inputs = [g.input("x", value), levels, [0, 48], g.input("at", g.noise(1, 7, 1, 5, 2))]
    inputs.append(np.full((1, 7, 1, 5), 0.2))
    if reference:
        inputs.append(g.random.random((1, 7, 1, reference)))
    kind = "DeformableAttention" + "FromOffsets" * bool(reference)
    y = g.node(kind, inputs, {"points": [2, 3], "border": "clamp"}, DOMAIN)
    assert_samples_there(g, y, lambda y: y)


@pytest.mark.parametrize("aligned", [0, 1])
def test_a_grids_points(aligned):
    g = Graph()
    inputs = [g.input("x", ramp(7, 9)[None]), g.input("grid", g.noise(1, 4, 5, 2))]
    y = g.node("Sample", inputs, {"align_corners": aligned, "border": "clamp"}, DOMAIN)
    assert_samples_there(g, y, lambda y: y.transpose(0, 2, 3, 1).reshape(1, -1, 2))


@pytest.fixture
def files(tmp_path):
    """A model that moves every sample three pixels right and one up, and a picture for it."""
    g = Graph()
    x = g.input("image", g.noise(1, 3, 8, 10))
    offset = g.Conv(x, np.zeros((2, 3, 1, 1)), [-1.0, 3.0])
    onnx.save(g.model(g.DeformConv(x, g.noise(3, 3, 1, 1), offset)), tmp_path / "m.onnx")
    Image.new("L", (30, 20), 99).save(tmp_path / "in.png")
    return tmp_path / "m.onnx", tmp_path / "in.png"


def test_the_figures(command, files):
    report = json.loads(command("inspect", files[0], "--input", files[1], "--json").stdout)
    assert [*report["sampling"][0].values()] == [
        *("DeformConv1", -1, 3),
        *map(pytest.approx, (10**0.5, 1 - 7 * 7 / 80, 0)),
    ]
    printed = command("inspect", files[0], "--input", files[1]).stdout
    assert printed.splitlines()[-1].split() == ["DeformConv1", "-1.00", "3.00", "3.16", "38.7%"]
    broken = np.ones((1, 3, 8, 10), np.float32)
    broken[..., :5] = np.nan
    (layer,) = dcnops.inspect(files[0], inputs={"image": broken}).sampling
    assert (layer.not_finite, layer.largest_offset, layer.outside) == (0.5, 3, 1 - 2 * 7 / 80)


def test_the_drawing(command, files):
    drawn = files[1].with_name("points.png")
    assert command("inspect", files[0], "--input", files[1], "--draw", drawn).exit_code == 0
    pixels = np.asarray(Image.open(drawn)).astype(int)
    assert pixels.shape == (307 + 48, 384 + 48, 3)

    def is_marked(column, row):
        return np.ptp(pixels[int(24 + (row + 0.5) * 307 / 8), int(24 + (column + 0.5) * 38.4)]) > 0

    assert is_marked(3, 0) and is_marked(9, 6) and not is_marked(2, 0) and not is_marked(9, 7)


@pytest.mark.parametrize(
    ("name", "with_input", "message"),
    [
        ("a.png", False, "give --input"),
        ("a.txt", True, "as in .png"),
        ("in.png", True, "the input"),
    ],
)
def test_a_drawing_that_cannot_be_made(command, files, name, with_input, message):
    given = ["--input", files[1]] * with_input
    result = command("inspect", files[0], *given, "--draw", files[1].with_name(name))
    assert result.exit_code == 2 and message in result.stderr
