"""Both exporters write one node per site, which the plug-in runs on other shapes too."""

from concurrent.futures import ThreadPoolExecutor

import forks
import onnx
import pytest
import torch
from dcnops.torch import (
    DCNv1,
    DCNv2,
    DCNv3,
    DCNv4,
    DeformableAttention,
    Swish,
    deformable_attention,
    deformable_attention_from_offsets,
    swap,
)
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
from torch.jit._trace import trace
from torch.testing import assert_close


@pytest.mark.parametrize("bias", [False, True], ids=["no bias", "bias"])
@pytest.mark.parametrize(("layer", "op_type"), [(DCNv1, "DeformableConv"), (DCNv2, "DCNv2")])
def test_yolo_block(layer, op_type, bias, dynamo, tmp_path):
    block = nn.Sequential(layer(16, 32, 3, 2, 1, bias=bias), nn.BatchNorm2d(32), nn.SiLU())
    x, path = torch.randn(1, 16, 32, 32), tmp_path / "block.onnx"
    torch.onnx.export(randomized(block), (x,), path, dynamo=dynamo, verbose=False)
    model = onnx.load(path)
    onnx.checker.check_model(model)
    assert our_nodes(model) == {op_type: 1}
    shape = model.graph.output[0].type.tensor_type.shape
    assert [extent.dim_value for extent in shape.dim] == [1, 32, 16, 16]
    assert_runs_as_in_pytorch(path, block, x)


class UnevenPoints(nn.Module):
    """RT-DETRv2's form: shapes as a list, and a count of points for each level."""

    def forward(self, x):
        levels = [x, x[:, :, 1:]]
        value = torch.cat([level.flatten(2) for level in levels], 2).transpose(1, 2)
        value = value.reshape(x.shape[0], -1, 2, 8)
        where = value[:, :5, :, :6].reshape(-1, 5, 2, 3, 2).sigmoid()
        shapes = [level.shape[2:] for level in levels]
        return deformable_attention(value, shapes, None, where, value[:, :5, :, 5:], points=[1, 2])


class FromOffsets(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.width = width

    def forward(self, x):
        value = x.flatten(2).transpose(1, 2).reshape(x.shape[0], -1, 2, 8)
        offsets, references = (
            value[:, :5, :, :6].reshape(-1, 5, 2, 3, 2),
            value[:, :5, :1].sigmoid(),
        )
        tensors = (offsets, value[:, :5, :, 5:], references[..., : self.width])
        return deformable_attention_from_offsets(
            value, [x.shape[2:]], None, *tensors, box_scale=0.3
        )


def test_every_layer_with_dynamic_shapes(dynamo, tmp_path):
    grouped = {"group": 2, "offset_scale": 1.5, "center_feature_scale": True}
    model = SideBySide(
        [
            DCNv1(16, 8, (3, 1), (2, 1), (2, 0), (2, 1)),
            nn.Sequential(DCNv2(16, 8, 3, 2, 1, groups=2, deform_groups=4), nn.AvgPool2d(2)),
            ChannelsLast(DCNv3(16, **grouped, remove_center=True)),
            ChannelsLast(DCNv4(16, **grouped, pad=2, dilation=2, dw_kernel_size=3)),
            OnPyramid(DeformableAttention(16, 2, 4, 3)),
            UnevenPoints(),
            FromOffsets(2),
            FromOffsets(4),
            Swish(1.5),
        ]
    )
    x, path = torch.randn(2, 16, 10, 14), tmp_path / "model.onnx"
    export(randomized(model), x, path, dynamo=dynamo)
    once = dict.fromkeys(["DeformableConv", "DCNv2", "DCNv3", "DCNv4", "Swish"], 1)
    twice = dict.fromkeys(["DeformableAttention", "DeformableAttentionFromOffsets"], 2)
    assert our_nodes(onnx.load(path)) == once | twice
    assert_runs_as_in_pytorch(path, model, x, torch.randn(1, 16, 13, 6))


def test_half(dynamo, tmp_path):
    model = randomized(SideBySide([DCNv2(16, 8, 3), ChannelsLast(DCNv4(16, group=2))])).half()
    x, path = torch.randn(2, 16, 6, 8).half(), tmp_path / "model.onnx"
    export(model, x, path, dynamo=dynamo)
    assert_runs_as_in_pytorch(path, model, x, tolerance=5e-3)


class MixedTypes(nn.Module):
    """Half values on a map whose pixels half coordinates cannot tell apart."""

    def __init__(self):
        super().__init__()
        self.attention = randomized(DeformableAttention(4, 1, 1, 2)).half()

    def forward(self, x):
        value, shapes = x.half().flatten(2).transpose(1, 2), [x.shape[2:]]
        where = x[:, :2, 0, :50].transpose(1, 2).sigmoid()[:, :, None]
        shares = x[:, :1, 0, :50].transpose(1, 2)[..., None]
        return (
            deformable_attention(value[:, :, None], shapes, None, where[:, :, None], shares),
            self.attention(value[:, :50], where.half(), value, shapes),
        )


def test_coordinates_keep_their_bits_beside_half_values(dynamo, tmp_path):
    model, x, path = MixedTypes().eval(), torch.randn(1, 4, 3, 1500), tmp_path / "model.onnx"
    torch.onnx.export(model, (x,), path, dynamo=dynamo, verbose=False)
    assert {y.type.tensor_type.elem_type for y in onnx.load(path).graph.output} == {10}
    assert_runs_as_in_pytorch(path, model, x, tolerance=3e-3)


def test_an_export_changes_nothing_on_other_threads(dynamo, tmp_path):
    x, graphs = torch.randn(1, 16, 6, 8), []
    model = randomized(SideBySide([swap(forks.MmcvConvV2()), DCNv2(16, 8, 3), Swish()]))

    @torch.no_grad()
    def serve():
        graphs.append(str(trace(model[2], x).graph))
        return model(x)

    class Exported(nn.Module):
        def forward(self, x):
            with ThreadPoolExecutor(1) as thread:
                results.append(thread.submit(serve).result())
            return x.relu()

    results = [serve()]
    torch.onnx.export(Exported().eval(), (x,), tmp_path / "model.onnx", dynamo=dynamo)
    assert_close(results[1], results[0])
    assert "PythonOp" not in graphs[1]


def test_precision(dynamo, tmp_path):
    layers = [DCNv1(16, 8, 3, precision="bits16"), swap(forks.MmcvConvV2(), precision="bits8")]
    model, path = randomized(SideBySide([*layers, DCNv2(16, 8, 1)])), tmp_path / "model.onnx"
    torch.onnx.export(model, (x := torch.randn(1, 16, 6, 8),), path, dynamo=dynamo, verbose=False)
    attributes = [each for node in onnx.load(path).graph.node for each in node.attribute]
    assert [each.s for each in attributes if each.name == "precision"] == [b"bits16", b"bits8"]
    assert_runs_as_in_pytorch(path, model, x, tolerance=0.02)


class DoubleInTheExport(nn.Module):
    """As in transformers' Deformable DETR, linspace is float in PyTorch and double in ONNX."""

    def forward(self, x):
        value = x.flatten(2).transpose(1, 2).unsqueeze(2)
        width = x.shape[3]
        centers = torch.linspace(0.5, width - 0.5, width, dtype=torch.float32)
        where = centers[:4].view(1, 1, 1, 2, 2) / (x[0, 0, 0, :2].sigmoid() * width)
        return deformable_attention(value, [x.shape[2:]], None, where, value[:, :1, :, :2])


def test_locations_that_the_exporter_makes_double(tmp_path):
    x, path = torch.randn(1, 4, 6, 8), tmp_path / "model.onnx"
    torch.onnx.export(DoubleInTheExport().eval(), (x,), path, dynamo=False)
    assert_runs_as_in_pytorch(path, DoubleInTheExport(), x)


def test_double_is_refused(tmp_path):
    with pytest.raises(TypeError, match="exports as float32 or float16"):
        export(Swish(), torch.ones(2, 2, 2, 2).double(), tmp_path / "model.onnx", dynamo=False)
