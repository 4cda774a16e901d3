"""dcnops.torch of version 0.1, as a script of that time uses it.

Never edit this file. A new feature gets a new file beside it.
"""

import dcnops.torch as ops
import torch
import torchvision


def test_functions():
    """Each reads the row [4, 8] half a pixel to the right."""
    row, ones = torch.tensor([4.0, 8.0]), torch.ones(2)
    offset = torch.tensor([0, 0, 0.5, 0.5]).view(1, 2, 1, 2)
    packed = torch.tensor([1.0, 0, 1] * 2).view(1, 1, 2, 3)
    locations = torch.tensor([0.5, 0.5, 1, 0.5]).view(1, 2, 1, 1, 2)
    window = {"stride": 1, "padding": 0, "dilation": (1, 1)}
    options = window | {"kernel_size": 1, "groups": 1, "offset_scale": 0.5, "remove_center": False}
    planar, pixels, weight = row.view(1, 1, 1, 2), row.view(1, 1, 2, 1), torch.ones(1, 1, 1, 1)
    attention = (row.view(1, 2, 1, 1), [(1, 2)], None, locations, ones.view(1, 2, 1, 1))
    for result in (
        ops.deform_conv2d(planar, offset, weight, bias=None, mask=ones.view_as(planar), **window),
        ops.dcn_v3(pixels, packed[..., :2], packed[..., 2:], softmax=True, **options),
        ops.dcn_v4(pixels, packed, softmax=False, **options),
        ops.deformable_attention(*attention, points=[1], softmax=False),
    ):
        torch.testing.assert_close(result.flatten(), torch.tensor([6.0, 4.0]))
    assert ops.swish(row, alpha=0).tolist() == ops.Swish(alpha=0)(row).tolist() == [2, 4]


def test_layers_and_their_checkpoint_keys():
    x, offset = torch.ones(1, 16, 4, 4), torch.zeros(1, 18, 4, 4)
    pixels, tokens = x.permute(0, 2, 3, 1), torch.ones(1, 16, 16)
    attention = (tokens, torch.rand(1, 16, 1, 2), tokens, torch.tensor([[4, 4]]), torch.tensor([0]))
    projections = {"value_proj", "output_proj"}
    for layer, inputs, keys in (
        (ops.DeformConv2d(16, 16, 3, padding=1), (x, offset), {"weight", "bias"}),
        (ops.DCNv1(16, 16, 3, padding=1), (x,), {"weight", "conv_offset"}),
        (ops.DCNv2(16, 16, 3, padding=1), (x,), {"weight", "bias", "conv_offset"}),
        (
            ops.DCNv3(channels=16, kernel_size=3, group=1),
            (pixels,),
            {"dw_conv", "offset", "mask", "input_proj", "output_proj"},
        ),
        (ops.DCNv4(channels=16, kernel_size=3, group=1), (tokens,), {"offset_mask", *projections}),
        (
            ops.DeformableAttention(d_model=16, n_levels=1, n_heads=2, n_points=4),
            attention,
            {"sampling_offsets", "attention_weights", *projections},
        ),
    ):
        assert layer(*inputs).shape == inputs[0].shape
        assert {key.split(".")[0] for key in layer.state_dict()} == keys


def test_swap():
    layer = torchvision.ops.DeformConv2d(2, 2, 1)
    inputs = torch.rand(1, 2, 3, 3), torch.rand(1, 2, 3, 3)
    before = layer(*inputs)
    assert ops.swap(layer) is layer
    torch.testing.assert_close(layer(*inputs), before)
