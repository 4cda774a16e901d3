"""The method of `./dev test models --bench`, on a clock that the calls themselves advance."""

from itertools import groupby
from types import SimpleNamespace

import pytest

import bench


@pytest.mark.parametrize(("turns", "seconds"), [(20, 0), (1, 3)])
def test_a_slow_spell_does_not_skew_the_ratio(monkeypatch, turns, seconds):
    now, order = 0, []

    def call(cost):
        nonlocal now
        now += cost * (2 if now < 1.5 else 1)
        order.append(cost)

    monkeypatch.setattr(bench, "time", SimpleNamespace(perf_counter=lambda: now))
    best = bench.fastest_in_turns([lambda: call(0.06), lambda: call(0.02)], turns, seconds)
    assert best == pytest.approx([60, 20])
    assert len([*groupby(order)]) >= 2 * 20
