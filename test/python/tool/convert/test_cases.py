"""The tool keeps to the table of node cases, and its readings to the plug-in's values."""

import dcnops
import pytest
from node_cases import REFUSED, VALID

from ..building import assert_computes, run


@pytest.mark.parametrize("case", VALID, ids=str)
def test_a_valid_node_is_read_as_the_plugin_reads_it(case):
    (site,) = dcnops.inspect(case.model).sites
    assert list(site.output_shape) == case.output
    assert_computes(case.model, case.feeds, run(case.model, case.feeds))


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_a_wrong_node_is_refused(case):
    with pytest.raises(dcnops.ModelError, match=rf"'y' \(.*?\): .*({case.error})"):
        dcnops.convert(case.model)
