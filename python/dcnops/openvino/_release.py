"""Importing this fails unless an OpenVINO that the adapter supports is installed."""

import re

try:
    import openvino
except ModuleNotFoundError as error:
    if error.name != "openvino":
        raise
    raise ModuleNotFoundError(
        'dcnops.openvino needs OpenVINO: pip install "dcnops[openvino]"', name=error.name
    ) from None

OLDEST = (2025, 1)  # as in pyproject.toml

_installed = openvino.__version__.partition("-")[0]
if tuple(map(int, re.findall(r"\d+", _installed)[:2])) < OLDEST:
    raise ImportError(
        f"dcnops.openvino needs OpenVINO {OLDEST[0]}.{OLDEST[1]} or later, but {_installed} is "
        'installed: pip install --upgrade "dcnops[openvino]"'
    )
