"""Decides, for each call in a swapped layer, between its own operator and our stand-in."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from dcnops._errors import warn

from . import _native
from ._node import is_recorded, report_fallback
from ._private import is_exported, is_transformed
from ._probe import Verdict, probe
from ._samples import Settings, setting_of
from ._stand_ins import Operator, laid_out


class Replacement:
    """The stand-in serves for our kernel and our nodes, and where their operator cannot run.

    `roles` are those of the arguments. Without them, the operator is torchvision's and is not
    probed. `layout` is that of attention's value.
    """

    def __init__(
        self, theirs: Operator, ours: Operator, roles: Sequence[str] = (), layout: str = "tokens"
    ) -> None:
        self.theirs, self.ours = theirs, laid_out(ours, layout)
        self.roles, self.layout = roles, layout
        self.is_autograd = theirs.__name__ == "apply"
        self.name = name = (cast(Any, theirs).__self__ if self.is_autograd else theirs).__name__
        self.signature = inspect.signature(theirs) if roles and not self.is_autograd else None
        passes = [Verdict.AGREES, *[Verdict.ABSENT] * self.is_autograd]

        @functools.cache
        def check(settings: Settings) -> bool:
            if (verdict := probe(theirs, ours, settings)) not in passes:
                reason = Verdict.FAILS if verdict is Verdict.ABSENT else verdict
                warn(f"swap left {name} at one layer's settings ({reason.value})")
            return verdict in passes

        def runs(settings: Settings, device: str) -> bool:
            return probe(theirs, ours, settings, device) in (Verdict.AGREES, Verdict.DIFFERS)

        # torch.compile runs these as it traces. It takes only plain functions of constants.
        self.agrees = torch.compiler.assume_constant_result(lambda settings: check(settings))
        self.runs = torch.compiler.assume_constant_result(runs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.signature:  # Their names and their defaults need not be ours.
            bound = self.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        operator = self.theirs if self._keeps_theirs([*args, *kwargs.values()]) else self.ours
        return operator(*args, **kwargs)

    def _keeps_theirs(self, arguments: list[Any]) -> bool:
        tensors = [x for x in arguments if isinstance(x, Tensor) and x.is_floating_point()]
        if not tensors or any(isinstance(x, torch.fx.Proxy) for x in arguments):
            return True
        settings = self._settings(arguments)
        if settings and not self.agrees(settings):
            return True
        if is_recorded():
            return tensors[0].dtype == torch.float64 and not self.is_autograd  # No node takes it.
        reason = _native.obstacle(tensors)
        if reason is None or not self._can_run(tensors, settings):
            return False
        report_fallback(self.name, reason)
        return True

    def _can_run(self, tensors: list[Tensor], settings: Settings) -> bool:
        is_cpu, is_compiling = tensors[0].is_cpu, torch.compiler.is_compiling()
        is_eager = not (is_exported() or is_compiling or is_transformed())
        if is_cpu and is_eager and (not self.roles or any(x.dtype.itemsize < 4 for x in tensors)):
            return False  # Ours computes in float32, and keeps a NaN from torchvision's kernel.
        if self.is_autograd:  # No tracer sees into an extension.
            is_opaque = is_exported() or (is_cpu and not is_eager)
            return not is_opaque and self.runs(settings, str(tensors[0].device))
        # A compiler's tensors hold no values, just as those on the meta device.
        return not (settings and is_compiling) or self.runs(settings, "meta")

    def _settings(self, arguments: list[Any]) -> Settings:
        if not self.roles:
            return ()
        roles = [*self.roles, *[""] * len(arguments)][: len(arguments)]
        pairs = zip(roles, arguments, strict=True)
        return tuple([(r, self.layout if r == "value" else setting_of(r, x)) for r, x in pairs])
