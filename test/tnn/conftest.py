import pytest
from running import BUILD, DEVICES


@pytest.fixture(params=DEVICES)
def device(request):
    if f"TNN_{request.param}_ENABLE:BOOL=ON" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip(f"this TNN was built without TNN_{request.param}_ENABLE=ON")
    return DEVICES[request.param]
