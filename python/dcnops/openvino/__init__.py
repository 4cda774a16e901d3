"""OpenVINO's compiled CPU model, with dcnops's operators in it."""

# The first import checks OpenVINO's presence and release.
from dcnops.openvino import _release  # noqa: F401
from dcnops.openvino._compiling import compile_model

__all__ = ["compile_model"]
