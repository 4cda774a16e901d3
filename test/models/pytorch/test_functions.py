"""The functions' values and refusals in eager mode, on our kernels and in PyTorch."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from dcnops.torch import _native, dcn_v3, dcn_v4, deform_conv2d, deformable_attention, swish
from torch.testing import assert_close

CASES = Path(__file__).parents[2] / "golden" / "dcnv3_cases.npz"
RAMP = torch.arange(1.0, 10.0)
NHWC = RAMP.view(1, 3, 3, 1)
ONES = torch.ones(1, 1, 1, 1)


@pytest.fixture(autouse=True, params=["native", "fallback"])
def _route(request, monkeypatch):
    assert _native.obstacle([RAMP]) is None
    if request.param == "fallback":
        monkeypatch.setattr(_native, "obstacle", lambda _: "the test asks for it")


def everywhere(values):
    return torch.tensor(values, dtype=torch.float32).expand(1, 3, 3, -1)


def assert_values(actual, expected):
    assert actual.flatten().tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("masked", [False, True])
def test_deform_conv2d_equals_torchvision(masked):
    x, offset = torch.randn(2, 6, 9, 8), 2 * torch.randn(2, 36, 5, 6)
    mask = torch.rand(2, 18, 5, 6) if masked else None
    arguments = (x, offset, torch.randn(4, 3, 3, 2), torch.randn(4), (2, 1), (1, 0), (1, 2), mask)
    assert_close(deform_conv2d(*arguments), torchvision.ops.deform_conv2d(*arguments))


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        (1, [0.375, 1.125, 1.875, 1.625, 3.75, 4.75, 3.125, 6.75, 7.75]),
        (2, [0, 0.5, 1, 0, 2.5, 3.5, 0, 5.5, 6.5]),
    ],
)
def test_dcn_v3_runs_down_columns_and_scales_the_grid(scale, expected):
    offset, mask = everywhere([0, 0, 0.5, -0.25] + [0] * 14), everywhere([0, 1] + [0] * 7)
    y = dcn_v3(NHWC, offset, mask, kernel_size=3, padding=1, offset_scale=scale)
    assert_values(y, expected)


def test_dcn_v3_equals_internimage():
    data = np.load(CASES)
    names = {key.rpartition(".")[0] for key in data}
    assert len(names) == 7
    for name in names:
        ints = data[f"{name}.ints"].tolist()
        x, offset, mask, y = (
            torch.tensor(data[f"{name}.{k}"]) for k in ("x", "offset", "mask", "y")
        )
        window = dict(kernel_size=ints[:2], stride=ints[2:4], padding=ints[4:6], dilation=ints[6:8])
        scale = data[f"{name}.offset_scale"].item()
        options = dict(groups=ints[8], offset_scale=scale, remove_center=ints[10])
        assert_close(dcn_v3(x, offset, mask, **window, **options), y, atol=2e-5, rtol=0)


def test_dcn_v4_ignores_the_padding_of_a_row():
    row = [1, 0] * 9 + [0] * 4 + [2] + [0] * 4 + [math.nan] * 5
    y = dcn_v4(NHWC, everywhere(row), kernel_size=3, padding=1)
    assert_values(y, [4, 6, 0, 10, 12, 0, 16, 18, 0])


def test_attention_takes_both_ranks_of_locations():
    value, shapes = torch.tensor([1.0, 2, 3, 4, 10]).view(1, 5, 1, 1), [(2, 2), (1, 1)]
    where, shares = torch.full((1, 1, 1, 2, 1, 2), 0.5), torch.tensor([[[[[0.25], [0.75]]]]])
    assert_values(deformable_attention(value, shapes, None, where, shares), [8.125])
    where, shares = torch.full((1, 1, 1, 3, 2), 0.5), torch.tensor([[[[1.0, 2, 4]]]])
    assert_values(deformable_attention(value, shapes, None, where, shares, points=[1, 2]), [62.5])


def test_attention_reads_x_before_y():
    where = torch.tensor([0.5, 0.25]).view(1, 1, 1, 1, 2)
    assert_values(deformable_attention(RAMP[:6].view(1, 6, 1, 1), [(2, 3)], None, where, ONES), [2])


def test_swish():
    x = torch.tensor([-math.inf, -1, 1, math.inf])
    assert_values(swish(x), [0, -0.268941, 0.731059, math.inf])
    assert_values(swish(x[2], alpha=2), [0.880797])


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 3e38, -(2.0**31)])
def test_a_wild_offset_samples_zero(bad):
    offset = torch.zeros(1, 3, 3, 2)
    offset[0, 1, 1, 0] = bad
    expected = [1, 2, 3, 4, 0, 6, 7, 8, 9]
    assert_values(dcn_v3(NHWC, offset, everywhere([1]), kernel_size=1), expected)
    assert_values(deform_conv2d(RAMP.view(1, 1, 3, 3), offset.permute(0, 3, 1, 2), ONES), expected)


def test_half_keeps_coordinates_exact_on_a_wide_map():
    x = (torch.arange(3000) % 2).half().view(1, 1, -1, 1)
    y = dcn_v3(x, x.new_zeros(1, 1, 3000, 2), torch.ones_like(x), kernel_size=1)
    assert_close(y, x, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (deform_conv2d, [(1, 2, 3, 3), (1, 2, 3, 3), (2, 2, 1, 1)]),
        (lambda *t: dcn_v4(*t, kernel_size=1, softmax=False), [(1, 3, 3, 2), (1, 3, 3, 8)]),
        (
            lambda value, *t: deformable_attention(value, [(2, 3)], None, *t, softmax=True),
            [(1, 6, 1, 2), (1, 2, 1, 3, 2), (1, 2, 1, 3)],
        ),
        (swish, [(5,)]),
    ],
)
def test_gradients(function, shapes):
    tensors = [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(function, tensors, nondet_tol=1e-9)


def conv(x=(1, 4, 5, 5), offset=(1, 18, 3, 3), **options):
    deform_conv2d(torch.zeros(x), torch.zeros(offset), torch.zeros(2, 4, 3, 3), **options)


def attend(shapes, **options):
    where = torch.zeros(1, 1, 1, 4, 2)
    deformable_attention(torch.zeros(1, 5, 1, 1), shapes, None, where, where[..., 0], **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: conv(x=(4, 5, 5)), "input must have 4 dimensions"),
        (lambda: conv(x=(1, 6, 5, 5)), r"input's channels \(6\)"),
        (lambda: conv(x=(1, 4, 2, 2)), "smaller than the kernel"),
        (lambda: conv(offset=(1, 18, 6, 6)), r"offset .* \[1, 18, 3, 3\], but has \[1, 18, 6, 6\]"),
        (lambda: conv(mask=torch.zeros(1, 8, 3, 3)), "mask must have shape"),
        (lambda: conv(bias=torch.zeros(3)), "bias must have shape"),
        (lambda: conv(bias=[0.0, 0.0]), "bias must be a tensor, not list"),
        (lambda: conv(mask=torch.ones(1, 9, 3, 3).bool()), "mask must hold floating-point"),
        (lambda: conv(stride=0), "stride must be"),
        (lambda: conv(padding="same"), "padding must be"),
        (lambda: conv(stride=1.5), "stride must be"),
        (lambda: dcn_v3(NHWC, NHWC, NHWC, kernel_size=1), "offset must have shape"),
        (lambda: dcn_v4(NHWC, NHWC, kernel_size=1), "at least 3 channels"),
        (lambda: dcn_v4(NHWC, NHWC, kernel_size=1, remove_center=True), "no points"),
        (lambda: dcn_v4(NHWC.long(), everywhere([0] * 3), kernel_size=1), "floating-point"),
        (lambda: dcn_v3(NHWC, NHWC, None, kernel_size=1), "mask must be a tensor"),
        (lambda: swish(NHWC.numpy()), "input must be a tensor, not ndarray"),
        (lambda: attend(torch.tensor([(2.0, 2.0), (1.0, 1.0)])), "spatial_shapes must hold int"),
        (lambda: attend([(2, 2), (2, 1)]), "2x1 from token 4 does not fit value's 5 tokens"),
        (lambda: attend([(2, 2), (1, 1)], points=[1, 2]), "sum to 4"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
