"""A drop-in for ONNX Runtime's session."""

import os
from typing import Any

import onnx

try:
    import onnxruntime
except ModuleNotFoundError as error:
    if error.name != "onnxruntime":
        raise
    raise ModuleNotFoundError(
        "dcnops needs ONNX Runtime to run a model: pip install onnxruntime "
        "(or onnxruntime-gpu, or onnxruntime-openvino)",
        name=error.name,
    ) from None

from dcnops.conversion import converted_source
from dcnops.runtime import register


class InferenceSession(onnxruntime.InferenceSession):
    """ONNX Runtime's session, with the plug-in registered and the model converted in memory."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str] | onnx.ModelProto,
        sess_options: onnxruntime.SessionOptions | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        options = register(sess_options or onnxruntime.SessionOptions())
        source = converted_source(path_or_bytes)
        if isinstance(source, onnx.ModelProto):  # such as the result of `convert`
            source = source.SerializeToString()
        super().__init__(source, options, *args, **kwargs)
