"""Deformable convolution and attention for ONNX Runtime on CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dcnops._errors import ModelError
from dcnops._ort.plugin import library_path, register

if TYPE_CHECKING:
    from dcnops._convert.pipeline import convert
    from dcnops._session import InferenceSession, accelerate
    from dcnops._tools.benchmark import bench
    from dcnops._tools.inspection import inspect
    from dcnops._tools.verification import verify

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
    "InferenceSession": "_session",
    "accelerate": "_session",
    "bench": "_tools.benchmark",
    "convert": "_convert.pipeline",
    "inspect": "_tools.inspection",
    "verify": "_tools.verification",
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
