import os

# ONNX Runtime's reports would leave the machine, and their queue blurs the memory figures.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
