import sys

import pytest

sys.modules["openvino_telemetry"] = None  # OpenVINO reports its use otherwise


@pytest.fixture(params=["package", "cmake"])
def compile_model(request):
    """With the extension that the package builds, or with the one that CMake built."""
    from routes import ROUTES

    return ROUTES[request.param]
