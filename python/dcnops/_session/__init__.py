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
from dcnops._ort import option_copies, private
from dcnops._ort.plugin import library_path
from dcnops._session.opening import Opening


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


private.intercept(
    InferenceSession, lambda c: _create(c, c.session._precision, c.session._keep_full)
)


class Acceleration:
    """What `accelerate` returns. Leaving a `with` block on it calls `undo`."""

    def undo(self) -> None:
        """Makes later sessions stock ones again. Those that are open stay as they are."""
        private.intercept(onnxruntime.InferenceSession, None)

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
    private.intercept(onnxruntime.InferenceSession, lambda creation: _create(creation, precision))
    return Acceleration()


def _create(
    creation: private.Creation, precision: str | None, keep_full: Sequence[str] = ()
) -> None:
    opening = Opening(creation.start, creation.source, creation.options, precision, keep_full)
    try:
        opening.run(creation.providers)
    except ModelError:
        creation.session.disable_fallback()  # or it would be taken for a provider's failure
        raise
    if opening.has_own_options:  # `get_session_options` is to show the caller's
        creation.show(option_copies.copy(opening.given))
