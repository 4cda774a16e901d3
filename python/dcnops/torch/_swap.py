"""Makes an existing model use dcnops's operators.

Every fork changes the layer around an operator: its norm, its layout, its mask. So the layer's own
`forward` keeps running, and only the operator's name is pointed at dcnops, for as long as it runs.
"""

import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

from . import _switches
from ._asserts import SkipTensorAsserts
from ._checks import check_precision
from ._deferred import defer_offsets
from ._modules import DeformConv2d
from ._recognition import forward_stand_in, stand_in
from ._references import Reference, attributes, references
from ._stand_ins import AutogradLike, running
from ._survey import Survey
from ._ultralytics import protect_from_fusion

Model = TypeVar("Model", bound=nn.Module)

_operators: weakref.WeakKeyDictionary[type, list[Reference]] = weakref.WeakKeyDictionary()


def swap(model: Model, *, precision: str | None = None) -> Model:
    """Makes the model's deformable layers run on dcnops, in place, and returns the model.

    Classes, parameters and checkpoint keys stay as they are, and so do other models. It warns
    about each layer that looks deformable and is left alone, and if it finds no layer at all.
    `precision` sets that of each deformable convolution. Without it, each keeps its own.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"swap takes a torch.nn.Module, not {type(model).__name__}")
    if precision is not None:
        check_precision(precision)

    survey = Survey(model)
    for module in survey.known:
        _swap_layer(module, precision)
    for module in model.modules():
        if precision is not None and isinstance(module, DeformConv2d):
            module.precision = precision
    defer_offsets(model, survey.known)
    protect_from_fusion(model, survey.known | survey.ours)

    if survey.left:
        listed = "; ".join(sorted(survey.left))
        warnings.warn(f"swap left what it does not know: {listed}", stacklevel=2)
    elif not survey.known and not survey.ours:
        warnings.warn(f"swap found no deformable layer in {type(model).__name__}", stacklevel=2)
    return model


def _swap_layer(module: nn.Module, precision: str | None) -> None:
    _operators.pop(type(module), None)  # A notebook may have defined its functions anew.
    for name, value in attributes(module).items():
        if name != "forward" and (ours := stand_in(value)):
            setattr(module, name, AutogradLike(ours) if isinstance(value, type) else ours)

    forward = inner = module.forward
    if getattr(forward, "func", None) in (_run, _run_swapped):
        if precision is None:
            return
        forward, inner = forward.__wrapped__, forward.args[-1]
    inner = forward_stand_in(module) or inner
    swapped = functools.partial(_run, precision or "full", type(module), inner)
    # The exporters read the argument names from the original's signature.
    module.forward = functools.update_wrapper(swapped, forward)


def _operators_of(module_class: type) -> list[Reference]:
    if (found := _operators.get(module_class)) is None:
        names = references(module_class, stand_in)
        found = _operators[module_class] = [(n, name) for n, name in names if stand_in(n[name])]
    return found


@torch.compiler.assume_constant_result
def _install_for_good(module_class: type) -> bool:
    """torch.compile calls this as it traces, and checks before each run that no name changed."""
    _switches.install(_operators_of(module_class))
    return True


# Pickled models refer to this function by name.
def _run(
    precision: str, module_class: type, forward: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    outer = running.precision
    running.precision = precision
    try:
        if torch.compiler.is_dynamo_compiling():
            _install_for_good(module_class)
            return forward(*args, **kwargs)
        return _run_switched(module_class, forward, args, kwargs)
    finally:
        running.precision = outer


def _run_switched(
    module_class: type, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    operators = _operators_of(module_class)
    _switches.install(operators)
    try:
        if torch.compiler.is_exporting():
            with SkipTensorAsserts():
                return forward(*args, **kwargs)
        return forward(*args, **kwargs)
    finally:
        _switches.remove(operators)


# Models that were pickled before layers had a precision refer to this one.
def _run_swapped(*args: Any, **kwargs: Any) -> Any:
    return _run("full", *args, **kwargs)
