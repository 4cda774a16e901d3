"""A swapped layer's location arithmetic goes to the kernel only where that changes nothing."""

import copy

import forks
import pytest
import torch
from dcnops.torch import swap
from routes import kernel_calls
from support import randomized
from torch.testing import assert_close

SHAPES = torch.tensor([(3, 5), (2, 4)])
SIZES = SHAPES.flip(1)[None, None, None, :, None, :]
READERS = (
    lambda tensor: torch.from_numpy(tensor.numpy()),
    lambda tensor: tensor.cpu().detach(),
    lambda tensor: torch.as_tensor(tensor, dtype=torch.double).float(),
    torch.zeros(1).new_tensor,
    copy.deepcopy,
)


class Layer(forks.RfDetrAttention):
    def __init__(self, locate):
        super().__init__()
        self.locate = locate

    def forward(self, tokens, anchors):
        steps = self.sampling_offsets(tokens[:, :5]).view(2, 5, 4, 2, 3, 2)
        where = self.locate(anchors[:, :, None, :, None], steps)
        logits = self.attention_weights(tokens[:, :5]).view(2, 5, 4, 6)
        return self.sample(tokens.view(2, 23, 4, 4), SHAPES, None, where, logits), where


def added_in_place(anchors, steps):
    where = anchors + steps / SIZES
    where[..., 0] += 0.1
    return where


@pytest.mark.parametrize(
    ("locate", "is_folded"),
    [
        (lambda anchors, steps: anchors + steps / SIZES, True),
        (lambda anchors, steps: anchors[:1, :, :, :1] + steps / SIZES.float(), True),
        (lambda anchors, steps: anchors + steps.mul_(2) / SIZES, False),
        (lambda anchors, steps: anchors + steps / SIZES.flip(-1), False),
        (lambda anchors, steps: anchors + steps / SIZES[..., :1], False),
        (lambda anchors, steps: anchors + steps / 8, False),
        (lambda anchors, steps: anchors + steps.div(SIZES, rounding_mode="floor"), False),
        (lambda anchors, steps: anchors[:, :1] + steps / SIZES, False),
        (lambda anchors, steps: anchors + (anchors / 9 + steps / SIZES), False),
        (lambda anchors, steps: torch.cat([anchors + steps / SIZES]).clamp(0, 1), False),
        (lambda anchors, steps: steps, False),
        (added_in_place, False),
    ],
)
@torch.no_grad()
def test_results_and_locations_stay_the_same(locate, is_folded):
    layer, inputs = randomized(Layer(locate)), (torch.randn(2, 23, 16), torch.rand(2, 5, 2, 2))
    expected, locations = layer(*inputs)
    with kernel_calls() as calls:
        actual, where = swap(swap(layer))(*inputs)
    ((_, (_, _, _, references, *_)),) = calls
    assert (references is not None) == is_folded
    assert_close(actual, expected)
    assert where.shape == locations.shape
    for read in READERS:
        assert torch.equal(read(where), locations)


def test_references_get_their_gradient_from_a_frozen_layer():
    layer = randomized(Layer(lambda anchors, steps: anchors + steps / SIZES)).requires_grad_(False)
    tokens, anchors = torch.randn(2, 23, 16), torch.rand(2, 5, 2, 2, requires_grad=True)
    expected = torch.autograd.grad(layer(tokens, anchors)[0].sum(), anchors)
    assert_close(torch.autograd.grad(swap(layer)(tokens, anchors)[0].sum(), anchors), expected)


@torch.no_grad()
def test_a_hook_gets_plain_offsets():
    layer, seen = swap(Layer(lambda anchors, steps: anchors + steps / SIZES)), []
    layer.sampling_offsets.register_forward_hook(lambda *given: seen.append(type(given[2])))
    layer(torch.randn(2, 23, 16), torch.rand(2, 5, 2, 2))
    assert seen == [torch.Tensor]
