import pytest
from dcnops.openvino import _built_in
from routes import ROUTES


@pytest.fixture(params=ROUTES)
def compile_model(request, monkeypatch):
    """Either route, with our kernel for every convolution and Sample."""
    monkeypatch.setattr(_built_in, "_HAS_FAST_SAMPLING", False)
    return ROUTES[request.param]
