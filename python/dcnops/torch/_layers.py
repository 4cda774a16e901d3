"""What a swapped layer holds: a mark, and a stand-in for each operator in its attributes.

Neither refers to the layer, so each copy and replica computes with its own weights.
"""

import functools
import pkgutil
import weakref
from contextlib import suppress
from types import FunctionType
from typing import Any

from torch import nn

from . import _switches
from ._compute import TORCHVISION_KERNEL
from ._recognition import autograd_function, forward_stand_in, original, stand_in
from ._references import attributes

_wrappers: weakref.WeakSet[Any] = weakref.WeakSet()


def swap_layer(module: nn.Module, precision: str | None) -> None:
    _switches.names.pop(type(module), None)  # A notebook may have defined its functions anew.
    for name, value in attributes(module).items():
        if name != "forward" and stand_in(value):
            setattr(module, name, _held(value))
    if precision is not None or not is_swapped(module):
        module._dcnops = Swapped(type(module), precision or "full")
    own = module.forward  # A library's hook, for one, puts another on the instance.
    if getattr(own, "__func__", None) not in _wrappers and getattr(own, "func", None) is not _run:
        module.forward = functools.update_wrapper(functools.partial(_run, module, own), own)


def is_swapped(module: nn.Module) -> bool:
    return "_dcnops" in module.__dict__


def _run(module: nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _switches.run(module._dcnops.precision, type(module), forward, *args, **kwargs)


class Swapped:
    """The mark. To make or to unpickle one prepares the layer's class."""

    def __init__(self, layer_class: type, precision: str) -> None:
        self.layer_class, self.precision = layer_class, precision
        owner: Any = next(each for each in layer_class.__mro__ if "forward" in vars(each))
        forward = vars(owner)["forward"]
        is_wanted = isinstance(forward, FunctionType) and not owner.__module__.startswith("torch.")
        if is_wanted and forward not in _wrappers:
            owner.forward = _wrapper(forward, forward_stand_in(owner) or forward)

    def __reduce__(self) -> Any:
        return Swapped, (self.layer_class, self.precision)


def _wrapper(theirs: FunctionType, swapped: Any) -> Any:
    """A class's `forward`, which gives unmarked instances the original."""
    is_marked, run = is_swapped, _run

    def forward(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if is_marked(module):
            return run(module, swapped, module, *args, **kwargs)
        return theirs(module, *args, **kwargs)

    # TorchScript and fx read the original's source with this function's globals, so it names none
    # of ours. torch.compile limits its work for each code object, so it gets a copy.
    twin = FunctionType(forward.__code__.replace(), theirs.__globals__, closure=forward.__closure__)
    _wrappers.add(twin)
    return functools.update_wrapper(twin, theirs)


def _held(value: Any) -> Any:
    if isinstance(value, functools.partial):
        return functools.partial(_held(value.func), *value.args, **value.keywords)
    return Held(value)


class Held:
    """Takes an operator's place in an attribute. `theirs` may be its name, as module:name."""

    def __init__(self, theirs: Any) -> None:
        theirs = original(pkgutil.resolve_name(theirs) if isinstance(theirs, str) else theirs)
        self.theirs = theirs = autograd_function(theirs) or theirs
        self.apply = stand_in(theirs) or getattr(theirs, "apply", theirs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply(*args, **kwargs)

    def __reduce__(self) -> Any:
        """By name, since pickle refuses an operator while its name holds a switch."""
        if self.theirs is TORCHVISION_KERNEL:
            return Held, ("torch:ops.torchvision.deform_conv2d",)
        name = f"{self.theirs.__module__}:{self.theirs.__qualname__}"
        with suppress(AttributeError, ImportError, ValueError):
            if original(pkgutil.resolve_name(name)) is self.theirs:
                return Held, (name,)
        return Held, (self.theirs,)
