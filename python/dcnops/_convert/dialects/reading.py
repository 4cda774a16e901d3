"""What the readers of all dialects share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.nodes import Shape
from dcnops._graph.query import attributes
from dcnops._graph.shapes import Shapes
from dcnops._schema import ACTIVATION_PARAMETERS, BORDERS, Window

OPENVINO = "org.openvinotoolkit"
LIMIT = 2**24
"""The library's bound on every size."""

_PADDINGS = ("pads", "pad", "padding")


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
    finish: Callable[[ir.Value], ir.Value] = lambda result: result
    """Brings our node's output to the shape of the original's."""


@dataclass
class Respelling:
    """A node restated in standard operators, as none of ours does its work."""

    result: ir.Value
    description: str


class Attributes:
    """Hands out each attribute once, so that none can be overlooked."""

    def __init__(self, node: ir.Node) -> None:
        self.left = attributes(node)
        for name in ("im2col_step", "name"):  # a batch size for CUDA, and a label
            self.left.pop(name, None)
        if not nodes.is_ours(node):  # these only tell TensorRT where to find its plug-in
            self.left.pop("plugin_version", None)
            self.left.pop("plugin_namespace", None)

    def ints(self, *spellings: str, least: int = 1) -> list[int] | None:
        """An int, ints or a number in a string, under any of its names."""
        found = []
        for name in spellings:
            if name in self.left:
                raw = self.left.pop(name)
                items = raw if isinstance(raw, list) else [raw]
                if not items or not all(str(item).removeprefix("-").isdecimal() for item in items):
                    raise Refusal(f"attribute {name} must hold whole numbers, not {raw!r}")
                found.append([int(item) for item in items])
                if not all(least <= number < LIMIT for number in found[-1]):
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

    def real(self, name: str, infinite: bool = False) -> dict[str, float]:
        if name not in self.left:
            return {}
        match self.left.pop(name):
            case float(number) | int(number) | [int(number)]:
                if math.isfinite(number) or (infinite and math.isinf(number)):
                    return {name: float(number)}
        raise Refusal(f"attribute {name} must be one {'' if infinite else 'finite '}number")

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

    def states_padding(self) -> bool:
        return any(name == "auto_pad" or name.split("_")[0] in _PADDINGS for name in self.left)

    def window(self) -> Window:
        kernel = self.pair("kernel", "kernel_shape", "kernel_size") or (None, None)
        strides = self.pair("stride", "strides") or [1, 1]
        dilations = self.pair("dilation", "dilations") or [1, 1]
        pads, *others = list(filter(None, map(self._padding, _PADDINGS))) or [[0] * 4]
        if any(other != pads for other in others):
            raise Refusal(f"attributes {' and '.join(_PADDINGS)} disagree")
        given = self.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
        mode = given.get("auto_pad") or "NOTSET"
        if mode != "NOTSET" and any(pads):
            raise Refusal(f"auto_pad {mode} contradicts the padding {pads}")
        return Window(kernel, strides, dilations, pads, mode if mode.startswith("SAME") else None)

    def _padding(self, name: str) -> list[int] | None:
        """[top, left, bottom, right]."""
        raw = self.left.get(name)
        if not (isinstance(raw, list) and len(raw) == 4):
            pair = self.pair(name, least=0) if name != "pads" or raw is not None else None
            return pair and pair * 2
        pads = self.ints(name, least=0) or []
        by_mmdeploy = name == "padding" and pads[::2] == pads[1::2]  # which writes [h, h, w, w]
        return pads[::2] * 2 if by_mmdeploy else pads

    def output_stage(self) -> dict[str, Any]:
        """The optional attributes of our convolutions, DCNv3 and DCNv4."""
        settings: dict[str, Any] = {
            **self.choice("border", *BORDERS),
            **self.choice("layout", "nchw", "nhwc"),
            **self.choice("activation", *ACTIVATION_PARAMETERS),
        }
        activation = settings.get("activation", "none")
        for index, name in enumerate(("activation_alpha", "activation_beta")):
            if name in self.left and index >= ACTIVATION_PARAMETERS[activation]:
                raise Refusal(f"attribute {name} is given, but the activation has none")
            settings |= self.real(name, infinite=activation == "clip")
        return settings

    def finish(self) -> None:
        if self.left:
            raise Refusal(f"unknown attribute {', '.join(self.left)} may change the result")


def assign(node: ir.Node, order: tuple[str, ...], *optional: str) -> dict[str, ir.Value]:
    """The node's inputs by role."""
    roles = {role: v for role, v in zip(order, node.inputs, strict=False) if v is not None}
    surplus = any(value is not None for value in node.inputs[len(order) :])
    if surplus or not set(order) <= {*roles, *optional}:
        raise Refusal(f"its {len(node.inputs)} inputs are not ({', '.join(order)})")
    return roles


def require_one_type(shapes: Shapes, roles: dict[str, ir.Value]) -> None:
    """The plug-in does. Other projects' nodes are given casts."""
    data = shapes.dtype(roles["x"])
    for role in roles.keys() - schema.INTEGER_ROLES:
        if data and (dtype := shapes.dtype(roles[role])) not in (None, data):
            raise Refusal(f"{role} holds {str(dtype).lower()}, but x holds {str(data).lower()}")


def ranked(shapes: Shapes, roles: dict[str, ir.Value], role: str, rank: int) -> Shape:
    shape = shapes.shape(roles[role])
    if shape is not None and len(shape) != rank:
        raise Refusal(f"{role} has rank {len(shape)}, not {rank}")
    return (None,) * rank if shape is None else shape


def expect(role: str, actual: Shape, expected: Shape, axes: str = "") -> None:
    if any(a != b and None not in (a, b) for a, b in zip(actual, expected, strict=True)):
        needed = f"{show(expected)} ({axes})" if axes else show(expected)
        raise Refusal(f"{role} has shape {show(actual)}, but the layer needs {needed}")


def show(shape: Shape | None) -> str:
    return "?" if shape is None else "x".join("?" if size is None else str(size) for size in shape)
