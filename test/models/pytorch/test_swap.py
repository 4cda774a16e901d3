"""swap, on layers that call their operators as other projects' do."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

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
        "detectron2 v1": (forks.Detectron2ConvV1(), DCNv1(16, 8, 3, 2, 1, deform_groups=2)),
        "detectron2 v2": (forks.Detectron2ConvV2(), v2),
        "attribute": (forks.AttributeConv(), v2),
        "CenterNet": (forks.CenterNetConv(), v2),
        "old CenterNet": (forks.OldCenterNetConv(), v2),
        "InternImage fallback": (ChannelsLast(forks.DCNv3Layer(16, 2)), v3),
        "InternImage": (ChannelsLast(forks.CudaDCNv3Layer(16, 2)), v3),
        "DCNv4": (ChannelsLast(forks.DCNv4Layer()), v4),
        "Deformable DETR": (OnPyramid(forks.Attention()), attention),
        "FlashDeformAttn": (OnPyramid(forks.FlashAttention()), attention),
        "RF-DETR": (OnPyramid(forks.RfDetrAttention()), attention),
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


@pytest.mark.parametrize(
    "name", ["torchvision", "torchvision kernel", "attribute", "InternImage fallback", "RF-DETR"]
)
def test_values_stay_the_same(name, x):
    layer = randomized(layers()[name][0])
    before = layer(x)
    assert_close(swap(layer)(x), before)


def test_each_site_exports_as_one_node(dynamo, x, tmp_path):
    model = swap(randomized(SideBySide(theirs for theirs, _ in layers().values())))
    export(model, x, tmp_path / "model.onnx", dynamo=dynamo)
    expected = {"DeformableConv": 2, "DCNv2": 7, "DCNv3": 2, "DCNv4": 1, "DeformableAttention": 3}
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
@pytest.mark.parametrize("layer", [forks.MmcvConvV2, forks.AttributeConv])
def test_a_copy_is_swapped_and_has_its_own_weights(clone, layer, x):
    model = swap(randomized(layer()))
    twin = clone(model)
    twin.bias.data += 1
    assert_close(twin(x), model(x) + 1)


class Waiting(forks.MmcvConvV2):
    """Stops twice before it calls its operator."""

    def forward(self, x, barrier):
        barrier.wait()
        barrier.wait()
        return super().forward(x)


def test_swapped_layers_run_side_by_side_and_other_threads_keep_their_operator(x):
    model, operator = swap(randomized(Waiting())), forks.modulated_deform_conv2d
    barrier = threading.Barrier(3, timeout=60)
    with ThreadPoolExecutor(2) as threads:
        results = [threads.submit(model, x, barrier) for _ in range(2)]
        barrier.wait()
        with pytest.raises(RuntimeError, match="CUDA extension"):
            forks.MmcvConvV2()(x)
        expected = model(x, threading.Barrier(1))  # Its end must not take their operator away.
        barrier.wait()
        for result in results:
            assert_close(result.result(), expected)
    assert forks.modulated_deform_conv2d is operator


def test_dyhead_s_larger_offsets_are_read_as_mmcv_s_kernel_reads_them(x):
    layer = swap(randomized(forks.DyHeadConv()))
    _, offset, mask, weight, bias = layer.tensors(x)
    assert offset.shape[2:] == (5, 7)
    offset, mask = (
        t.as_strided((2, t.shape[1], 3, 4), (t.stride(0), 12, 4, 1)) for t in (offset, mask)
    )
    expected = torchvision.ops.deform_conv2d(
        x[..., ::2, ::2], offset, weight, bias, 2, 1, mask=mask
    )
    assert_close(layer(x), expected)


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_dyhead_exports_with_dynamic_shapes(dynamo, x, tmp_path):
    layer = swap(randomized(forks.DyHeadConv()))
    export(layer, x, tmp_path / "model.onnx", dynamo=dynamo)
    assert_runs_as_in_pytorch(tmp_path / "model.onnx", layer, x, torch.randn(3, 16, 7, 9))


@pytest.mark.parametrize(("layer", "size"), [(forks.MmcvConvV2, 2), (forks.Detectron2ConvV2, 9)])
def test_offsets_that_the_original_cannot_read_are_refused(layer, size, x):
    layer = swap(layer())
    layer.conv_offset = nn.Sequential(layer.conv_offset, nn.AdaptiveAvgPool2d(size))
    with pytest.raises(ValueError, match="offset must have shape"):
        layer(x)


def test_d_fine_s_levels_and_counts(x, tmp_path):
    model = randomized(OnPyramid(forks.DFineAttention()))
    before = model(x)
    assert_close(pickle.loads(pickle.dumps(swap(model)))(x), before)
    torch.onnx.export(model, (x,), tmp_path / "model.onnx", dynamo=False)
    assert our_nodes(onnx.load(tmp_path / "model.onnx")) == {"DeformableAttention": 1}


class HoldsTheClass(forks._Conv):
    def __init__(self):
        super().__init__()
        self.function = forks._DCNv2

    def forward(self, x):
        return self.function.apply(*self.tensors(x), 2, 1, 1, 2)


def test_an_autograd_function_in_an_attribute(x):
    theirs, ours = randomized(HoldsTheClass()), DCNv2(16, 8, 3, 2, 1, deform_groups=2)
    ours.load_state_dict(theirs.state_dict())
    assert_close(pickle.loads(pickle.dumps(swap(theirs)))(x), ours(x))


def test_swapping_twice_changes_nothing():
    model = swap(forks.MmcvConvV2())
    forward = model.forward
    assert swap(model).forward == forward


def test_a_swapped_layer_trains(x):
    model = swap(randomized(forks.CenterNetConv()))
    model(x).sum().backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in model.parameters())


class Branching(forks.MmcvConvV2):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


def test_only_asserts_on_tensors_are_skipped_in_an_export(x, tmp_path):
    with pytest.raises(torch.onnx.OnnxExporterError, match="data-dependent"):
        export(swap(Branching().eval()), x, tmp_path / "model.onnx", dynamo=True)
