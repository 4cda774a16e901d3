import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def packages():
    """The folder in which test/python/run has put `source`, a git repository, and `dist`."""
    if "DCNOPS_TEST_PACKAGES" not in os.environ:
        pytest.skip("run by ./dev test python, which builds the wheel")
    return Path(os.environ["DCNOPS_TEST_PACKAGES"])


@pytest.fixture(scope="session")
def wheel(packages):
    (path,) = (packages / "dist").glob("*.whl")
    return path
