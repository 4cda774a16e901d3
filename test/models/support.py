"""What the tests share: seeding, exporting, running and comparing."""

from collections import Counter

import dcnops
import numpy as np
import onnxruntime
import torch
from torch import nn

DOMAIN = "custom.op.dcn"


def randomized(module):
    """Fresh layers have zero offsets, which would hide mistakes."""
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.2)
    return module.eval()


def export(module, x, path, *, dynamo):
    """Exports with a dynamic batch, height and width."""
    axes = {0: "batch", 2: "height", 3: "width"}
    if dynamo:
        dynamic = {"dynamic_shapes": (dict.fromkeys(axes, torch.export.Dim.DYNAMIC),)}
    else:
        dynamic = {"dynamic_axes": {"x": axes}}
    torch.onnx.export(
        module, (x,), path, input_names=["x"], dynamo=dynamo, verbose=False, **dynamic
    )


def our_nodes(model):
    return Counter(node.op_type for node in model.graph.node if node.domain == DOMAIN)


def relative_error(actual, expected):
    """The largest difference, as a share of the expected values' range."""
    assert actual.shape == expected.shape
    return np.abs(actual - expected).max() / np.ptp(expected)


def run(model, x):
    """The outputs with the plug-in alone: nothing is converted."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The suite runs tests side by side.
    dcnops.register(options)
    session = onnxruntime.InferenceSession(model, options)
    return session.run(None, {session.get_inputs()[0].name: x})


@torch.no_grad()
def assert_runs_as_in_pytorch(path, module, *inputs, tolerance=1e-5):
    for x in inputs:
        outputs = module(x)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        for actual, expected in zip(run(path, x.numpy()), outputs, strict=True):
            assert relative_error(actual, expected.numpy()) < tolerance


class ChannelsLast(nn.Module):
    """Runs a channels-last layer on an image."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x.permute(0, 2, 3, 1))


class OnPyramid(nn.Module):
    """Runs an attention layer on two levels of an image, with the smaller one as the queries."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        levels = [x, x[:, :, ::2, ::2]]
        tokens = [level.flatten(2).transpose(1, 2) for level in levels]
        zero = torch.zeros((), dtype=torch.int64)
        shapes = torch.stack([torch.stack([zero + n for n in level.shape[2:]]) for level in levels])
        starts = torch.stack([zero, shapes[0, 0] * shapes[0, 1]])
        anchors = torch.stack([tokens[1][..., :2], tokens[1][..., 2:4]], 2).sigmoid()
        return self.layer(tokens[1], anchors, torch.cat(tokens, 1), shapes, starts)


class SideBySide(nn.ModuleList):
    """Many layers in one model, because each export costs seconds."""

    def forward(self, x):
        return tuple(layer(x) for layer in self)
