"""Lets the dynamo exporter past `assert tensor`, which TorchScript's exporter drops by itself."""

import linecache
import re
import sys
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode


class SkipTensorAsserts(TorchFunctionMode):
    """Nearly every attention layer asserts that its levels add up, but exports hold no values.

    Any other use of a tensor as a condition decides what is computed, so it still fails.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is Tensor.__bool__:
            caller = sys._getframe(1)
            line = linecache.getline(caller.f_code.co_filename, caller.f_lineno)
            if re.match(r"\s*assert\b(?!.*\bnot\b)", line):
                return True
        return func(*args, **(kwargs or {}))
