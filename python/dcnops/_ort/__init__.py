"""ONNX Runtime: the plug-in, sessions on the CPU, and what it can run."""
