"""The layers' checkpoint keys, first values and options."""

import pickle
import re

import pytest
import torch
from dcnops.torch import DCNv1, DCNv2, DCNv3, DCNv4, DeformableAttention
from support import randomized
from torch import nn
from torch.testing import assert_close


def shapes(module):
    return {key: tuple(value.shape) for key, value in module.state_dict().items()}


@pytest.mark.parametrize(("layer", "first_mask"), [(DCNv1, 1), (DCNv2, 0.5)])
def test_a_fresh_layer_is_a_convolution(layer, first_mask):
    layer, x = layer(4, 6, 3, 2, 2, 2, groups=2, deform_groups=4), torch.randn(2, 4, 9, 7)
    expected = nn.functional.conv2d(x * first_mask, layer.weight, layer.bias, 2, 2, 2, 2)
    assert_close(layer(x), expected)


def test_dcn_v3_has_internimages_optional_keys():
    keys = shapes(
        DCNv3(32, group=2, norm_layer="BN", center_feature_scale=True, remove_center=True)
    )
    assert keys["dw_conv.1.0.running_mean"] == (32,)
    assert keys["offset.weight"] == (32, 32)
    assert keys["center_feature_scale_proj_weight"] == (2, 32)


def test_dcn_v4_has_its_projects_optional_keys():
    assert shapes(DCNv4(dw_kernel_size=5, without_pointwise=True)) == {
        "offset_mask_dw.weight": (64, 1, 5, 5),
        "offset_mask_dw.bias": (64,),
        "offset_mask.weight": (112, 64),
        "offset_mask.bias": (112,),
    }
    assert "output_proj.bias" not in shapes(DCNv4(output_bias=False))


def test_the_originals_other_arguments_are_taken():
    assert shapes(DCNv4(32, group=2, padding=1, act_layer="GELU")) == shapes(DCNv4(32, group=2))
    DCNv3(8, 3, None, 1, 1, 1, 4, 1.0, "GELU", "LN", False, False, True)


def test_the_centre_gate_acts_on_whole_groups():
    layer = DCNv4(4, group=2, center_feature_scale=True, without_pointwise=True)
    layer.center_feature_scale_proj_bias.data = torch.tensor([50.0, -50.0])
    x = torch.randn(1, 3, 3, 4)
    assert_close(layer(x), x * torch.tensor([1, 1, 0, 0]))


def test_dcn_v4_takes_flattened_maps():
    layer, x = randomized(DCNv4(8, group=2, dw_kernel_size=3)), torch.randn(2, 3, 5, 8)
    assert_close(layer(x.flatten(1, 2), (3, 5)), layer(x).flatten(1, 2))
    assert_close(layer(x[:, :, :3].flatten(1, 2)), layer(x[:, :, :3]).flatten(1, 2))
    with pytest.raises(ValueError, match="15 pixels are not a square"):
        layer(x.flatten(1, 2))


def test_attention_scales_offsets_by_the_box():
    layer = randomized(DeformableAttention(8, 1, 2, 3))
    query, tokens, centers = torch.randn(1, 5, 8), torch.randn(1, 72, 8), torch.rand(1, 5, 1, 2)
    # A box of 2 * n_points pixels makes an offset of 1 a step of one pixel.
    boxes = torch.cat([centers, torch.tensor([0.5, 1.0]).expand_as(centers)], 3)
    assert_close(layer(query, boxes, tokens, [(6, 12)]), layer(query, centers, tokens, [(6, 12)]))


def test_attention_ignores_padding():
    layer = randomized(DeformableAttention(8, 1, 2, 3))
    tokens, padding = torch.randn(1, 6, 8), torch.ones(1, 6, dtype=torch.bool)
    y = layer(tokens, torch.rand(1, 6, 1, 2), tokens, [(2, 3)], None, padding)
    assert_close(y, layer.output_proj.bias.expand_as(y))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DCNv2(6, 6, 3, deform_groups=4), "deform_groups"),
        (lambda: DCNv2(8, 8, 3, deform_groups=4, deformable_groups=2), "contradicts"),
        (lambda: DCNv2(8, 8, 3, precision="int8"), "one of full, bits16, bits8, not 'int8'"),
        (lambda: DCNv3(10, group=4), "group"),
        (lambda: DCNv3(stride=2), "needs stride 1"),
        (lambda: DCNv3(norm_layer="GN"), "norm_layer must be one of LN, BN"),
        (lambda: DeformableAttention(10, n_heads=4), "n_heads"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("layer", "shape", "layout"),
    [
        (DCNv1(8, 4, 3), (1, 5, 6, 8), "N,C,H,W"),
        (DCNv2(8, 4, 3), (8, 8, 6), "N,C,H,W"),
        (DCNv3(8), (1, 8, 5, 6), "N,H,W,C"),
        (DCNv4(8), (1, 8, 5, 6), "N,H,W,C"),
        (DCNv4(8), (1, 8, 25), "N,H*W,C"),
    ],
)
def test_a_wrong_layout_is_named(layer, shape, layout):
    with pytest.raises(ValueError, match=re.escape(f"input must be [{layout}] with C = 8")):
        layer(torch.zeros(shape))


def test_mmcv_s_arguments_and_methods():
    layer = DCNv1(8, 4, 3, 1, 1, 1, 1, 2, False, 64)
    assert shapes(layer) == shapes(DCNv1(8, 4, 3, deformable_groups=2, im2col_step=1))
    assert layer.conv_offset.out_channels == 36
    layer = randomized(DCNv2(8, 4, 3, bias="auto"))
    layer.init_weights()
    assert layer.bias is not None and not layer.conv_offset.weight.any()


@pytest.mark.parametrize("older", ["conv2_offset", "conv2.conv_offset_mask"])
@pytest.mark.parametrize("clone", [lambda model: model, lambda m: pickle.loads(pickle.dumps(m))])
def test_older_checkpoint_keys_load(older, clone):
    def build():
        return nn.Sequential(nn.ModuleDict({"conv2": DCNv2(4, 4, 3)}))

    expected, model = randomized(build()).state_dict(), clone(build())
    checkpoint = {key.replace("conv2.conv_offset", older): t for key, t in expected.items()}
    model.load_state_dict(checkpoint)
    assert_close(model.state_dict(), expected)
    assert f"0.{older}.weight" in checkpoint


def test_a_neighbour_with_an_older_key_s_name_keeps_its_weights():
    model = nn.ModuleDict({"conv2": DCNv2(4, 4, 3), "conv2_offset": nn.Conv2d(4, 27, 3)})
    checkpoint = {key: t for key, t in model.state_dict().items() if ".conv_offset" not in key}
    missing = model.load_state_dict(checkpoint, strict=False).missing_keys
    assert missing == ["conv2.conv_offset.weight", "conv2.conv_offset.bias"]
