"""Every use of PyTorch's private names, and of what its public ones do not promise."""

import pkgutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad

for _name in (
    "torch:_check",
    "torch._C:_are_functorch_transforms_active",
    "torch._C:_get_tracing_state",
    "torch._C:_set_tracing_state",
    "torch.autograd.forward_ad:_current_level",
    "torch.fx.experimental.symbolic_shapes:guard_scalar",
    "torch.jit._trace:trace",
    "torch.library:Library._destroy",
    "torch.nn:Module._load_from_state_dict",
    "torch.nn.modules.module:_global_forward_hooks",
    "torch.nn.modules.module:_global_forward_pre_hooks",
):
    try:
        pkgutil.resolve_name(_name)
    except (AttributeError, ImportError):
        raise ImportError(
            f"dcnops.torch needs {_name.replace(':', '.')}, which PyTorch {torch.__version__} "
            "lacks. It is tested with PyTorch 2.8 and 2.16: install one of those, or update dcnops"
        ) from None

check_as_it_runs = torch._check
trace = torch.jit._trace.trace
unregister = torch.library.Library._destroy
# The value of a symbolic number. The compiled code then holds for that value alone.
fixed = torch.fx.experimental.symbolic_shapes.guard_scalar


@contextmanager
def untraced() -> Iterator[None]:
    """Keeps what runs inside out of a TorchScript trace."""
    if not torch.jit.is_tracing():
        yield
        return
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)


def is_transformed() -> bool:
    """Whether vmap, jvp or their like is active."""
    return bool(forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active())


@torch.compiler.assume_constant_result
def is_exported() -> bool:
    """Where it traces `is_exporting` itself, torch.compile 2.8 takes it to be true."""
    return bool(torch.jit.is_tracing() or torch.compiler.is_exporting())


@torch.compiler.assume_constant_result
def is_exported_to_onnx() -> bool:
    """By this thread's callers: torch.onnx.is_in_onnx_export is true for every other thread too."""
    return is_exported() and is_called_by("torch.onnx")


def is_called_by(package: str) -> bool:
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(name.startswith(package) for name in names)


def is_hooked(module: nn.Module) -> bool:
    """Whether a call of it runs more than its class's `forward`."""
    every = nn.modules.module
    own = module._forward_hooks or module._forward_pre_hooks or "forward" in module.__dict__
    return bool(own or every._global_forward_hooks or every._global_forward_pre_hooks)


class RenamesKeys(nn.Module):
    """Shows `rename_keys` a checkpoint first. A hook would be missing from older pickles."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        self.rename_keys(state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)
