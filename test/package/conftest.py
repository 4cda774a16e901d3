import shutil

import pytest
from tools import ROOT, TOOLS, Consumer, configure, run


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the exhaustive tests")


def pytest_runtest_setup(item):
    if item.get_closest_marker("exhaustive") and not item.config.getoption("--all"):
        pytest.skip("needs --all")


@pytest.fixture
def checkout(tmp_path):
    """The working tree as a fresh repository, which a test may change."""
    copy = tmp_path / "dcnops"
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--message=Snapshot")
    return copy


@pytest.fixture
def configured(checkout):
    build = checkout / "build"
    configure(checkout, build, DCNOPS_BUILD_TESTS="OFF", CMAKE_PREFIX_PATH=TOOLS)
    return build


@pytest.fixture
def prefix(checkout, configured, tmp_path):
    """An installation that has been moved, and whose source is gone."""
    run("cmake", "--install", configured, "--prefix", tmp_path / "original")
    shutil.rmtree(checkout)
    return (tmp_path / "original").rename(tmp_path / "moved prefix")


@pytest.fixture
def consumer(tmp_path):
    return Consumer(tmp_path)
