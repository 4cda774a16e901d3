"""For every input that a model runs, the converted one gives the same shapes and values.

`python -m promise` runs more seeds. With DCNOPS_TEST_ALL=1 there are four times as many here.
"""

import os
from collections import Counter

import numpy as np
import pytest
from tool.building import Graph

from .generator import FAMILIES, Case
from .reference import Reference

BLOCK, BLOCKS = 25, 32 if os.environ.get("DCNOPS_TEST_ALL") else 8


@pytest.mark.parametrize("first", range(0, BLOCK * BLOCKS, BLOCK))
def test_seeded_graphs_agree_with_stock(first):
    outcomes = [Case(seed).check() for seed in range(first, first + BLOCK)]
    assert not (faulty := [str(each) for each in outcomes if each.faults]), "\n".join(faulty)
    counts = sum((each.counts for each in outcomes), Counter())
    assert counts["graphs"] > BLOCK / 2 and counts["runs"] > 3 * BLOCK and counts["fused"]


@pytest.mark.parametrize(
    ("seed", "mutation"),
    [
        (428, "defaults: ['offset', 'mask']"),  # they keep their size when their namesakes grow
        (9213, "overridable: constant22"),  # it decides a shape, across a change of opset
        (9417, "clamp: Reshape68.0"),  # the budget ends in the search for the miss's cause
    ],
)
def test_rare_graphs(seed, mutation):
    outcome = Case(seed).check()
    assert mutation in outcome.title and not outcome.faults, str(outcome)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_error_of_one_percent_is_caught(family):
    random = np.random.default_rng(0)
    subject = FAMILIES[family](random)
    reference, feeds = Reference(subject.model), next(subject.trials(random)).feeds
    expected = reference.answer(feeds)
    assert reference.judge([1.00001 * each for each in expected], expected, feeds) is None
    assert reference.judge([1.01 * each for each in expected], expected, feeds)[0] == "values"


def test_a_step_excuses_only_the_element_beside_it():
    g = Graph(17)
    x = g.input("x", np.array([0.99999994, 0.25], np.float32))
    reference = Reference(g.model(g.Floor(g.Mul(x, 3.0))))
    (expected,) = reference.answer(g.feeds)
    for wrong, is_excused in (([1, 0], True), ([0, 1], False)):
        found = reference.judge([expected + np.float32(wrong)], [expected], g.feeds)
        assert (found is None) == is_excused
