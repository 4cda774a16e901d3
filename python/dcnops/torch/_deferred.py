"""Lets a swapped attention layer leave `references + offsets / (W, H)` to our kernel.

PyTorch takes about three times as long for that line as the kernel does for the attention. The
line is in the layer's own `forward`, so the layer gets offsets that only note those two steps.
Any other use of them does the arithmetic after all.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ._native import obstacle

# What the steps do not change, and so is read from the offsets.
_FORM = {Tensor.size, Tensor.dim} | {
    getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_cuda")
}


class Deferred(Tensor):
    """The offsets, divided by `sizes` if it is set, and then added to `references` if that is."""

    offsets: Tensor
    sizes: Tensor | None
    references: Tensor | None
    result: Tensor | None

    @staticmethod
    def of(
        offsets: Tensor, sizes: Tensor | None = None, references: Tensor | None = None
    ) -> Tensor:
        # Empty, so that an extension that reads its memory fails rather than reads the offsets.
        self = Tensor._make_subclass(Deferred, offsets.new_empty(0))
        vars(self).update(offsets=offsets, sizes=sizes, references=references, result=None)
        return self

    def evaluate(self) -> Tensor:
        if self.result is None:
            steps = self.offsets if self.sizes is None else self.offsets / self.sizes
            self.result = steps if self.references is None else self.references + steps
        return self.result

    def parts(self, shapes: Tensor) -> tuple[Tensor, Tensor] | None:
        """The offsets and references, if they give these locations on levels of those shapes."""
        if self.result is not None or self.sizes is None or self.references is None:
            return None
        if self.sizes.reshape(-1, 2).flip(1).tolist() != shapes.tolist():
            return None
        return self.offsets, self.references[:, :, 0, :, 0]

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _FORM:
            return func(args[0].offsets, *args[1:], **kwargs or {})
        if not kwargs and (noted := _note(getattr(func, "__name__", ""), *args)) is not None:
            return noted
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(
        cls, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Constructors such as torch.tensor come straight here."""
        args, kwargs = tree_map_only(Deferred, Deferred.evaluate, (args, kwargs or {}))
        return func(*args, **kwargs)


def _note(operation: str, *arguments: Any) -> Tensor | None:
    """The result of one of the line's steps. None for anything else."""
    match operation, arguments:
        case "view" | "reshape", (Deferred(sizes=None) as x, *shape):
            return Deferred.of(getattr(x.offsets, operation)(*shape))
        case "div", (Deferred(sizes=None) as x, sizes) if _fits(x, sizes):
            if sizes.shape[-3:] == (x.shape[3], 1, 2) and sizes.numel() == 2 * x.shape[3]:
                return Deferred.of(x.offsets, sizes)
        case "add", (references, Deferred(sizes=Tensor(), references=None, result=None) as x):
            images, queries, _, levels, _, _ = x.shape
            wanted = [(n, queries, 1, count, 1, 2) for n in (images, 1) for count in (levels, 1)]
            if _fits(x, references) and references.shape in wanted:
                return Deferred.of(x.offsets, x.sizes, references)
    return None


def _fits(x: Deferred, other: Any) -> bool:
    """Whether the offsets are [N,Q,M,L,P,2], and an operation with `other` keeps their type."""
    if type(other) is not Tensor or other.requires_grad or not 0 < other.ndim <= 6:
        return False
    return bool(x.shape[5:] == (2,) and torch.promote_types(x.dtype, other.dtype) == x.dtype)


def defer_offsets(model: nn.Module, swapped: set[nn.Module]) -> None:
    """In each attention layer that is swapped, or whose operator is a swapped module of its own."""
    for layer in model.modules():
        linear: Any = getattr(layer, "sampling_offsets", None)
        is_attention = isinstance(linear, nn.Linear) and swapped & {layer, *layer.children()}
        if is_attention and _defer not in linear._forward_hooks.values():
            linear.register_forward_hook(_defer)


# Pickled models refer to this function by name.
def _defer(linear: nn.Module, _inputs: object, offsets: Tensor) -> Tensor:
    if torch.compiler.is_compiling() or obstacle([offsets]):  # A compiler fuses the line itself.
        return offsets
    is_watched = len(linear._forward_hooks) > 1
    return offsets if is_watched else Deferred.of(offsets)
