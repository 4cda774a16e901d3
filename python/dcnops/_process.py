"""How our commands start and end. It imports nothing slow, as it comes first."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator


def prepare() -> None:
    """Call it before the slow imports, in which Ctrl-C would give a traceback."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):  # stderr escapes what it cannot encode already
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when ONNX Runtime is imported
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO does without


@contextlib.contextmanager
def cleaning_up() -> Iterator[None]:
    """Within it, Ctrl-C and SIGTERM unwind the stack, which removes what is half written."""
    fatal = [s for s in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(s) == signal.SIG_DFL]
    try:
        for each in fatal:
            signal.signal(each, lambda number, frame: sys.exit(128 + number))
        yield
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
