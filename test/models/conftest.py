import pytest
import torch


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the exhaustive tests")


def pytest_runtest_setup(item):
    if item.get_closest_marker("exhaustive") and not item.config.getoption("--all"):
        pytest.skip("runs with --all")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[False, True], ids=["torchscript", "dynamo"])
def dynamo(request):
    return request.param
