import pytest


@pytest.fixture
def stem(tmp_path):
    return tmp_path / "model"
