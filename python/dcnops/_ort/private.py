"""Every use of ONNX Runtime's private names. It imports nothing until it is called."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from dcnops._errors import ModelError

# ONNX Runtime calls this method from its constructor, from `set_providers`, and when it falls back
# to other providers. So all of them are served, and the session keeps the caller's own model.
_CREATE = "_create_inference_session"


class MissingRuntime(ModelError):
    """ONNX Runtime is not installed, or not in a version that will do."""


class Creation:
    """One call with which a session makes its native part."""

    def __init__(self, session: Any, providers: Any, *rest: Any, **named: Any) -> None:
        self.session, self.providers, self._rest, self._named = session, providers, rest, named
        self._where = _get(session, "_model_path"), _get(session, "_model_bytes")
        self.source = self._where[1] if self._where[0] is None else os.fsdecode(self._where[0])
        self.options = _get(session, "_sess_options_initial")

    def start(self, model: bytes | str, options: Any) -> Sequence[str]:
        """Makes it as ONNX Runtime would, and returns the providers that it got."""
        session, where = self.session, (None, model) if isinstance(model, bytes) else (model, None)
        session._model_path, session._model_bytes = where
        session._sess_options = options
        try:
            getattr(stock_session(), _CREATE)(session, self.providers, *self._rest, **self._named)
        finally:
            session._model_path, session._model_bytes = self._where
        return session.get_providers()

    def show(self, options: Any) -> None:
        """Sets what `get_session_options` returns."""
        self.session._sess_options = options


def installed() -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise MissingRuntime("this needs ONNX Runtime: pip install onnxruntime") from None
    return onnxruntime


@functools.cache
def stock_session() -> Any:
    """ONNX Runtime's session class, out of the reach of `intercept`."""
    base = installed().InferenceSession
    return type("Stock", (base,), {_CREATE: _get(base, _CREATE)})


def intercept(session_class: type, create: Callable[[Creation], None] | None) -> None:
    """Has `create` make the sessions of this class; or with None, ONNX Runtime again."""
    stock = getattr(stock_session(), _CREATE)
    setattr(
        session_class, _CREATE, (lambda *a, **k: create(Creation(*a, **k))) if create else stock
    )


def kernel_definitions() -> Any:
    return _get(installed(), "capi.onnxruntime_pybind11_state.get_all_opkernel_def")()


def options_after_loading(options: Any, model: bytes) -> Any:
    """The copy that a session takes. It is never initialized, so no provider starts and nothing
    is saved."""
    load = _get(installed(), "capi._pybind_state.InferenceSession")
    return load(options, model, False, False).session_options


def _get(owner: Any, name: str) -> Any:
    try:
        return functools.reduce(getattr, name.split("."), owner)
    except AttributeError:
        raise MissingRuntime(
            f"dcnops needs {name}, which ONNX Runtime {installed().__version__} lacks. It is "
            "tested with 1.17 to 1.32: install one of those, or update dcnops"
        ) from None
