"""A stand-in for ONNX Runtime's session, and `accelerate`, which makes every session one."""

import os
from collections.abc import Sequence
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

from dcnops._convert import precisions
from dcnops._errors import ModelError
from dcnops._ort import cpu_session
from dcnops._ort.plugin import library_path
from dcnops._session import options
from dcnops._session.opening import Opening, Source

# ONNX Runtime calls this method from its constructor, from `set_providers`, and when it falls back
# to other providers. So all of them are served, and the session keeps the caller's own model.
_create_stock = cpu_session.stock_session()._create_inference_session


class InferenceSession(onnxruntime.InferenceSession):
    """ONNX Runtime's session, with the plug-in registered and the model converted in memory.

    It takes ONNX Runtime's arguments, and `precision` and `keep_full` as `convert` does.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str] | onnx.ModelProto,
        sess_options: onnxruntime.SessionOptions | None = None,
        *args: Any,
        precision: str | None = None,
        keep_full: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        precisions.check(precision)
        self._precision, self._keep_full = precision, keep_full
        if isinstance(path_or_bytes, onnx.ModelProto):  # such as the result of `convert`
            path_or_bytes = path_or_bytes.SerializeToString()
        super().__init__(path_or_bytes, sess_options, *args, **kwargs)

    def _create_inference_session(self, providers: Any, *rest: Any, **named: Any) -> None:
        _create(self, self._precision, self._keep_full, providers, *rest, **named)


class Acceleration:
    """What `accelerate` returns. Leaving a `with` block on it calls `undo`."""

    def undo(self) -> None:
        """Makes later sessions stock ones again. Those that are open stay as they are."""
        onnxruntime.InferenceSession._create_inference_session = _create_stock

    def __enter__(self) -> "Acceleration":
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def accelerate(*, precision: str | None = None) -> Acceleration:
    """Makes every later `onnxruntime.InferenceSession` of this process behave as ours does.

    The class itself is changed, so it also holds for code that has imported or subclassed it.
    A second call changes only the precision.
    """
    precisions.check(precision)
    library_path()  # a missing plug-in fails here, and not inside some other library

    def create(session: Any, providers: Any, *rest: Any, **named: Any) -> None:
        _create(session, precision, (), providers, *rest, **named)

    onnxruntime.InferenceSession._create_inference_session = create
    return Acceleration()


def _create(
    session: Any,
    precision: str | None,
    keep_full: Sequence[str],
    providers: Any,
    *rest: Any,
    **named: Any,
) -> None:
    path, content = session._model_path, session._model_bytes

    def start(model: Source, chosen: onnxruntime.SessionOptions | None) -> Sequence[str]:
        where = (None, model) if isinstance(model, bytes) else (model, None)
        session._model_path, session._model_bytes = where
        session._sess_options = chosen
        try:
            _create_stock(session, providers, *rest, **named)
        finally:
            session._model_path, session._model_bytes = path, content
        return session.get_providers()

    source = content if path is None else os.fsdecode(path)
    opening = Opening(start, source, session._sess_options_initial, precision, keep_full)
    try:
        opening.run(providers)
    except ModelError:
        session.disable_fallback()  # or ONNX Runtime would take it for a provider's failure
        raise
    if opening.has_own_options:  # `get_session_options` is to show the caller's
        session._sess_options = options.copy(opening.given)
