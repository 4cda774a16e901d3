"""What dcnops.torch has and ncnn's own layers lack: a precision, and attention from offsets."""

import dcnops.torch as dcn
import pytest
import torch
from dcnops.torch.ncnn import export
from test_pnnx import check, image, layer_types, randomised
from torch import nn


def test_a_precision_is_parameter_22_of_our_layer(tmp_path):
    layers = (dcn.DCNv2(8, 8, 3, precision=name) for name in ("full", "bits16", "bits8"))
    model, stem = randomised(nn.Sequential(*layers)), tmp_path / "model"
    export(model, [image(8)], stem)
    lines = [line.split() for line in stem.with_suffix(".param").read_text().splitlines()]
    found = [(line[0], line[-1]) for line in lines if "DeformConv" in line[0]]
    assert found == [("dcnops.DeformConv", "22=1"), ("dcnops.DeformConv", "22=2")]
    assert layer_types(stem).count("DeformableConv2D") == 1
    check(model, stem, image(8), tolerance=0.2)


@pytest.mark.parametrize("references", [(2, 2), (1, 4)], ids=["points", "one box"])
def test_attention_from_offsets(references, tmp_path):
    class Attention(nn.Module):
        def forward(self, value, *tensors):
            return dcn.deformable_attention_from_offsets(
                value, [(3, 6), (2, 3)], None, *tensors, points=[3, 2], softmax=True
            )

    shapes = [(24, 3, 5), (7, 3, 5, 2), (7, 3, 5), (7, *references)]
    inputs = [torch.rand(1, *shape) for shape in shapes]
    export(Attention().eval(), inputs, tmp_path / "model")
    check(Attention(), tmp_path / "model", *inputs)


def test_attention_from_offsets_that_convolutions_predict(tmp_path):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = nn.ModuleList(nn.Conv2d(3, width, 1) for width in (8, 12, 6, 4))

        def forward(self, x):
            value, offsets, weights, boxes = (
                head(x).flatten(2).transpose(1, 2).reshape(1, 30, *shape)
                for head, shape in zip(self.heads, [(2, 4), (2, 3, 2), (2, 3), (1, 4)], strict=True)
            )
            tensors = offsets, weights, boxes.sigmoid()
            return dcn.deformable_attention_from_offsets(value, [(5, 6)], None, *tensors)

    model = randomised(Attention())
    export(model, [image(3, 5, 6)], tmp_path / "model")
    check(model, tmp_path / "model", image(3, 5, 6))
