"""torch.compile takes each layer whole, ours or swapped."""

import forks
import pytest
import torch
import torchvision
from dcnops.torch import DCNv2, DCNv3, DCNv4, DeformableAttention, Swish, swap
from support import ChannelsLast, OnPyramid, SideBySide, randomized
from torch.jit._script import script
from torch.testing import assert_close

CLOSE = {"atol": 2e-5, "rtol": 2e-5}


@pytest.fixture
def model():
    torch.compiler.reset()
    ours = [DCNv2(16, 8, 3, 2, 1), ChannelsLast(DCNv3(16)), ChannelsLast(DCNv4(16)), Swish()]
    theirs = [forks.TorchvisionConv(), forks.MmcvConvV1(), forks.DyHeadConv()]
    attention = [DeformableAttention(16, 2, 4, 3), forks.RfDetrAttention()]
    return swap(randomized(SideBySide([*ours, *theirs, *map(OnPyramid, attention)])))


def kernels_of(function, *inputs):
    with torch.profiler.profile() as profile:
        function(*inputs)
    return sum(event.name.startswith("dcnops::") for event in profile.events())


@pytest.mark.parametrize(
    "backend", ["eager", pytest.param("inductor", marks=pytest.mark.exhaustive)]
)
@torch.no_grad()
def test_a_whole_graph_runs_our_kernels(model, backend):
    compiled, x = torch.compile(model, fullgraph=True, backend=backend), torch.randn(2, 16, 10, 14)
    assert_close(compiled(x), model(x), **CLOSE)
    model[0].weight.data.mul_(2)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(x), model(x), **CLOSE)
        assert kernels_of(compiled, x) == len(model)


@pytest.mark.exhaustive
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@torch.no_grad()
def test_dynamic_shapes(model, layout):
    compiled = torch.compile(model.to(memory_format=layout), fullgraph=True, dynamic=True)
    for shape in ((2, 16, 10, 14), (3, 16, 13, 9)):
        x = torch.randn(shape).contiguous(memory_format=layout)
        assert_close(compiled(x), model(x), **CLOSE)


@pytest.mark.parametrize(
    "backend", ["eager", pytest.param("aot_eager", marks=pytest.mark.exhaustive)]
)
def test_a_whole_graph_with_gradients(model, backend):
    x = torch.randn(2, 16, 10, 14, requires_grad=True)

    def gradient(function):
        return torch.autograd.grad(sum(y.square().mean() for y in function(x)), x)

    assert_close(gradient(torch.compile(model, fullgraph=True, backend=backend)), gradient(model))


@torch.no_grad()
def test_other_models_keep_their_operator():
    def compiled(layer):
        return torch.compile(layer, fullgraph=True, backend="eager")

    torch.compiler.reset()
    swapped, other = (torchvision.ops.DeformConv2d(2, 2, 1) for _ in range(2))
    inputs = torch.randn(2, 1, 2, 4, 5)
    assert kernels_of(compiled(swap(swapped)), *inputs) > 0
    for layer in (other, compiled(other), script(other)):
        assert kernels_of(layer, *inputs) == 0
