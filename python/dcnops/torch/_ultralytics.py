"""Keeps Ultralytics from folding a batch norm into a deformable layer.

Before it predicts or exports, it fuses each block's `.bn` into the weights of its `.conv`. A
deformable layer there may have no such weights, or do more after them. `dcnops convert` folds the
batch norms that this leaves.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import nn

_DEFORMABLE = "_dcnops_deformable"


def protect_from_fusion(model: nn.Module, deformable: set[nn.Module]) -> None:
    for network in filter(_fuses, model.modules()):
        for block in network.modules():
            conv = getattr(block, "conv", None)
            if hasattr(block, "bn") and isinstance(conv, nn.Module):
                vars(block)[_DEFORMABLE] = not deformable.isdisjoint(conv.modules())
        if getattr(network.fuse, "func", None) is not _fuse:
            network.fuse = functools.partial(_fuse, network, network.fuse)


def _fuses(module: nn.Module) -> bool:
    names = [(owner.__module__, owner.__name__) for owner in type(module).__mro__]
    return ("ultralytics.nn.tasks", "BaseModel") in names


def _fuse(network: nn.Module, fuse: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    blocks = [
        (network.get_submodule(path.rpartition(".")[0]), path.rpartition(".")[2], block)
        for path, block in network.named_modules(remove_duplicate=False)
        if getattr(block, _DEFORMABLE, False)
    ]
    try:
        for parent, name, block in blocks:
            setattr(parent, name, _Hidden(block))
        return fuse(*args, **kwargs)
    finally:
        for parent, name, block in blocks:
            setattr(parent, name, block)


class _Hidden(nn.Module):
    """Runs as the block does, but has no parts to fuse."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.forward = block.__call__
        # Ultralytics wires its top-level blocks by these: the index, and where the input is from.
        self.i, self.f = getattr(block, "i", None), getattr(block, "f", None)
