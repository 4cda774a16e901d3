"""The adapter keeps to the table of node cases."""

import pytest
from node_cases import REFUSED, VALID
from support import MnnError, check, run_mnn, to_mnn


@pytest.mark.parametrize("case", VALID, ids=str)
def test_a_valid_node_runs(case, tmp_path):
    check(case.model, to_mnn(case.model, tmp_path), case.feeds)


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_a_wrong_node_is_refused(case, tmp_path):
    with pytest.raises(MnnError, match=rf"dcnops: \w+: .*({case.error})"):
        run_mnn(to_mnn(case.model, tmp_path), case.feeds)
