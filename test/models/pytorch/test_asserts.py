"""Which conditions on tensors an export skips. Like an export's, meta tensors hold no values."""

import pytest
import torch
from dcnops.torch._asserts import SkipTensorAsserts


def with_a_message(condition):
    assert condition, "the levels do not add up"


def on_many_lines(condition):
    assert (
        condition is not None
        and condition.all()  # The truth of this line is asked for.
        and condition.any()
    )


def negated(condition):
    assert not (condition or condition)


def in_a_branch(condition):
    if condition:
        assert condition


def in_a_branch_on_one_line(condition):
    if condition: assert condition  # fmt: skip  # noqa: E701


def with_both_truths(condition):
    assert condition.all() and not condition.any()


def in_a_string(condition):
    return """
    assert """ if condition else ""  # fmt: skip


@pytest.mark.parametrize("function", [with_a_message, on_many_lines, negated])
def test_an_assert_passes(function):
    condition = torch.empty((), device="meta")
    with pytest.raises(RuntimeError, match="meta"):
        function(condition)
    with SkipTensorAsserts():
        function(condition)


@pytest.mark.parametrize(
    "function", [in_a_branch, in_a_branch_on_one_line, with_both_truths, in_a_string]
)
def test_any_other_condition_fails(function):
    with pytest.raises(RuntimeError, match="meta"), SkipTensorAsserts():
        function(torch.empty((), device="meta"))
