"""swap, on the real layers of transformers and Ultralytics."""

import copy
import importlib
import warnings
from types import SimpleNamespace

import dcnops
import onnx
import pytest
import torch
from dcnops.torch import swap
from routes import kernel_calls
from support import our_nodes, randomized, relative_error, run
from torch import nn
from torch.testing import assert_close
from yolo_dcn import ForkDCNv2, imitate_training

CONFIG = SimpleNamespace(
    d_model=16,
    num_feature_levels=2,
    disable_custom_kernels=False,
    decoder_attention_heads=4,
    decoder_n_points=3,
    decoder_n_levels=2,
    decoder_offset_scale=0.5,
    decoder_method="default",
)
ATTENTION = {
    "deformable_detr": ("DeformableDetr", CONFIG, 4, 3),
    "rt_detr": ("RTDetr", CONFIG, 4, 3),
    "grounding_dino": ("GroundingDino", CONFIG, 4, 3),
    "mask2former": ("Mask2FormerPixelDecoderEncoder", 16, 4, 2, 3),
    "rt_detr_v2": ("RTDetrV2", CONFIG),
    "d_fine": ("DFine", CONFIG),
}


class TransformersAttention(nn.Module):
    def __init__(self, family):
        super().__init__()
        prefix, *arguments = ATTENTION[family]
        source = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
        self.layer = getattr(source, f"{prefix}MultiscaleDeformableAttention")(*arguments)
        self.levels = {"spatial_shapes_list": [(3, 5), (2, 4)]}
        if family != "mask2former":
            self.levels["spatial_shapes"] = torch.tensor([(3, 5), (2, 4)])
        self.boxes = family in ("rt_detr_v2", "d_fine")

    def forward(self, x):
        anchors = (
            x[:, :5, None, :4] if self.boxes else x[:, :5, :4].unflatten(2, (2, 2))
        ).sigmoid()
        return self.layer(
            x[:, :5], encoder_hidden_states=x, reference_points=anchors, **self.levels
        )[0]


@pytest.mark.parametrize("family", ATTENTION)
def test_transformers_attention(family, tmp_path):
    model, x = randomized(TransformersAttention(family)), torch.randn(2, 23, 16)
    expected = model(x).detach()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = copy.deepcopy(swap(model))
    assert_close(model(x), expected)
    with torch.no_grad(), kernel_calls() as calls:
        assert_close(model(x), expected)
    assert len(calls) == 1

    torch.onnx.export(model, (x,), tmp_path / "model.onnx", dynamo=False)
    assert our_nodes(onnx.load(tmp_path / "model.onnx")) == {"DeformableAttention": 1}
    assert relative_error(run(tmp_path / "model.onnx", x.numpy())[0], expected.numpy()) < 1e-5


class Activated(ForkDCNv2):
    """Has a `weight` and a `bias`, but no batch norm can be folded into them."""

    def __init__(self, conv):
        super().__init__(conv)
        self.weight, self.bias = self.conv.weight, self.conv.bias

    def forward(self, x):
        return super().forward(x).relu()


def test_ultralytics_exports_a_layer_that_replaces_only_a_block_s_conv(tmp_path, monkeypatch):
    from ultralytics import YOLO

    (tmp_path / "small.yaml").write_text(
        "nc: 2\n"
        "backbone: [[-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [16, 3, 2]], [-1, 1, C2f, [16]]]\n"
        "head: [[[2], 1, Detect, [nc]]]\n"
    )
    yolo, image = YOLO(tmp_path / "small.yaml", task="detect"), torch.rand(1, 3, 32, 32)
    _, top, c2f, _ = yolo.model.model
    top.conv, c2f.m[0].cv2.conv = ForkDCNv2(top.conv), Activated(c2f.m[0].cv2.conv)
    imitate_training(yolo.model, image)
    expected, keys = yolo.model(image)[0].detach().numpy(), list(yolo.model.state_dict())

    swap(swap(yolo.model))
    assert list(yolo.model.state_dict()) == keys
    fused = copy.deepcopy(yolo.model).fuse(verbose=False)
    assert not hasattr(fused.model[0], "bn")
    assert relative_error(fused(image)[0].detach().numpy(), expected) < 1e-4
    monkeypatch.chdir(tmp_path)
    model = onnx.load(yolo.export(format="onnx", imgsz=32, simplify=False))
    assert our_nodes(model) == {"DCNv2": 2}
    assert relative_error(run(model.SerializeToString(), image.numpy())[0], expected) < 1e-4
    assert "BatchNormalization" in {node.op_type for node in model.graph.node}
    assert our_nodes(dcnops.convert(model)).total() == 2
