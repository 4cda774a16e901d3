"""swap, on layers that call their operators as other projects' do."""

import copy
import pickle

import forks
import onnx
import pytest
import torch
import torchvision
from dcnops.torch import DCNv1, DCNv2, DCNv3, DCNv4, DeformableAttention, swap
from support import (
    ChannelsLast,
    OnPyramid,
    SideBySide,
    assert_runs_as_in_pytorch,
    export,
    our_nodes,
    randomized,
)
from torch import nn
from torch.testing import assert_close


def layers():
    """Each other project's layer, with the dcnops layer that takes its checkpoint."""
    v2, v3 = DCNv2(16, 8, 3, 2, 1, deform_groups=2), ChannelsLast(DCNv3(16, group=2))
    v4 = ChannelsLast(DCNv4(16, group=2, offset_scale=0.5, remove_center=True))
    attention = OnPyramid(DeformableAttention(16, 2, 4, 3))
    return {
        "torchvision": (forks.TorchvisionConv(), v2),
        "torchvision kernel": (forks.TorchvisionKernelConv(), v2),
        "mmcv v1": (forks.MmcvConvV1(), DCNv1(16, 8, 3, 2, 1, deform_groups=2)),
        "mmcv v2": (forks.MmcvConvV2(), v2),
        "CenterNet": (forks.CenterNetConv(), v2),
        "old CenterNet": (forks.OldCenterNetConv(), v2),
        "InternImage fallback": (ChannelsLast(forks.DCNv3Layer(16, 2)), v3),
        "InternImage": (ChannelsLast(forks.CudaDCNv3Layer(16, 2)), v3),
        "DCNv4": (ChannelsLast(forks.DCNv4Layer()), v4),
        "Deformable DETR": (OnPyramid(forks.Attention()), attention),
        "FlashDeformAttn": (OnPyramid(forks.FlashAttention()), attention),
    }


@pytest.fixture
def x():
    return torch.randn(2, 16, 10, 14)


@pytest.mark.parametrize("name", layers())
def test_a_swapped_layer_keeps_its_keys_and_equals_ours(name, x):
    theirs, ours = layers()[name]
    checkpoint = randomized(theirs).state_dict()
    ours.load_state_dict(checkpoint)
    assert swap(theirs) is theirs
    assert list(theirs.state_dict()) == list(checkpoint)
    assert_close(theirs(x), ours(x))


@pytest.mark.parametrize("name", ["torchvision", "torchvision kernel", "InternImage fallback"])
def test_values_stay_the_same(name, x):
    layer = randomized(layers()[name][0])
    before = layer(x)
    assert_close(swap(layer)(x), before)


def test_each_site_exports_as_one_node(dynamo, x, tmp_path):
    model = swap(randomized(SideBySide(theirs for theirs, _ in layers().values())))
    export(model, x, tmp_path / "model.onnx", dynamo=dynamo)
    expected = {"DeformableConv": 1, "DCNv2": 5, "DCNv3": 2, "DCNv4": 1, "DeformableAttention": 2}
    assert our_nodes(onnx.load(tmp_path / "model.onnx")) == expected
    assert_runs_as_in_pytorch(tmp_path / "model.onnx", model, x, torch.randn(3, 16, 7, 9))


def test_other_models_are_left_alone_even_after_an_error(x):
    function, swapped = torchvision.ops.deform_conv2d, swap(forks.MmcvConvV2())
    with pytest.raises(RuntimeError, match="channels"):
        swap(forks.TorchvisionConv())(x[:, :3])
    swapped(x)
    assert torchvision.ops.deform_conv2d is function
    with pytest.raises(RuntimeError, match="CUDA extension"):
        forks.MmcvConvV2()(x)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_swapped_and_has_its_own_weights(clone, x):
    model = swap(randomized(forks.MmcvConvV2()))
    twin = clone(model)
    twin.bias.data += 1
    assert_close(twin(x), model(x) + 1)


def test_swapping_twice_changes_nothing():
    model = swap(forks.MmcvConvV2())
    forward = model.forward
    assert swap(model).forward is forward


def test_a_swapped_layer_trains(x):
    model = swap(randomized(forks.CenterNetConv()))
    model(x).sum().backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in model.parameters())


class _DCNv2(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input, weight, bias, offset, mask):
        return input


class Reordered(nn.Module):
    def forward(self, x):
        return _DCNv2.apply(x, x, x, x, x)


def test_a_known_name_with_other_arguments_is_reported_and_left(x):
    with pytest.warns(UserWarning, match="does not know: _DCNv2 in Reordered"):
        assert_close(swap(Reordered())(x), x)


def test_a_model_without_sites_is_reported():
    with pytest.warns(UserWarning, match="no deformable layer in Linear"):
        swap(nn.Linear(1, 1))
    with pytest.raises(TypeError, match="not OrderedDict"):
        swap(nn.Linear(1, 1).state_dict())


class Branching(forks.MmcvConvV2):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


def test_only_asserts_on_tensors_are_skipped_in_an_export(x, tmp_path):
    with pytest.raises(torch.onnx.OnnxExporterError, match="data-dependent"):
        export(swap(Branching().eval()), x, tmp_path / "model.onnx", dynamo=True)
