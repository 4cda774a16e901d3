"""The tool's errors, and safe printing of text that came from a model file."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import cast


class ModelError(ValueError):
    """A model, file or option that cannot be used. The message is one line naming the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(plain(message))


class UsageError(ModelError):
    """A mistake that a session does not pass over by running the model as it is."""


class Refusal(Exception):
    """Why one site cannot be rewritten. The rest of the model may still be."""


class Fault(RuntimeError):
    """A mistake in dcnops itself, and not in the model."""


@contextlib.contextmanager
def named_step(name: str) -> Iterator[None]:
    """Turns what was not meant to be raised into a `Fault` that says where it happened."""
    try:
        yield
    except (ModelError, Fault, MemoryError, OSError, Warning):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {summary(error.__cause__ or error)}"
        raise Fault(plain(f"a fault in dcnops, in its pass '{name}' ({cause})")) from error


def plain(text: object) -> str:
    """`text` with control characters escaped, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def summary(error: BaseException) -> str:
    """Another library's message on one line."""
    return " ".join(str(error).split())[:400] or type(error).__name__


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning at the line that called into dcnops, or into ONNX Runtime's session."""
    level, frame = 1, cast(FrameType | None, sys._getframe())
    while frame and frame.f_globals.get("__name__", "").startswith(("dcnops.", "onnxruntime.capi")):
        level, frame = level + 1, frame.f_back
    warnings.warn(plain(message), category, stacklevel=level)
