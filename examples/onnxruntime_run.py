"""Runs a model on inputs of ones: python onnxruntime_run.py MODEL"""

import sys

import dcnops
import numpy as np
import onnxruntime

if len(sys.argv) != 2:
    sys.exit(__doc__)

options = onnxruntime.SessionOptions()
dcnops.register(options)  # the only line that dcnops needs
session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])

feeds = {}
for given in session.get_inputs():
    shape = [size if isinstance(size, int) else 1 for size in given.shape]
    feeds[given.name] = np.ones(shape, np.float32)
name = session.get_outputs()[0].name
(output,) = session.run([name], feeds)
print(f"{name}:", *(f"{value:g}" for value in output.flat[:8]))
