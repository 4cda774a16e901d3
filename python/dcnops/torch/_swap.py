"""Makes an existing model use dcnops's operators.

Every fork changes the layer around an operator: its norm, its layout, its mask. So the layer's own
`forward` keeps running, and only the operator's name is pointed at dcnops, for as long as it runs.
"""

import functools
import re
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

import torch
from torch import nn

from . import _modules
from ._asserts import SkipTensorAsserts
from ._references import references
from ._stand_ins import autograd_function, stand_in

Model = TypeVar("Model", bound=nn.Module)

# Global names are shared between threads, which could otherwise restore each other's stand-ins.
_LOCK = threading.RLock()


def swap(model: Model) -> Model:
    """Makes the model's deformable layers run on dcnops, in place, and returns the model.

    Classes, parameters and checkpoint keys stay as they are, and so do other models. It warns
    about a deformable operator that it does not know, and if it finds no layer at all.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"swap takes a torch.nn.Module, not {type(model).__name__}")
    classes = set(map(type, model.modules()))
    sites: set[type] = set()
    unknown: set[str] = set()
    with _LOCK:
        for module_class in classes:
            for namespace, name in references(module_class):
                operator = autograd_function(namespace[name])
                if stand_in(namespace[name]) is not None:
                    sites.add(module_class)
                elif operator and re.search("deform|dcn", operator.__name__, re.IGNORECASE):
                    unknown.add(f"{operator.__name__} in {module_class.__name__}")

    for module in model.modules():
        if type(module) in sites and not _is_swapped(module):
            forward = functools.partial(_run_swapped, type(module), module.forward)
            # The exporters read the argument names from the original's signature.
            module.forward = functools.update_wrapper(forward, module.forward)

    if unknown:
        listed = ", ".join(sorted(unknown))
        warnings.warn(f"swap left operators that it does not know: {listed}", stacklevel=2)
    elif not sites and not any(cls.__module__ == _modules.__name__ for cls in classes):
        warnings.warn(f"swap found no deformable layer in {type(model).__name__}", stacklevel=2)
    return model


def _is_swapped(module: nn.Module) -> bool:
    return getattr(module.forward, "func", None) is _run_swapped


# Pickled models refer to this function by name.
def _run_swapped(
    module_class: type, forward: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    with _LOCK, ExitStack() as restore:
        for namespace, name in references(module_class):
            if (replacement := stand_in(namespace[name])) is not None:
                restore.callback(namespace.__setitem__, name, namespace[name])
                namespace[name] = replacement
        if torch.onnx.is_in_onnx_export() and not torch.jit.is_tracing():
            restore.enter_context(SkipTensorAsserts())
        return forward(*args, **kwargs)
