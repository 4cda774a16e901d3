"""Attention and video alignment, as their projects write them."""

import dcnops.torch as dcn
import pytest
import torch
from dcnops.torch.ncnn import export
from test_pnnx import Model, check, layer_types
from torch import nn
from torchvision.ops import DeformConv2d

LEVELS = [(6, 8), (3, 4)]


def ours():
    return Model(lambda m, *x: m.layer(*x, LEVELS), layer=dcn.DeformableAttention(32, 2, 4, 3))


def ultralytics():
    from ultralytics.nn.modules.transformer import MSDeformAttn

    return Model(lambda m, *x: m.layer(*x, LEVELS), layer=MSDeformAttn(32, 2, 4, 3))


def deformable_detr():
    from transformers.models.deformable_detr import modeling_deformable_detr as theirs

    config = theirs.DeformableDetrConfig(d_model=32, num_feature_levels=2)
    return from_transformers(theirs.DeformableDetrMultiscaleDeformableAttention(config, 4, 3))


def rt_detr_v2():
    from transformers.models.rt_detr_v2 import modeling_rt_detr_v2 as theirs

    config = theirs.RTDetrV2Config(d_model=32, decoder_n_levels=2)
    return from_transformers(theirs.RTDetrV2MultiscaleDeformableAttention(config))


def from_transformers(layer):
    def forward(m, query, references, tokens):
        levels = {"spatial_shapes": torch.tensor(LEVELS), "spatial_shapes_list": LEVELS}
        mask = torch.arange(60).view(1, 60) % 8 < 7
        return m.layer(query, mask, tokens, reference_points=references, **levels)[0]

    return Model(forward, layer=layer)


def attention_inputs(references, queries=10):
    return torch.randn(1, queries, 32), torch.rand(1, queries, *references), torch.randn(1, 60, 32)


@pytest.mark.parametrize(
    ("build", "references"),
    [
        (ultralytics, (1, 2)),
        (ultralytics, (1, 4)),
        (deformable_detr, (2, 2)),
        (deformable_detr, (2, 4)),
        (rt_detr_v2, (1, 4)),
    ],
)
def test_swapped_attention_is_one_layer(build, references, stem):
    model, inputs = dcn.swap(build()), attention_inputs(references)
    export(model, inputs, stem)
    assert layer_types(stem).count("dcnops.DeformableAttention") == 1
    if references[1] == 2:  # Boxes need Eltwise, which only the ncnn of the export's check has.
        check(build(), stem, *inputs)


@pytest.mark.parametrize("references", [(2, 2), (2, 4)])
def test_our_attention_module_runs_with_any_number_of_queries(references, stem):
    model = ours()
    export(model, attention_inputs(references), stem, other_inputs=attention_inputs(references, 7))
    check(model, stem, *attention_inputs(references, 13))


def conv(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def test_frames_in_the_batch_run_at_two_sizes(stem):
    def forward(m, clip):
        batch, _, channels, height, width = clip.shape
        frames = m.align(m.stem(clip.view(-1, channels, height, width)))
        return m.fuse(frames.view(batch, -1, height, width))

    align = dcn.DCNv2(8, 8, 3, padding=1, deform_groups=2)
    model = Model(forward, stem=conv(3, 8), align=align, fuse=conv(24, 3))
    export(model, [torch.randn(1, 3, 3, 10, 12)], stem)
    check(model, stem, torch.randn(1, 3, 3, 7, 9))


@pytest.mark.parametrize("at_once", [False, True])
def test_frames_are_aligned_to_the_middle_one(at_once, stem):
    def forward(m, clip):
        batch, count, channels, height, width = clip.shape
        folded = m.stem(clip.view(-1, channels, height, width))
        frames = folded.view(batch, count, -1, height, width)

        def align(x, middle):
            return m.align(x, m.offset(torch.cat([x, middle], 1)))

        if at_once:
            aligned = align(folded, frames[:, 1].repeat(count, 1, 1, 1))
        else:
            aligned = torch.stack([align(frames[:, i], frames[:, 1]) for i in range(count)], 1)
        return m.fuse(aligned.view(batch, -1, height, width)) + clip[:, 1]

    align = DeformConv2d(8, 8, 3, padding=1)
    model = Model(forward, stem=conv(3, 8), offset=conv(16, 36), align=align, fuse=conv(24, 3))
    export(model, [torch.randn(1, 3, 3, 10, 12)], stem)
    assert layer_types(stem).count("dcnops.DeformConv") == (1 if at_once else 3)
