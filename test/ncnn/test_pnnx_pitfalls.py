"""Models that pnnx alone converts wrongly."""

import dcnops.torch as dcn
import pytest
import torch
from dcnops.torch.ncnn import export
from test_pnnx import Model, check, image, layer_types, run
from torchvision.ops import DeformConv2d


def conv(groups=1):
    return DeformConv2d(8, 6, 3, padding=1, groups=groups)


def test_constant_offsets_and_masks_keep_their_places(stem):
    def forward(m, x):
        return m.a(x, m.offset) + m.b(x, m.offset, m.mask)

    def forward_with_a_constant_image(m, offset):
        return m.a(m.image, offset, m.mask)

    parts = {"a": conv(), "b": conv(2), "offset": image(18), "mask": image(9), "image": image(8)}
    for function, x in ((forward, image(8)), (forward_with_a_constant_image, image(18))):
        model = Model(function, **parts)
        export(model, [x], stem)
        check(model, stem, x)


def test_constant_offsets_serve_each_frame_of_a_clip(stem):
    def forward(m, clip):
        frames = clip[0]
        return m.conv(frames, m.offset.expand(len(frames), -1, -1, -1)).view(1, -1, 12, 10)

    model, clip = Model(forward, conv=conv(), offset=image(18)), torch.randn(1, 3, 8, 12, 10)
    export(model, [clip], stem)
    check(model, stem, clip)


def test_the_batch_axis_is_found_without_a_plain_convolution(stem):
    def forward(m, x, offset):
        y = m.conv(x, offset)
        return torch.cat([y.softmax(1), y.softmax(2), x], 1)

    model, inputs = Model(forward, conv=conv()), (image(8), image(18))
    export(model, inputs, stem)
    assert "ShuffleChannel" not in layer_types(stem)
    check(model, stem, *inputs)


def test_the_batch_axis_is_found_after_dcn_v3(stem):
    model = Model(lambda _, *x: dcn.dcn_v3(*x, kernel_size=3, padding=1).softmax(1))
    inputs = [torch.randn(1, 7, 5, channels) for channels in (4, 18, 9)]
    export(model, inputs, stem)
    check(model, stem, *inputs)


def test_integer_and_boolean_constants_keep_their_values(stem):
    def forward(m, x):
        y = torch.div(x / m.n + (m.n - x) * m.keep, other=m.n)
        table = torch.arange(7.0)[torch.div(m.n, 2, rounding_mode="floor")]
        return torch.cat([y.mul_(m.n) + table, m.keep], 1)

    model = Model(forward, n=torch.tensor([12, 10]).view(1, 2, 1, 1), keep=image(2) > 0)
    export(model, [image(2)], stem)
    check(model, stem, image(2))


def test_an_image_s_size_varies_by_default(stem):
    model = Model(lambda m, x: m.conv(x).flatten(2).softmax(2), conv=dcn.DCNv2(3, 4, 3))
    export(model, [image(3)], stem)
    check(model, stem, image(3, 7, 15))


def padded_to_even(_, x):
    return torch.nn.functional.pad(x, (0, 1)).relu() if x.shape[3] % 2 else x.relu()


@pytest.mark.parametrize("forward", [lambda _, x: x.view(1, 8, 120).softmax(2), padded_to_even])
def test_a_size_that_was_fixed_is_the_only_one_that_runs(forward, stem):
    model = Model(forward)
    export(model, [image(8)], stem)
    check(model, stem, image(8))
    for size in ((10, 12), (12, 11), (5, 10)):
        with pytest.raises(RuntimeError, match="status 1:"):  # an error, and no crash
            run(stem, [image(8, *size)])
