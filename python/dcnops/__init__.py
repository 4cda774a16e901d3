"""Deformable convolution and attention for ONNX Runtime on CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dcnops.errors import ModelError
from dcnops.runtime import library_path, register

if TYPE_CHECKING:
    from dcnops.benchmark import bench
    from dcnops.conversion import convert
    from dcnops.inspection import inspect
    from dcnops.session import InferenceSession, accelerate
    from dcnops.verification import verify

__all__ = [
    "InferenceSession",
    "ModelError",
    "accelerate",
    "bench",
    "convert",
    "inspect",
    "library_path",
    "register",
    "verify",
]

# Imported on first use, so that `register` and `library_path` load neither onnx nor onnxruntime.
_MODULES = {
    "InferenceSession": "session",
    "accelerate": "session",
    "bench": "benchmark",
    "convert": "conversion",
    "inspect": "inspection",
    "verify": "verification",
}

if not TYPE_CHECKING:  # a type checker would take every misspelt name for an attribute

    def __getattr__(name: str) -> Any:
        if name in ("numpy", "openvino", "torch"):
            return import_module(f"dcnops.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'dcnops' has no attribute {name!r}")
        return getattr(import_module(f"dcnops.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
