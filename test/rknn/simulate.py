"""Builds a model as docs/edge.md does, and runs it in the simulator, in the toolkit's environment.

python simulate.py SETTINGS reads model.onnx and input.npy, and writes outputs.npz. SETTINGS is
JSON: the keywords of the page's `build`, and further `rules` to disable.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

PAGE = (Path(__file__).parents[2] / "docs" / "edge.md").read_text()

settings, page = json.loads(sys.argv[1]), {}
exec(*re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), page)
page["RULES"] += settings.pop("rules", [])
rknn = page["build"]("model.onnx", **settings)
assert rknn.init_runtime() == 0
np.savez("outputs.npz", *rknn.inference([np.load("input.npy")], data_format=["nchw"]))
