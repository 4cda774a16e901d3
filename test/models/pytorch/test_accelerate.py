"""accelerate puts our kernel behind torchvision's operator, and changes nothing else."""

import logging
import warnings

import pytest
import torch
import torchvision
from dcnops._native import operators
from dcnops.torch import accelerate
from torch.jit._script import script
from torch.testing import assert_close
from torchvision.ops import deform_conv2d

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture
def runs(monkeypatch):
    """The precision of each run of our kernel."""
    seen, run = [], operators.deform_conv
    monkeypatch.setattr(operators, "deform_conv", lambda *a: seen.append(a[-1]) or run(*a))
    return seen


@pytest.fixture
def tensors():
    shapes = (2, 6, 9, 8), (2, 36, 5, 6), (4, 3, 3, 2), (4,), (2, 18, 5, 6)
    return [torch.randn(shape) for shape in shapes]


def convolve(x, offset, weight, bias=None, mask=None):
    return deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("count", [3, 5], ids=["DCNv1", "DCNv2"])
def test_results_stay_the_same(tensors, count, mode, runs):
    expected = convolve(*tensors[:count])
    with warnings.catch_warnings(), mode():
        warnings.simplefilter("error")
        with accelerate():
            assert_close(convolve(*tensors[:count]), expected, **CLOSE)
    assert torch.equal(convolve(*tensors[:count]), expected)
    assert runs == ["full"]


def test_gradients_are_torchvision_s(tensors, runs):
    inputs = [tensor.requires_grad_() for tensor in tensors]
    expected = torch.autograd.grad(convolve(*inputs).square().sum(), inputs)
    with accelerate():
        actual = torch.autograd.grad(convolve(*inputs).square().sum(), inputs)
    assert_close(actual, expected, atol=1e-3, rtol=1e-4)
    assert runs


def test_half_channels_last_and_an_empty_batch(tensors, runs):
    x, offset, weight, bias, mask = halves = [tensor.half() for tensor in tensors]
    expected = convolve(*(tensor.float() for tensor in halves)).half()
    with accelerate():
        y = convolve(x.contiguous(memory_format=torch.channels_last), *halves[1:])
        assert convolve(x[:0], offset[:0], weight, bias, mask[:0]).shape == (0, 4, 5, 6)
    assert_close(y, expected)
    assert y.is_contiguous() and len(runs) == 2


def test_other_calls_are_torchvision_s(tensors, runs, caplog):
    doubles = [tensor.double() for tensor in tensors]
    expected = convolve(*doubles)
    with accelerate(), caplog.at_level(logging.INFO, "dcnops.torch"):
        assert torch.equal(convolve(*doubles), expected)
        assert convolve(*(tensor.to("meta") for tensor in tensors)).shape == expected.shape
        with pytest.raises(RuntimeError, match="offset"):
            convolve(tensors[0], tensors[1][..., 1:], tensors[2])
    assert "torch.float64" in caplog.text and not runs


def test_a_second_call_sets_the_precision_and_one_undo_ends_both(tensors, runs):
    first = accelerate(precision="bits8")
    try:
        convolve(*tensors)
        accelerate()
        convolve(*tensors)
        with pytest.raises(ValueError, match="one of full, bits16, bits8"):
            accelerate(precision="half")
    finally:
        first.undo()
    first.undo()
    convolve(*tensors)
    assert runs == ["bits8", "full"]


@pytest.mark.parametrize(
    "prepare",
    [script, lambda layer: torch.compile(layer, fullgraph=True, backend="aot_eager")],
    ids=["script", "compile"],
)
@torch.no_grad()
def test_scripted_and_compiled_models(prepare, runs):
    layer, inputs = torchvision.ops.DeformConv2d(2, 3, 1), torch.randn(2, 1, 2, 4, 5)
    expected = layer(*inputs)
    with accelerate():
        assert_close(prepare(layer)(*inputs), expected)
    assert len(runs) == 1
