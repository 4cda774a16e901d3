"""From PyTorch through pnnx to a running Net."""

import os
import subprocess

import dcnops.torch as dcn
import numpy as np
import pnnx
import pytest
import torch
import torchvision
from dcnops.torch.ncnn import export
from torch import nn
from torch.jit._trace import trace


def run(stem, inputs, layers="ours", packing=True):
    """The model's output, with a batch axis again."""
    files = [stem.with_suffix(f".in{i}") for i in range(len(inputs))]
    for file, (tensor,) in zip(files, inputs, strict=True):
        *outer, h, w = tensor.shape
        c, d = [*outer, 1, 1][:2]
        file.write_bytes(np.int32([tensor.dim(), w, h, d, c]).tobytes() + tensor.numpy().tobytes())
    paths = [f"{stem}.{suffix}" for suffix in ("param", "bin", "out")]
    command = [os.environ["DCNOPS_NCNN_RUN"], layers, str(int(packing)), *paths, *files]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"status {result.returncode}: {result.stderr}")
    dims, w, h, _, c = np.fromfile(paths[2], np.int32, 5)
    values = torch.from_numpy(np.fromfile(paths[2], np.float32, offset=20))
    return values.reshape(1, *[c, h, w][-dims:])


def check(model, stem, *inputs, layers="ours", tolerance=1e-4):
    with torch.no_grad():
        expected = model(*inputs)
    for packing in (False, True):
        actual = run(stem, inputs, layers, packing)
        torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def layer_types(stem):
    return [line.split()[0] for line in stem.with_suffix(".param").read_text().splitlines()[2:]]


def randomised(model):
    """Fresh modules have zero offsets, which would hide mistakes."""
    torch.manual_seed(0)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.2)
    return model.eval()


class Model(nn.Module):
    """Runs `function(self, *inputs)`, with the given layers and buffers."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            (self.add_module if isinstance(part, nn.Module) else self.register_buffer)(name, part)
        randomised(self)

    def forward(self, *inputs):
        return self.function(self, *inputs)


class Permute(nn.Module):
    def __init__(self, *order):
        super().__init__()
        self.order = order

    def forward(self, x):
        return x.permute(self.order)


class TorchvisionBlock(nn.Module):
    def __init__(self, channels, offset_groups=1):
        super().__init__()
        self.offset = nn.Conv2d(channels, 18 * offset_groups, 3, padding=1)
        self.mask = nn.Conv2d(channels, 9 * offset_groups, 3, padding=1)
        self.conv = torchvision.ops.DeformConv2d(channels, 8, 3, padding=1)

    def forward(self, x):
        return self.conv(x, self.offset(x), self.mask(x).sigmoid())


def image(channels, height=12, width=10):
    return torch.randn(1, channels, height, width)


def test_a_dcn_v2_network_runs_at_two_sizes(stem):
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        dcn.DCNv2(8, 16, 3, stride=2, padding=1),
        nn.BatchNorm2d(16),
        dcn.Swish(),
        dcn.DCNv2(16, 12, (3, 2), padding=(2, 1), dilation=(2, 1), groups=2, deform_groups=4),
        dcn.Swish(1.5),
        dcn.DCNv1(12, 4, 1),
    )
    export(randomised(model), [image(3)], stem, other_inputs=[image(3, 16, 18)])
    types = layer_types(stem)
    assert (types.count("DeformableConv2D"), types.count("dcnops.DeformConv")) == (2, 1)
    check(model, stem, image(3))
    check(model, stem, image(3, 21, 15))
    with pytest.raises(RuntimeError, match=r"dcnops\.DeformConv not exists"):
        run(stem, [image(3)], "built-in")
    assert sorted(file.suffix for file in stem.parent.iterdir()) == [
        ".bin",
        ".in0",
        ".out",
        ".param",
    ]


def test_a_dcn_v3_and_v4_network_runs_at_two_sizes(stem):
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        Permute(0, 2, 3, 1),
        dcn.DCNv3(16, group=2, offset_scale=2.0),
        dcn.DCNv4(16, group=4, remove_center=True),
        Permute(0, 3, 1, 2),
        nn.Conv2d(16, 4, 1),
    )
    export(randomised(model), [image(3)], stem, other_inputs=[image(3, 16, 18)])
    assert [kind for kind in layer_types(stem) if "." in kind] == ["dcnops.DCNv3", "dcnops.DCNv4"]
    check(model, stem, image(3))
    check(model, stem, image(3, 21, 15))


def test_attention_runs(stem):
    class Attention(nn.Module):
        def forward(self, value, locations, weights):
            levels = [(3, 6), (2, 3)]
            return dcn.deformable_attention(
                value, levels, None, locations, weights, points=[3, 2], softmax=True
            )

    inputs = [torch.randn(1, 24, 3, 5), torch.rand(1, 7, 3, 5, 2), torch.randn(1, 7, 3, 5)]
    export(Attention().eval(), inputs, stem)
    check(Attention(), stem, *inputs)


def test_fp16_weights_without_groups_run_in_stock_ncnn_too(stem):
    model = randomised(nn.Sequential(dcn.DCNv2(3, 5, 3, padding=1)))
    export(model, [image(3)], stem, fp16=True)
    assert stem.with_suffix(".bin").stat().st_size < 3 * sum(p.numel() for p in model.parameters())
    for layers in ("ours", "built-in"):
        check(model, stem, image(3), layers=layers, tolerance=1e-2)


def test_torchvision_s_layer_keeps_its_offset_groups_swapped_or_not(stem):
    model = randomised(nn.Sequential(TorchvisionBlock(4, 2), dcn.swap(TorchvisionBlock(8, 4))))
    export(model, [image(4)], stem)
    assert type(model[0].conv) is torchvision.ops.DeformConv2d
    check(model, stem, image(4))


@pytest.mark.parametrize("channels", [3, 4, 8, 12])
def test_the_base_case_through_plain_pnnx(stem, channels):
    model = TorchvisionBlock(channels).eval()
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    nn.init.ones_(model.conv.weight)
    nn.init.constant_(model.mask.bias, 100)  # a mask of 1
    ramp = torch.arange(1.0, 10).reshape(3, 3) * torch.arange(1, channels + 1).reshape(1, -1, 1, 1)
    trace(model, ramp).save(f"{stem}.pt")
    options = [f"inputshape=[1,{channels},3,3]", "ncnnparam=model.param", "ncnnbin=model.bin"]
    subprocess.run([pnnx.EXEC_PATH, "model.pt", *options], cwd=stem.parent, check=True)

    base = torch.tensor([[12.0, 21, 16], [27, 45, 33], [24, 39, 28]])
    expected = (base * sum(range(channels + 1))).expand(1, 8, 3, 3)
    for packing in (False, True):
        assert torch.equal(run(stem, [ramp], packing=packing), expected)


def test_what_cannot_be_exported_is_named_and_writes_nothing(stem):
    class Unsupported(nn.Module):
        def forward(self, x):
            return torch.lgamma(x)

    class ComputedWeights(nn.Module):
        def forward(self, x):
            return dcn.deform_conv2d(x, x[:, :2], x[:, :, :1, :1])

    with pytest.raises(ValueError, match="depend on its input"):
        export(ComputedWeights().eval(), [image(3)], stem)
    conv = nn.Sequential(dcn.DCNv2(3, 4, 3))
    with pytest.raises(ValueError, match="training mode"):
        export(conv, [image(3)], stem)
    with pytest.raises(ValueError, match="batch of 1, not 2"):
        export(conv.eval(), [torch.zeros(2, 3, 5, 5)], stem)
    with pytest.raises(ValueError, match="as many as inputs"):
        export(conv, [image(3)], stem, other_inputs=[image(3), image(3)])
    with pytest.raises(TypeError, match="sequence of tensors"):
        export(conv, image(3), stem)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        export(conv, [image(3)], stem / "model")
    with pytest.raises(RuntimeError, match=r"no ncnn layer for torch\.lgamma"):
        export(Unsupported().eval(), [image(3)], stem)
    assert not list(stem.parent.iterdir())
