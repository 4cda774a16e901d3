"""What the readers of all dialects share."""

from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from dcnops.errors import Refusal
from dcnops.graph.nodes import Shape
from dcnops.graph.query import attributes
from dcnops.graph.shapes import Shapes

BORDERS = ("zero", "clamp", "clamp_inside")


class UnknownAttribute(Refusal):
    """The one fault that the plug-in cannot see, as ONNX Runtime does not list attributes."""


@dataclass(frozen=True)
class Hints:
    """What the user states about third-party convolution nodes."""

    input_order: tuple[str, ...] | None = None
    border: str | None = None


@dataclass
class Reading:
    """A node restated as one of ours."""

    op_type: str
    roles: dict[str, ir.Value]
    settings: dict[str, Any]
    assumptions: list[str] = field(default_factory=list)
    split_heads: bool = False
    """Attention whose output is [N, Q, M, D]."""


class Attributes:
    """Hands out each attribute once, so that none can be overlooked."""

    def __init__(self, node: ir.Node) -> None:
        self.left = attributes(node)
        for name in ("im2col_step", "name"):  # a batch size for CUDA, and a label
            self.left.pop(name, None)

    def ints(self, *spellings: str, least: int = 1) -> list[int] | None:
        """An int, ints or a number in a string, under any of its names."""
        found = []
        for name in spellings:
            if name in self.left:
                raw = self.left.pop(name)
                items = raw if isinstance(raw, list) else [raw]
                if not items or not all(str(item).isdecimal() for item in items):
                    raise Refusal(f"attribute {name} must hold whole numbers, not {raw!r}")
                found.append([int(item) for item in items])
                if not all(least <= number < 2**31 for number in found[-1]):
                    raise Refusal(f"attribute {name} is out of range: {raw!r}")
        if any(other != found[0] for other in found):
            raise Refusal(f"attributes {' and '.join(spellings)} disagree")
        return found[0] if found else None

    def number(self, *spellings: str, least: int = 1) -> int | None:
        numbers = self.ints(*spellings, least=least)
        if numbers and len(numbers) != 1:
            raise Refusal(f"attribute {spellings[0]} must be one number, not {numbers}")
        return numbers[0] if numbers else None

    def pair(self, stem: str, *spellings: str, least: int = 1) -> list[int] | None:
        """(h, w), from one number, from two, or from `stem`_h and `stem`_w."""
        both = self.ints(stem, *spellings, least=least)
        apart = [self.number(f"{stem}_{axis}", least=least) for axis in "hw"]
        if both and len(both) > 2:
            raise Refusal(f"only 2-D layers are supported, but {stem} is {both}")
        if apart == [None, None]:
            return both and [both[0], both[-1]]
        if both or apart[0] is None or apart[1] is None:
            raise Refusal(f"give either {stem}, or both {stem}_h and {stem}_w")
        return [apart[0], apart[1]]

    def real(self, name: str) -> dict[str, float]:
        if name not in self.left:
            return {}
        if not isinstance(self.left[name], int | float):
            raise Refusal(f"attribute {name} must be a number")
        return {name: float(self.left.pop(name))}

    def flag(self, name: str) -> dict[str, int]:
        value = self.number(name, least=0)
        if value not in (None, 0, 1):
            raise Refusal(f"attribute {name} must be 0 or 1, not {value}")
        return {name: 1} if value else {}

    def choice(self, name: str, *choices: str) -> dict[str, str]:
        if name not in self.left:
            return {}
        if self.left[name] not in choices:
            raise Refusal(f"{name} must be one of {', '.join(choices)}, not {self.left[name]!r}")
        return {name: self.left.pop(name)}

    def auto_pad(self, pads: list[int] | None) -> dict[str, str]:
        """Only SAME_UPPER and SAME_LOWER say more than `pads` does."""
        given = self.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
        mode = given.get("auto_pad") or "NOTSET"
        if mode != "NOTSET" and any(pads or ()):
            raise Refusal(f"auto_pad {mode} contradicts the padding {pads}")
        return given if mode.startswith("SAME") else {}

    def output_stage(self) -> dict[str, Any]:
        """The optional attributes of our convolutions, DCNv3 and DCNv4."""
        names = ("none", "relu", "leaky_relu", "clip", "sigmoid", "swish", "hard_swish", "mish")
        return {
            **self.choice("border", *BORDERS),
            **self.choice("layout", "nchw", "nhwc"),
            **self.choice("activation", *names),
            **self.real("activation_alpha"),
            **self.real("activation_beta"),
        }

    def finish(self) -> None:
        if self.left:
            raise UnknownAttribute(
                f"unknown attribute {', '.join(self.left)} may change the result"
            )


def assign(node: ir.Node, order: tuple[str, ...], *optional: str) -> dict[str, ir.Value]:
    """The node's inputs by role."""
    roles = {role: v for role, v in zip(order, node.inputs, strict=False) if v is not None}
    surplus = any(value is not None for value in node.inputs[len(order) :])
    if surplus or not set(order) <= {*roles, *optional}:
        raise Refusal(f"its {len(node.inputs)} inputs are not ({', '.join(order)})")
    return roles


def ranked(shapes: Shapes, roles: dict[str, ir.Value], role: str, rank: int) -> Shape:
    shape = shapes.shape(roles[role])
    if shape is not None and len(shape) != rank:
        raise Refusal(f"{role} has rank {len(shape)}, not {rank}")
    return (None,) * rank if shape is None else shape


def expect(role: str, actual: Shape, expected: Shape) -> None:
    if any(a != b and None not in (a, b) for a, b in zip(actual, expected, strict=True)):
        raise Refusal(f"{role} has shape {show(actual)}, but the layer needs {show(expected)}")


def show(shape: Shape | None) -> str:
    return "?" if shape is None else "x".join("?" if size is None else str(size) for size in shape)
