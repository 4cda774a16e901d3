"""A known layer in many seeded spellings, through the usual optimisers, becomes one node each time.

With `./dev test python --all`, or DCNOPS_TEST_ALL=1, there are four times as many.
"""

import itertools
import os
import warnings

import dcnops
import numpy as np
import pytest

from ..building import assert_not_fused, op_types, our_nodes, run
from ..optimisers import EXACT, ROUNDING
from ..speller import Speller
from ..spellings import LAYERS, SAMPLERS

ROUNDS = 4 if os.environ.get("DCNOPS_TEST_ALL") else 1
NODES = {
    "convolution": {"DeformableConv", "DCNv2"},
    "dcnv3": {"DCNv3"},
    "attention": {"DeformableAttention", "DeformableAttentionFromOffsets"},
}
# Stock ONNX Runtime, which the optimisers use, lacks mmdeploy's node.
STANDARD = [sampler for sampler in SAMPLERS if sampler != "mmdeploy"]
FLAWS = {
    "GridSample": ["nearest", "reflection", "corners", "shift", "leak"],
    "GatherND": ["shares", "difference", "shift", "relu"],
}


def seeded(*options):
    return [(seed, *case) for seed, case in enumerate(list(itertools.product(*options)) * ROUNDS)]


# Two of these quantise coordinates too, which leaves too few bits for a window.
OPTIMISED = [
    (seed, kind, name)
    for seed, kind, name in seeded(LAYERS, [*EXACT, *ROUNDING])
    if kind == "attention" or name not in ("static", "operators")
]


def error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def optimised(case, name):
    model = (EXACT | ROUNDING)[name](case.spelled, case.feeds)
    return model, [run(model, feeds) for feeds in case.feeds]


def assert_same_answer(case):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        result = dcnops.convert(case.spelled, target="plugin")
    for feeds in case.feeds:
        assert error(run(result, feeds), run(case.spelled, feeds)) < 1e-4
    return result


def converted(model, kind):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        result = dcnops.convert(model, target="plugin")
    (node,) = our_nodes(result)
    assert node.op_type in NODES[kind]
    assert not {"GridSample", "GatherND", "GatherElements", "Floor"} & set(op_types(result))
    return result


@pytest.mark.parametrize(("seed", "kind", "sampler"), seeded(LAYERS, SAMPLERS))
def test_each_sampler(seed, kind, sampler):
    speller = Speller(seed, sampler=sampler, dynamic=seed % 4 == 0)
    case = LAYERS[kind](speller)
    model = converted(case.spelled, kind)
    for feeds in case.feeds:
        assert error(run(model, feeds), run(case.as_node, feeds)) < 1e-4
    if kind == "attention":
        is_folded = "DeformableAttentionFromOffsets" in op_types(model)
        assert is_folded == (speller.choices["locations"] != "given")


@pytest.mark.parametrize(("seed", "kind", "name"), OPTIMISED)
def test_after_an_optimiser(seed, kind, name):
    """A rounded model must not come out further from the exact one than it was."""
    choices = {"sampler": STANDARD[seed % len(STANDARD)], "dynamic": seed % 5 == 0}
    if name in ROUNDING:
        choices |= {"casts": False, "double": False, "split": ("Split", "Slice")[seed % 2]}
    if name in ("static", "operators"):
        choices |= {"sampler": "GridSample", "grid": "each"}
    case = LAYERS[kind](Speller(1000 + seed, **choices))
    model, outputs = optimised(case, name)
    model = converted(model, kind)
    for feeds, before in zip(case.feeds, outputs, strict=True):
        exact = run(case.as_node, feeds)
        allowed = 3 * error(before, exact) if name in ROUNDING else 0
        assert error(run(model, feeds), exact) < 1e-4 + allowed


@pytest.mark.parametrize(
    ("seed", "kind", "flawed"),
    seeded(LAYERS, [(sampler, flaw) for sampler, flaws in FLAWS.items() for flaw in flaws]),
)
def test_a_near_miss_keeps_its_answer(seed, kind, flawed):
    sampler, flaw = flawed
    speller = Speller(2000 + seed, flaw, sampler=sampler, dynamic=False, lerp=False)
    case = LAYERS[kind](speller)
    if flaw in ("corners", "shift", "relu"):  # which are other points, or other layers
        assert_same_answer(case)
    else:
        assert_not_fused(case.spelled, "")


def test_a_convolution_with_one_point_out_of_place_keeps_it_there():
    case = LAYERS["convolution"](Speller(3000, "window", sampler="GridSample"))
    assert NODES["convolution"] & op_types(assert_same_answer(case)).keys()


def test_a_weighted_window_with_one_point_out_of_place_is_not_fused():
    model = LAYERS["dcnv3"](Speller(3001, "window", sampler="GridSample")).spelled
    assert_not_fused(model, "its points do not start in a regular")
