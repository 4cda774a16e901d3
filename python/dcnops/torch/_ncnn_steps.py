"""Restates, while a model is traced, the steps that pnnx and ncnn would get wrong."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ._checks import untraced

_ELEMENTWISE = {"add", "sub", "rsub", "mul", "div", "rdiv", "true_divide", "pow", "rpow"}
_ELEMENTWISE |= {"maximum", "minimum", "max", "min", "clamp", "neg", "sigmoid", "tanh"}
_REPEATS = {"expand", "expand_as", "repeat", "repeat_interleave", "tile"}
_MOVES = {"getitem", "view", "reshape", "unflatten", "squeeze", "unsqueeze", "contiguous"}
_MOVES |= _REPEATS


class _Step(NamedTuple):
    name: str
    function: Callable[..., Tensor]
    args: Sequence[Any]
    kwargs: dict[str, Any]


class Steps(TorchFunctionMode):
    """Sees each step of the trace. `mark` tells pnnx that a tensor's first axis is the batch."""

    def __init__(self, mark: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.mark = mark
        self.makers: dict[Tensor, _Step] = {}
        self.frames: dict[Tensor, Tensor] = {}  # what each batch of equal frames repeats

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", "").strip("_"), kwargs or {}
        if name in _ELEMENTWISE:
            is_division = name in ("div", "true_divide") and not kwargs.get("rounding_mode")
            values = _as_floats([*args, *kwargs.values()], is_division)
            args, kwargs = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        elif name in ("cat", "concat", "stack") and args:
            args = (_as_floats(args[0]), *args[1:])
        elif func is Tensor.masked_fill and args[2:] == (0,) and args[0].is_floating_point():
            return args[0] * (~args[1]).float()  # ncnn has no such layer. DETR pads with it.
        result = func(*args, **kwargs)
        if name in _MOVES and args and isinstance(args[0], Tensor):
            result = self._moved(name, args[0], result)
        if isinstance(result, Tensor) and result.dim() > 4 and all(result is not a for a in args):
            self.makers[result] = _Step(name, func, args, kwargs)
        return result

    def _moved(self, name: str, source: Tensor, result: Tensor) -> Tensor:
        with untraced():
            before, after = source.shape, result.shape
        if name in _REPEATS and before == after:  # pnnx has no layer for it if an extent varies.
            return source
        if name in _REPEATS and len(before) == 4 and before == (1, *after[1:]):
            # ncnn cannot repeat a frame along the batch.
            result = source.repeat(1, after[0], 1, 1).reshape(after[0], *source.shape[1:])
            self.frames[result] = source
        if name in ("getitem", "squeeze") and len(before) == 5 and before == (1, *after):
            return source.reshape(source.shape[1:])  # Only so does pnnx fold frames into the batch.
        if len(before) == 4 and len(after) == 5 and before[0] > after[0]:
            return self.mark(result)  # pnnx would go on taking the unfolded frames for the batch.
        return result

    def rows(self, tensor: Any, shape: Sequence[int]) -> Any:
        """`tensor`, broadcast to [N,Q,...], computed anew as [N,Q,the rest].

        Attention's locations have five or six axes. A blob holds no six, and pnnx mistakes the axes
        of slices and broadcasts in five. The steps that this replaces drop out of the trace.
        """
        if not isinstance(tensor, Tensor) or tensor.dim() == 0:
            return tensor
        step = self.makers.get(tensor)
        if step and step.name in _ELEMENTWISE:
            return step.function(*[self.rows(x, shape) for x in step.args], **step.kwargs)

        source, moves = tensor, list[_Step]()
        while (step := self.makers.get(source)) and step.name in _MOVES:
            source, moves = step.args[0], [step, *moves]
        with untraced():
            batch = len(tensor) if tensor.dim() == len(shape) else 1
            width, columns = source.shape[2:].numel(), torch.Size(shape[2:]).numel()
            picks = None
            if tensor.dim() == len(shape) and source.shape[:2] == tensor.shape[:2]:
                # The same moves, on each value's place in its row.
                picks = torch.arange(width).view(source.shape[2:]).expand(source.shape).contiguous()
                for step in moves:
                    picks = step.function(picks, *step.args[1:], **step.kwargs)
                picks = picks[0, 0].expand(shape[2:]).flatten()
                is_whole = picks.tolist() == [*range(width)]
                matrix = None if is_whole else torch.eye(width)[picks].to(source.device)

        if picks is None:  # a constant, such as the levels' sizes
            return (tensor * tensor.new_ones(1, 1, *shape[2:])).reshape(batch, -1, columns)
        flat = source.reshape(batch, -1, width)
        return flat if matrix is None else torch.nn.functional.linear(flat, matrix)


def _as_floats(operands: Sequence[Any], is_division: bool = False) -> Sequence[Any]:
    """ncnn reads every constant's bits as floats. A trace's sizes have no axes, and are left."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if not is_division and not any(x.is_floating_point() for x in tensors):
        return operands
    return [
        x.float() if isinstance(x, Tensor) and x.dim() and not x.is_floating_point() else x
        for x in operands
    ]
