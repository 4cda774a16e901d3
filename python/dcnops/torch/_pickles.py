"""Opens the swapped models that earlier releases pickled. test/compatibility stores some.

A pickle names classes and functions. These still hold their place, and must keep it: the layers of
`_modules`, the public names of `_stand_ins`, `_older_keys._rename_for_child`, `_ultralytics._fuse`,
and `Swapped`, `Held` and `_run` of `_layers`. The others are below.
"""

import sys
from types import ModuleType
from typing import Any

from torch import nn

from . import _switches
from ._layers import swap_layer
from ._modules import DeformConv2d
from ._stand_ins import Operator

DeformConv2d.precision = "full"  # At first, layers had none.


def _was_in(module: str) -> Any:
    def restore(function: Operator) -> Operator:
        function.__module__ = name = f"{__package__}.{module}"
        setattr(sys.modules.setdefault(name, ModuleType(name)), function.__name__, function)
        return function

    return restore


@_was_in("_swap")
def _run(*args: Any, **kwargs: Any) -> Any:
    """A layer's `forward` was a partial of this, with its precision, class and bound method."""
    return _switches.run(*args, **kwargs)


@_was_in("_swap")
def _run_swapped(*args: Any, **kwargs: Any) -> Any:
    return _switches.run("full", *args, **kwargs)


@_was_in("_deferred")
def _defer(*_: object) -> None:
    """A forward hook on `sampling_offsets`, which now changes nothing."""


@_was_in("_stand_ins")
def if_bilinear(ours: Operator, theirs: Operator, /, *args: Any, **kwargs: Any) -> Any:
    method = args[5] if len(args) > 5 else kwargs.get("method", "default")
    return (ours if method == "default" else theirs)(*args, **kwargs)


def upgrade(module: nn.Module) -> None:
    """Gives a layer of an earlier release the present form."""
    old: Any = vars(module).get("forward")
    if getattr(old, "func", None) in (_run, _run_swapped):
        module.forward = inner = old.__wrapped__
        if getattr(inner, "__self__", None) is module and old.__name__ == "forward":
            del vars(module)["forward"]
        swap_layer(module, old.args[0] if old.func is _run else "full")
