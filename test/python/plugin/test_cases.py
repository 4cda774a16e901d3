"""The plug-in keeps to the table of node cases."""

import pytest
from node_cases import REFUSED, VALID

from .layers import ERRORS, load


@pytest.mark.parametrize("case", VALID, ids=str)
def test_a_valid_node_runs(case):
    (y,) = load(case.model).run(None, case.feeds)
    assert list(y.shape) == case.output


@pytest.mark.parametrize("case", [case for case in REFUSED if not case.misspelt], ids=str)
def test_a_wrong_node_is_refused(case):
    with pytest.raises(ERRORS, match=f"dcnops: .*'y': .*({case.error})"):
        load(case.model).run(None, case.feeds)
