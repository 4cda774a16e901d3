"""dcnops.torch as of its first native kernels, and whole models that were pickled until then.

Never edit this file or those that it loads. A new feature gets a new file beside it.
"""

import sys
from pathlib import Path

import dcnops.torch as ops
import pytest
import torch
import torchvision


@pytest.mark.parametrize("file", ["torch_0_1.pt", "torch_native.pt"])
@torch.no_grad()
def test_a_pickled_model(file):
    """It holds a swapped torchvision layer and a DCNv2."""
    model, x, offset, expected = torch.load(Path(__file__).with_name(file), weights_only=False)
    model.load_state_dict(model.state_dict())
    for each in (model, ops.swap(model, precision="full")):
        torch.testing.assert_close(each[1](each[0](x, offset)), expected, atol=1e-2, rtol=1e-2)


def test_functions_and_keywords():
    """Each reads the row [4, 8] half a pixel to the right."""
    row, weight = torch.tensor([4.0, 8.0]), torch.ones(1, 1, 1, 1)
    conv = row.view(1, 1, 1, 2), torch.tensor([0, 0, 0.5, 0.5]).view(1, 2, 1, 2), weight
    offsets = torch.tensor([0.5, 0, 1.5, 0]).view(1, 2, 1, 1, 2)
    references = torch.tensor([0.25, 0.5, 1, 1]).expand(1, 2, 1, 4)
    attention = row.view(1, 2, 1, 1), [(1, 2)], None, offsets, torch.ones(1, 2, 1, 1), references
    with ops.accelerate(precision="full"):
        accelerated = torchvision.ops.deform_conv2d(*conv)
    ops.accelerate().undo()
    for result in (
        accelerated,
        ops.deform_conv2d(*conv, precision="bits16"),
        ops.deformable_attention_from_offsets(*attention, points=[1], softmax=False, box_scale=0.5),
    ):
        assert result.flatten().tolist() == pytest.approx([6, 4], abs=0.02)
    assert (
        ops.DCNv1(2, 2, 1, deformable_groups=2, im2col_step=8, precision="bits8").weight.ndim == 4
    )


def test_extensions(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    ops.provide_extensions()
    import MultiScaleDeformableAttention as extension

    del sys.modules[extension.__name__]
    assert callable(extension.ms_deform_attn_forward)
