"""Seeded random models: the converted one equals the original, or is refused with a reason.

DCNOPS_TRIALS=1000 runs more of them.
"""

import os
import warnings

import dcnops
import numpy as np
import pytest

from ..building import Graph, assert_close, our_nodes, run
from ..layers import Aggregation, Attention, Convolution
from .test_folds import ACTIVATIONS, normalize


def random_layer(g):
    def pick(low, high, count=None):
        numbers = g.random.integers(low, high + 1, count).tolist()
        return tuple(numbers) if count else numbers

    kernel, stride, pad, dilation = pick(1, 3, 2), pick(1, 3, 2), pick(0, 2, 2), pick(1, 2, 2)
    common = {"batch": pick(1, 3), "extent": pick(5, 9, 2)}
    kind = g.random.choice(["node", "gathers", "dcnv3", "attention"])
    if kind == "attention":
        levels = [pick(1, 6, 2) for _ in range(pick(1, 4))]
        return Attention(g, levels, *pick(1, 4, 4)).as_grid_sample()
    if kind == "dcnv3":
        scale, group = g.random.choice([0.5, 1.0, 1.5, 2.0]), pick(1, 4)
        layer = Aggregation(g, kernel, stride, pad, dilation, scale, group=group, **common)
        return layer.as_grid_sample(softmax=pick(0, 1))
    pads = pick(0, 2, 4) if kind == "node" else pad * 2
    layer = Convolution(g, kernel, stride, pads, dilation, pick(1, 3), pick(1, 4), **common)
    y = layer.standard() if kind == "node" else layer.as_gathers(pick(0, 1), pick(0, 1))
    return normalize(g, y) if pick(0, 1) else y


def change_a_constant(g):
    tensor = g.proto.initializer[int(g.random.integers(len(g.proto.initializer)))]
    array = np.frombuffer(tensor.raw_data, np.float32 if tensor.data_type == 1 else np.int64).copy()
    array[g.random.integers(array.size)] += 1
    tensor.raw_data = array.tobytes()


@pytest.mark.filterwarnings("ignore:.*left as it is")
@pytest.mark.parametrize("seed", range(int(os.environ.get("DCNOPS_TRIALS", 48))))
def test_conversion_keeps_the_result(seed):
    g, changed = Graph(seed=seed), seed % 2
    y = random_layer(g)
    activation = g.random.choice([name for name in ACTIVATIONS if "node" not in name])
    y = g.Add(ACTIVATIONS[activation](g, y), g.input("shortcut", g.noise(1)))
    if changed:
        change_a_constant(g)
    model = g.model(y)
    with warnings.catch_warnings(record=True) as reasons:
        warnings.simplefilter("always")
        converted = dcnops.convert(model)
    assert len(our_nodes(converted)) == 1 or (changed and reasons)
    try:
        expected = run(model, g.feeds)
    except Exception:  # the change broke the original, which leaves nothing to compare with
        assert changed
        return
    assert_close(run(converted, g.feeds), expected)
    standard = dcnops.convert(converted, target="standard", opset=int(g.random.choice([18, 19])))
    assert_close(run(standard, g.feeds, plugin=False), expected)
