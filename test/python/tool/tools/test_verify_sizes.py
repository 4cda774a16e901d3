"""`verify` finds what a conversion gets right only at round, equal sizes."""

import json

import dcnops
import numpy as np
import onnx
import pytest
from PIL import Image

from ..building import Graph

IMAGE = {"x": ["n", 3, "h", "w"]}


def model(finish, declared=IMAGE):
    g = Graph()
    inputs = [g.input(name, g.noise(1), shape) for name, shape in declared.items()]
    return g.model(finish(g, *inputs))


def size(g, x, *axes):
    return g.Gather(g.Shape(x), list(axes))


def real(g, sizes):
    return g.Cast(sizes, to=1)


def same(g, x, *others):
    return g.Neg(x)


def padded(g, x):
    return g.Neg(g.Pad(x, g.Concat([0] * 6, g.Mod(g.Neg(size(g, x, 2, 3)), [8]), axis=0)))


def scaled(factor):
    return lambda g, x, *others: g.Mul(g.Neg(x), factor(g, x, *others))


def ratio(g, a, b):
    return g.Div(real(g, a), real(g, b))


def in_blocks(g, x):
    """Runs only at multiples of 32."""
    return g.DepthToSpace(g.SpaceToDepth(x, blocksize=32), blocksize=32)


@pytest.mark.parametrize(
    "original",
    [
        padded,
        scaled(lambda g, x: ratio(g, size(g, x, 2), size(g, x, 3))),
        scaled(lambda g, x: real(g, size(g, x, 0))),
        *(
            scaled(lambda g, x, a=axis, op=op: ratio(g, g.node(op, [size(g, x, a), [256]]), [256]))
            for axis in (2, 3)
            for op in ("Min", "Max")
        ),
    ],
)
def test_what_depends_on_the_size(original):
    assert dcnops.verify(model(original), model(same), input_shapes={"x": (1, 3, 256, 256)}).passed
    assert not dcnops.verify(model(original), model(same)).passed
    result = dcnops.verify(model(original), model(original))
    assert result.passed and not result.warnings and len(result.sizes) == 3


@pytest.mark.parametrize(
    ("declared", "axes"),
    [
        (IMAGE | {"q": ["n", "queries", 2]}, (2, 1)),
        (IMAGE | {"q": ["n", 3, "h1", "w1"]}, (3, 3)),
        ({"x": [None, 3, None, None], "q": [None, 2]}, (0, 0)),
    ],
)
def test_independent_axes_differ(declared, axes):
    confused = scaled(lambda g, x, q: ratio(g, size(g, x, axes[0]), size(g, q, axes[1])))
    assert not dcnops.verify(model(same, declared), model(confused, declared)).passed


def test_axes_that_must_be_equal_without_a_common_name():
    def masked(g, x, mask):
        return g.Mul(x, g.Unsqueeze(mask, [1]))

    both = model(masked, {"x": [None, 3, None, None], "mask": [None] * 3})
    result = dcnops.verify(both, both)
    assert result.passed and not result.warnings
    assert result.sizes[-1] == {"x": (2, 3, 89, 295), "mask": (2, 89, 295)}


def test_queries_that_must_agree_still_differ_from_the_map():
    declared = {"x": [None, 3, None, None], "q": [None, None, 2], "r": [None, None, 2]}
    right = model(lambda g, x, q, r: g.Add(q, r), declared)
    wrong = model(
        lambda g, x, q, r: g.Mul(g.Add(q, r), ratio(g, size(g, x, 2), size(g, q, 1))), declared
    )
    assert not dcnops.verify(right, wrong).passed


def test_only_sizes_that_the_reference_runs():
    result = dcnops.verify(model(in_blocks), model(in_blocks))
    assert result.passed
    assert [each["x"] for each in result.sizes[1:]] == [(1, 3, 320, 192), (2, 3, 192, 320)]
    square = scaled(lambda g, x: g.Neg(ratio(g, size(g, x, 2), size(g, x, 3))))
    assert not dcnops.verify(model(in_blocks), model(square)).passed


def test_a_size_that_never_changed_is_named():
    single = model(lambda g, x: g.Reshape(x, g.Concat([1, 3], size(g, x, 2, 3), axis=0)))
    result = dcnops.verify(single, single)
    assert result.passed and len(result.sizes) == 3
    assert result.warnings == ["the reference ran at only one size of axis 0 of 'x'"]


def test_sizes_that_are_given_or_fixed_stay():
    dynamic, one = model(same), model(same, {"x": [1, 3, "h", "w"]})
    result = dcnops.verify(dynamic, one, input_shapes={"x": (None, 3, 8, None)})
    assert [each["x"] for each in result.sizes] == [(1, 3, 8, w) for w in (256, 333, 89)]
    arrays = {"x": Graph().noise(1, 3, 8, 8)}
    assert dcnops.verify(dynamic, dynamic, inputs=arrays).sizes == [{"x": (1, 3, 8, 8)}]


def test_an_image_is_tried_at_each_size(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    Image.fromarray(pixels).save(image := tmp_path / "image.png")
    assert not dcnops.verify(model(padded), model(same), inputs=image).passed


def test_the_command_names_the_sizes(command, tmp_path):
    onnx.save(model(lambda g, x: g.Identity(x)), a := tmp_path / "a.onnx")
    onnx.save(model(in_blocks), b := tmp_path / "b.onnx")
    result = command("verify", a, b)
    assert result.exit_code == 1 and "only the reference runs" in result.stderr
    agree, differ = (line for line in result.stdout.splitlines() if " at x=" in line)
    assert "agree" in agree and "256" in agree and "differ" in differ and "333" in differ
    assert json.loads(command("verify", a, a, "--json").stdout)["sizes"][1] == {
        "x": [1, 3, 333, 153]
    }
