"""The adapter keeps to the table of node cases, and reports what is wrong with a file."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from node_cases import REFUSED, VALID
from node_models import assert_close, normal, reference
from running import DEVICES, TnnError, by_hand, run_tnn

NAIVE = DEVICES["CPU"]


@pytest.mark.parametrize("case", VALID, ids=str)
def test_a_valid_node_runs(case, tmp_path):
    path, feeds = by_hand(case.model, case.feeds, tmp_path)
    assert_close(run_tnn(path, NAIVE, feeds)[0], reference(case.model)(case.feeds))


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_a_wrong_node_is_refused_by_name(case, tmp_path):
    path, feeds = by_hand(case.model, case.feeds, tmp_path)
    with pytest.raises(TnnError, match=rf"dcnops\.\w+ 'the_layer': .*({case.error})"):
        run_tnn(path, NAIVE, feeds)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pads=", "pads ", "each must be name=value, but one is pads"),
        ("pads=", "pads=1 pads=", "pads: is given twice"),
        ("1:1:1:1", "1:1:1:", "pads: must hold whole numbers"),
        ("1:1:1:1", "99999999999999999999", "pads: must hold whole numbers"),
        ("5 1 X offset mask W B y", "3 1 X offset mask y", "W: is missing"),
        ("5 1 X offset mask W B y", "5 2 X offset mask W B y z", "one output"),
    ],
)
def test_a_damaged_line_is_refused(old, new, message, tmp_path):
    path, feeds = by_hand(VALID[0].model, VALID[0].feeds, tmp_path)
    proto = path.with_suffix(".tnnproto")
    proto.write_text(proto.read_text().replace(old, new))
    with pytest.raises(TnnError, match=f"'the_layer': .*{message}"):
        run_tnn(path, NAIVE, feeds)


def test_a_wrong_shape_fails_the_reshape(device, tmp_path):
    path, feeds = by_hand(VALID[0].model, VALID[0].feeds, tmp_path)
    with pytest.raises(TnnError, match=r"'the_layer': offset: .* must be \[1, 18, 5, 7\]"):
        run_tnn(path, device, feeds, feeds | {"X": normal(1, 4, 5, 7)})


def test_weights_that_are_an_input_may_change(device, tmp_path):
    path, feeds = by_hand(VALID[0].model, VALID[0].feeds, tmp_path)
    doubled = feeds | {name: 2 * feeds[name] for name in ("W", "B")}
    first, second = run_tnn(path, device, feeds, doubled)
    assert_close(first, reference(VALID[0].model)(VALID[0].feeds))
    assert_close(second, 2 * first)


def test_a_stored_model_runs(device, tmp_path):
    """Users hold files like these: never change them."""
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    arrays = np.load(tmp_path / "network.npz")
    assert_close(run_tnn(tmp_path / "network", device, {"x": arrays["x"]})[0], arrays["y"])
