"""From PyTorch through ONNX to a running session, which is resized between its inputs."""

import dcnops
import dcnops.torch as dcn
import onnx
import pytest
import torch
from support import HIGH, LOW, LOW_BF16, as_json, check, normal, to_mnn
from torch import nn
from torchvision.ops import Permute

FEEDS = [{"x": normal(*shape)} for shape in [(1, 3, 20, 24), (2, 3, 37, 29), (1, 3, 20, 24)]]


def exported(folder, *layers):
    torch.manual_seed(0)
    model = nn.Sequential(*layers).eval()
    for parameter in model.parameters():  # Fresh modules have zero offsets.
        nn.init.normal_(parameter, std=0.2)
    path = folder / "exported.onnx"
    names = {"input_names": ["x"], "output_names": ["y"]}
    axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    image = torch.zeros(1, 3, 16, 16)
    torch.onnx.export(model, (image,), path, dynamo=False, dynamic_axes=axes, **names)
    return onnx.load(path)


def plugins(path):
    return [op["main"]["type"] for op in as_json(path)["oplists"] if op["type"] == "Plugin"]


@pytest.mark.parametrize("fused", [False, True])
def test_dcn_v2_and_swish(tmp_path, fused):
    model = exported(
        tmp_path,
        nn.Conv2d(3, 8, 3, padding=1),
        dcn.DCNv2(8, 12, 3, stride=2, padding=1, deform_groups=2),
        nn.BatchNorm2d(12),
        dcn.Swish(),
        dcn.DCNv1(12, 6, 3, padding=1, groups=3),
        nn.Conv2d(6, 4, 1),
    )
    path = to_mnn(dcnops.convert(model) if fused else model, tmp_path)
    kinds = (
        ["DCNv2Module", "DeformableConvModule"] if fused else ["DCNv2", "Swish", "DeformableConv"]
    )
    assert plugins(path) == [f"dcnops.{kind}" for kind in kinds]
    # Only x, y and the offsets that a Slice cuts are converted to or from NC4HW4.
    types = [op["type"] for op in as_json(path)["oplists"]]
    assert types.count("ConvertTensor") == (2 if fused else 3)
    check(model, path, *FEEDS, threads=1)
    for precision in (HIGH, LOW_BF16):  # By default, MNN is built without bfloat16.
        check(model, path, *FEEDS, precision=precision)
    check(model, path, *FEEDS, precision=LOW, half_tolerance=0.05)


def test_dcn_v3_and_v4(tmp_path):
    model = exported(
        tmp_path,
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        Permute([0, 2, 3, 1]),
        dcn.DCNv3(16, group=2, offset_scale=2.0),
        dcn.DCNv4(16, group=4, remove_center=True),
        Permute([0, 3, 1, 2]),
        nn.Conv2d(16, 4, 1),
    )
    path = to_mnn(model, tmp_path)
    assert plugins(path) == ["dcnops.DCNv3", "dcnops.DCNv4"]
    check(model, path, *FEEDS)
