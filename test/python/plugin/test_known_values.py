"""Small inputs that have broken other implementations, with results worked out on paper."""

import numpy as np
import pytest

from .draws import draw
from .layers import BASE, BASE_RESULT, Layer, assert_close, ones, ramp, zeros

MMCV = {"stride": [1, 1], "padding": [1, 1], "dilation": [1, 1], "groups": 1, "deform_groups": 1}
WINDOW_3X3 = {"kernel_h": 3, "kernel_w": 3, "pad_h": 1, "pad_w": 1}
PIXELS = ramp(3, 3).reshape(1, 3, 3, 1)


def v1(x, offsets, weights, size=None, **attributes):
    """A layer with the same offsets at every pixel."""
    offset = np.reshape(offsets, (1, -1, 1, 1)) * ones(1, 1, *(size or np.shape(x)[2:]))
    inputs = {"X": np.asarray(x, float), "offset": offset, "W": weights}
    return Layer("DeformableConv", inputs, attributes).astype(np.float32)


def everywhere(values, size=3):
    return np.asarray(values, np.float32) * ones(1, size, size, 1)


@pytest.mark.parametrize("domain", ["mmcv", "mmdeploy"])
@pytest.mark.parametrize("bias", [{}, {"B": None}, {"B": 2 * ones(1)}], ids=["no", "empty", "two"])
def test_mmcv_modulated_convolution(domain, bias):
    layer = Layer("MMCVModulatedDeformConv2d", BASE.inputs | bias, MMCV, domain)
    assert_close(layer.run(), np.add(BASE_RESULT, 0 if bias.get("B") is None else 2))


@pytest.mark.parametrize(
    ("domain", "extra"),
    [("mmcv", {"bias": 0, "im2col_step": 32}), ("mmdeploy", {"padding": [1, 1, 1, 1]})],
)
def test_mmcv_convolution(domain, extra):
    inputs = {name: BASE.inputs[name] for name in ("X", "offset", "W")}
    assert_close(Layer("MMCVDeformConv2d", inputs, MMCV | extra, domain).run(), BASE_RESULT)


def test_mmdeploy_writes_its_padding_axis_by_axis():
    layer = v1(ramp(3, 3), [0] * 18, ones(1, 1, 3, 3), (3, 1), padding=[1, 1, 0, 0])
    layer = layer.but(op_type="MMCVDeformConv2d", domain="mmdeploy")
    assert layer.run().ravel().tolist() == [21, 45, 39]


@pytest.mark.parametrize("domain", ["mmcv", "mmdeploy"])
@pytest.mark.parametrize(
    ("scale", "expected"), [(1.0, [0, 1, 2, 0, 4, 5, 0, 7, 8]), (2.0, [0, 0, 1, 0, 0, 4, 0, 0, 7])]
)
def test_trt_dcn_v3_counts_its_points_by_column(domain, scale, expected):
    inputs = {"X": PIXELS, "offset": zeros(1, 3, 3, 18), "mask": everywhere(np.eye(9)[1])}
    attributes = WINDOW_3X3 | {"group": 1, "group_channels": 1, "im2col_step": 256}
    layer = Layer("TRTDCNv3", inputs, attributes | {"offset_scale": scale}, domain)
    assert layer.run().ravel().tolist() == expected


def test_dcn_v4_has_no_softmax_and_reads_no_filler():
    row = [1, 0] * 9 + [*(2 * np.eye(9)[4])] + [np.nan] * 5
    layer = Layer("DCNv4", {"X": PIXELS, "offset_mask": everywhere(row)}, WINDOW_3X3)
    assert layer.run().ravel().tolist() == [4, 6, 0, 10, 12, 0, 16, 18, 0]


def test_dcn_v3_with_a_stride():
    inputs = {"X": ramp(4, 4).reshape(1, 4, 4, 1), "offset": zeros(1, 2, 2, 18)}
    layer = Layer("DCNv3", inputs | {"mask": everywhere(np.eye(9)[4], 2)}, WINDOW_3X3)
    assert layer.with_attributes(stride=2).run().ravel().tolist() == [1, 3, 9, 11]


def test_v2_has_dy_first_and_v3_dx():
    down = v1(ramp(3, 3), [1, 0], ones(1, 1, 1, 1))
    assert down.run().ravel().tolist() == [4, 5, 6, 7, 8, 9, 0, 0, 0]
    inputs = {"X": PIXELS, "offset": everywhere([1, 0]), "mask": everywhere([1])}
    right = Layer("DCNv3", inputs, {"kernel": 1})
    assert right.run().ravel().tolist() == [2, 3, 0, 5, 6, 0, 8, 9, 0]


@pytest.mark.parametrize("domain", ["mmcv", "mmdeploy"])
def test_mmcv_attention(domain):
    inputs = {
        "value": np.float32([1, 2, 3, 4, 10]).reshape(1, 5, 1, 1),
        "spatial_shapes": np.int64([[2, 2], [1, 1]]),
        "level_start_index": np.int64([0, 4]),
        "sampling_locations": 0.5 * ones(1, 1, 1, 2, 1, 2),
        "attention_weights": np.float32([0.25, 0.75]).reshape(1, 1, 1, 2, 1),
    }
    layer = Layer("MMCVMultiScaleDeformableAttention", inputs, {"im2col_step": 64}, domain)
    assert layer.run().tolist() == [[[8.125]]]


@pytest.mark.parametrize("stated", [{}, {"offset_group": 2}])
def test_offset_groups(stated):
    layer = v1([[[[1, 2, 3]], [[11, 12, 13]]]], [0, 0, 0, 1], ones(1, 2, 1, 1), **stated)
    assert layer.run().ravel().tolist() == [13, 15, 3]


def test_offset_groups_run_across_weight_groups():
    x = 10 * np.arange(6).reshape(1, 6, 1, 1) + ramp(1, 3)
    layer = v1(x, [0, 0, 0, 1, 0, 2], ones(2, 3, 1, 1), group=2)
    assert layer.run().ravel().tolist() == [34, 37, 16, 128, 33, 0]


def test_asymmetric_pads():
    layer = v1(ramp(3, 3), [0] * 8, ones(1, 1, 2, 2), pads=[1, 0, 0, 1])
    assert layer.run().ravel().tolist() == [3, 5, 3, 12, 16, 9, 24, 28, 15]


@pytest.mark.parametrize(
    ("border", "expected"),
    [("zero", [0, 2, 6, 4, 0]), ("clamp", [4, 4, 6, 8, 8]), ("clamp_inside", [0, 0, 6, 8, 0])],
)
def test_borders(border, expected):
    places = (-1, -0.5, 0.5, 1.5, 2)
    layers = [v1([[[[4, 8]]]], [0, x], ones(1, 1, 1, 1), border=border) for x in places]
    assert [layer.run()[0, 0, 0, 0] for layer in layers] == expected


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31)])
def test_a_wild_offset_gives_zero(bad):
    layer = v1(ramp(3, 3), [0, 0], ones(1, 1, 1, 1))
    layer.inputs["offset"][0, :, 1, 1] = bad
    assert layer.run().ravel().tolist() == [1, 2, 3, 4, 0, 6, 7, 8, 9]


def test_an_image_smaller_than_its_kernel():
    layer = v1(ramp(1, 2), [0] * 18, ones(1, 1, 3, 3), padding=1)
    assert layer.run().ravel().tolist() == [3, 3]


@pytest.mark.parametrize("kind", ["convolution", "aggregation", "attention", "activation"])
def test_empty_batches(kind):
    unbatched = ("W", "B", "spatial_shapes", "level_start_index")
    for seed in range(12):
        layer, expected = draw(kind, seed)
        empty = {name: a[:0] for name, a in layer.arrays().items() if name not in unbatched}
        assert layer.with_inputs(**empty).run().shape == expected[:0].shape


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_swish_at_the_ends_of_its_range(dtype):
    x = np.array([-np.inf, -65504, -100, -1, 1, 65504, np.inf, np.nan], dtype)
    expected = [0, 0, 0, -0.269, 0.731, 65504, np.inf, np.nan]
    np.testing.assert_allclose(Layer("Swish", {"X": x}).run(), expected, atol=1e-3)


def test_swish_of_a_scalar():
    assert_close(Layer("Swish", {"X": ones()}).run(), 0.7310586)
