"""Lets the dynamo exporter past `assert tensor`, which TorchScript's exporter drops by itself."""

import ast
import functools
import linecache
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
            source = "".join(linecache.getlines(caller.f_code.co_filename, caller.f_globals))
            if (truth := _passing_truths(source).get(caller.f_lineno)) is not None:
                return truth
        return func(*args, **(kwargs or {}))


@functools.lru_cache
def _passing_truths(source: str) -> dict[int, bool]:
    """For each line that holds an `assert` and no other statement, the truth that passes it."""
    try:
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    except SyntaxError:  # The file has changed since it was imported.
        return {}
    shared = {node.lineno for node in statements if not isinstance(node, ast.Assert)}
    return {
        line: truths[0]
        for node in statements
        if isinstance(node, ast.Assert) and len(truths := list(_truths(node.test, True))) == 1
        for line in range(node.lineno, (node.test.end_lineno or node.lineno) + 1)
        if line not in shared
    }


def _truths(test: ast.expr, wanted: bool) -> set[bool]:
    """What the operands of `and`, `or` and `not` should be, to make the test as wanted."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _truths(operand, not wanted)
        case ast.BoolOp(_, operands):
            return set().union(*(_truths(operand, wanted) for operand in operands))
    return {wanted}
