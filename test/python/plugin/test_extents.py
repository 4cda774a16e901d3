"""The nodes run the empty and the huge shapes that the standard operators run.

Huge tensors are mostly zeros that nothing touches, so that they cost little.
"""

import numpy as np
import pytest

from .layers import ERRORS, RUNTIME, Layer, assert_close, load, ones, zeros

HUGE = 2**24 + 3


def noise(*shape):
    return np.random.default_rng(len(shape)).uniform(-1, 1, shape).astype(np.float32)


def repeated(array, axis, count=HUGE):
    """The array again and again along an axis."""
    times = [-(-count // size) if each == axis else 1 for each, size in enumerate(array.shape)]
    return np.tile(array, times)[(slice(None),) * axis + (slice(count),)]


def sample(x, grid, **attributes):
    return Layer("Sample", {"X": x, "grid": grid}, attributes).dynamic()


def attention(value, sizes, locations, weights):
    starts = np.cumsum([0, *np.prod(sizes, 1)[:-1]])
    levels = {"spatial_shapes": np.int64(sizes), "level_start_index": np.int64(starts)}
    inputs = {"value": value, **levels, "locations": locations, "weights": weights}
    return Layer("DeformableAttention", inputs).dynamic()


@pytest.mark.parametrize(
    ("x", "grid"),
    [((0, 2, 3, 4), (0, 5, 6)), ((1, 0, 3, 4), (1, 5, 6)), ((1, 2, 3, 4), (1, 0, HUGE))],
)
def test_an_empty_sample(x, grid):
    assert sample(ones(*x), zeros(*grid, 2)).run().shape == (*x[:2], *grid[1:])


@pytest.mark.parametrize("axis", [1, 2])
def test_a_huge_grid(axis):
    x, few = noise(1, 1, 5, 7), np.moveaxis(noise(1, 1, 251, 2), 2, axis)
    expected = repeated(sample(x, few).run(), axis + 1)
    assert np.array_equal(sample(x, repeated(few, axis)).run(), expected)


def test_a_huge_number_of_channels():
    x, grid = noise(1, 251, 1, 1), noise(1, 1, 1, 2)
    assert_close(
        sample(repeated(x, 1), grid).run()[:, -500:], repeated(sample(x, grid).run(), 1)[:, -500:]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("axis", [2, 3])
def test_a_huge_map(axis, dtype):
    x = np.zeros((1, 1, 1, HUGE), dtype)
    x[..., [0, HUGE // 2, -1]] = 2, 3, 5
    grid = np.array([[[[-1, 0], [0, 0], [1, 0], [1.5, 0]]]], dtype)
    x, grid = (x, grid) if axis == 3 else (x.swapaxes(2, 3), grid[..., ::-1].copy())
    assert sample(x, grid, align_corners=1).run().ravel().tolist() == [2, 3, 5, 0]
    assert sample(x, grid, border="clamp").run().ravel().tolist() == [2, 3, 5, 5]


def convolution(x, output, **attributes):
    inputs = {"X": x, "offset": noise(len(x), 12, *output), "mask": noise(len(x), 6, *output)}
    inputs |= {"W": noise(3, x.shape[1], 2, 3), "B": noise(3)}
    return Layer("DCNv2", inputs, attributes).dynamic()


@pytest.mark.skipif(RUNTIME < (1, 25), reason="ONNX Runtime lacks DeformConv")
@pytest.mark.parametrize(
    ("x", "output", "strides"),
    [
        ((2, 2, 1, 5), (0, 3), [1, 1]),
        ((2, 2, 5, 2), (2, 1), [2, 2]),
        ((0, 1, 2, HUGE), (1, 2), [1, 2**24 - 1]),
    ],
)
def test_a_convolution_of_a_map_that_is_empty_or_smaller_than_its_window(x, output, strides):
    layer = convolution(noise(*x), output, strides=strides)
    inputs = {name: layer.inputs[name] for name in ("X", "W", "offset", "B", "mask")}
    standard = layer.but(op_type="DeformConv", domain="", inputs=inputs)
    assert_close(layer.run(), standard.run(load(standard.model(19))))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_convolution_of_a_huge_map(dtype):
    """Its three windows, each with a margin, are cut out and laid side by side."""
    stride, short = 2**23 + 1, noise(1, 1, 2, 21).astype(dtype)
    x = np.zeros((1, 1, 2, 2 * stride + 5), dtype)
    for index, (first, count) in enumerate([(0, 5), (6, 7), (14, 7)]):
        start = max(index * stride - 2, 0)
        x[..., start : start + count] = short[..., first : first + count]
    small = convolution(short, (1, 3), strides=[1, 8], activation="swish").astype(dtype)
    huge = small.with_inputs(X=x).with_attributes(strides=[1, stride])
    assert_close(huge.run(), small.run())


def test_a_wrong_shape_beside_a_huge_one_is_still_an_error():
    layer = convolution(zeros(1, 1, 2, HUGE), (1, 2), strides=[1, 2**24 - 1])
    with pytest.raises(ERRORS, match="offset: the shape must be"):
        layer.with_inputs(offset=zeros(1, 12, 1, 3)).run()
    with pytest.raises(ERRORS, match="must be below 16777216"):
        layer.with_inputs(W=ones(3, 2, 2, 3)).run()
    layer = attention(
        zeros(1, HUGE, 1, 1), [[1, HUGE], [1, 1]], zeros(1, 1, 1, 2, 1, 2), ones(1, 1, 1, 2, 1)
    )
    with pytest.raises(ERRORS, match="must lie within"):
        layer.run()


@pytest.mark.parametrize("empty", ["batch", "queries", "heads", "channels", "points"])
def test_an_empty_attention(empty):
    sizes = {"batch": 2, "queries": 3, "heads": 2, "channels": 4, "points": 2} | {empty: 0}
    n, q, m, d, p = sizes.values()
    layer = attention(ones(n, 6, m, d), [[2, 3]], zeros(n, q, m, 1, p, 2), ones(n, q, m, 1, p))
    assert np.array_equal(layer.run(), zeros(n, q, m * d))


def test_a_huge_number_of_queries():
    value, where, weights = (
        noise(1, 6, 1, 1),
        abs(noise(1, 251, 1, 1, 1, 2)),
        noise(1, 251, 1, 1, 1),
    )
    expected = repeated(attention(value, [[2, 3]], where, weights).run(), 1)
    layer = attention(value, [[2, 3]], repeated(where, 1), repeated(weights, 1))
    assert np.array_equal(layer.run(), expected)


@pytest.mark.parametrize("first_level", [[4096, 4097], [1, HUGE]])
def test_a_huge_number_of_tokens(first_level):
    last, where, weights = noise(2, 6, 2, 1), abs(noise(2, 5, 2, 2, 3, 2)), noise(2, 5, 2, 2, 3)
    value = zeros(2, np.prod(first_level) + 6, 2, 1)
    value[:, -6:] = last
    small = attention(value[:, -7:], [[1, 1], [2, 3]], where, weights)
    assert_close(attention(value, [first_level, [2, 3]], where, weights).run(), small.run())
