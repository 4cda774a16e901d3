"""Runs another project's operator beside its stand-in. Forks keep a name and change the maths."""

import enum
import functools
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ._private import is_called_by, is_exported
from ._samples import Settings, sample
from ._stand_ins import Operator, laid_out


class Verdict(enum.Enum):
    AGREES = "it agrees with the known operator"
    DIFFERS = "it gives other results than the known operator"
    FAILS = "it fails on a sample, and so cannot be checked"
    ABSENT = "it only hands its tensors to an extension, which does not run here"


@functools.cache
def probe(theirs: Operator, ours: Operator, settings: Settings, device: str = "cpu") -> Verdict:
    if is_called_by("importlib") and not (is_exported() or torch.compiler.is_compiling()):
        return _probe(theirs, ours, settings, device)  # Another thread could wait for that import.
    # A new thread is outside the caller's trace, autocast, profiler and swapped layer.
    verdicts: list[Verdict] = []
    thread = Thread(target=lambda: verdicts.append(_probe(theirs, ours, settings, device)))
    thread.start()
    thread.join()
    return verdicts[0]


def _probe(theirs: Operator, ours: Operator, settings: Settings, device: str) -> Verdict:
    verdict, watch = Verdict.FAILS, None
    with suppress(Exception):  # An operator can refuse a sample in any way.
        watch = _Watch(arguments := sample(settings, device))
        with watch:
            actual = theirs(*arguments)
        # A placeholder for an extension returns no tensor, or leaves the output as it was.
        if isinstance(actual, Tensor) and (actual.is_meta or actual.any()):
            verdict, originals = Verdict.DIFFERS, sample(settings, "cpu")
            expected = laid_out(ours, dict(settings).get("value"))(*originals)
            after, before = [actual, *_floats(arguments)], [expected, *_floats(originals)]
            torch.testing.assert_close(after, before, atol=1e-3, rtol=1e-3, check_device=False)
            return Verdict.AGREES
    return Verdict.ABSENT if verdict is Verdict.FAILS and watch and watch.is_idle else verdict


def _floats(values: list[Any]) -> list[Tensor]:
    return [x for x in values if isinstance(x, Tensor) and x.dtype == torch.float32]


class _Watch(TorchFunctionMode):
    """Clears new memory, and notes whether Python code makes values that it was not given."""

    def __init__(self, arguments: list[Any]) -> None:
        given = [x.flatten() for x in _floats(arguments) if x.is_cpu]
        self.known, self.is_idle = torch.cat([torch.arange(2.0, device="cpu"), *given]), True

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if _floats([result]) and "empty" in func.__name__:
            result.zero_()
        elif _floats([result]) and result.is_cpu and self.is_idle:
            self.is_idle = bool(torch.isin(result, self.known).all())
        return result
