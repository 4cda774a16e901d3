"""Small random arguments for an operator, with the settings of a call that a layer makes.

Each argument has a role, which is its name in the stand-in, and a setting: what the sample must
keep of it. That is all of a number, and of a tensor the extents that no image's size changes.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from dcnops._native import rules

from ._checks import sizes
from ._private import fixed, untraced

Settings = tuple[tuple[str, Any], ...]

_FREE = ("input", "offset", "mask", "offset_mask", "bias", "starts")
_SHAPED = ("weight", "locations", "weights", "packed")
# For a probe before the layer's first call. Levels are a count, and whether they are a tensor.
_USUAL: dict[str, Any] = dict(
    dict.fromkeys(_FREE, True)
    | dict.fromkeys(("stride", "padding", "pad", "dilation", "groups"), 1)
    | dict.fromkeys(("deform_groups", "deformable_groups", "group"), 2),
    weight=(3, 3),
    kernel=3,
    group_channels=16,
    offset_scale=1.0,
    remove_center=0,
    im2col_step=64,
    value="tokens",
    shapes=(2, True),
    locations=(4, 2, 3, 2),
    weights=(4, 2, 3),
    packed=(4, 18),
    points=3,
    num_points_list=(3, 3),
    method="default",
)


def role_of(name: str) -> str:
    words = {"shapes": "shapes", "start": "starts", "locations": "locations", "weights": "weights"}
    return next((role for word, role in words.items() if word in name), name)


def setting_of(role: str, value: Any) -> Any:
    if value is None:
        return None
    if role in _FREE:
        return True
    if role in _SHAPED:
        return _constant(sizes(role, value)[2:])
    if role == "shapes":
        is_tensor = isinstance(value, Tensor)
        return _constant(sizes(role, value)[0] if is_tensor else len(value)), is_tensor
    if role == "self":
        plain = [x for x in value.__dict__.items() if isinstance(x[1], (int, float, str))]
        return type(value), _constant(plain)
    return _constant(value)


def _constant(value: Any) -> Any:
    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return fixed(value)
    if hasattr(value, "tolist"):  # A trace makes a tensor of a size.
        with untraced():
            return _constant(value.tolist())
    is_many = isinstance(value, Sequence) and not isinstance(value, str)
    return tuple([_constant(item) for item in value]) if is_many else value


def usual_settings(roles: Sequence[str], **own: Any) -> Settings:
    return tuple((r, (_USUAL | own)[r.removesuffix("_h").removesuffix("_w")]) for r in roles)


def attention_forms() -> Iterator[dict[str, Any]]:
    """Projects give one name to functions that lay their tensors out in different ways.

    The shapes of a call do not always tell which: RF-DETR has 16 heads of 16 channels.
    """
    choices = {
        "value": ("tokens", "planes", "levels"),
        "shapes": ((2, True), (2, False)),
        "locations": ((4, 2, 3, 2), (4, 6, 2)),
        "weights": ((4, 2, 3), (4, 6)),
    }
    return (dict(zip(choices, form, strict=True)) for form in itertools.product(*choices.values()))


def sample(settings: Settings, device: str) -> list[Any]:
    given = {role: setting for role, setting in settings if setting is not None}
    make = _attention if "value" in given else _convolution if "weight" in given else _aggregation
    with torch.device(device):
        made = make(given)

        def argument(role: str, setting: Any) -> Any:
            if role == "self":
                module = object.__new__(setting[0])
                vars(module).update(setting[1])
                return module
            if role == "shapes" and setting and setting[1]:
                return torch.tensor(made[role])
            return setting and made.get(role, setting)

        return [argument(*each) for each in settings]


def _noise(*shape: int) -> Tensor:
    """Of either sign and with long tails, which shows a clamp, a softmax or another border."""
    generator = torch.Generator().manual_seed(sum(shape))
    values = torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
    return (values * values.abs()).to(torch.get_default_device())


def _convolution(given: dict[str, Any]) -> dict[str, Any]:
    steps = given.get("stride", 1), given.get("padding", 0), given.get("dilation", 1)
    window, groups = rules.window(given["weight"], *steps), given.get("groups", 1)
    offset_groups = given.get("deform_groups") or given.get("deformable_groups", 1)
    size = 8 + window.reach(0), 11 + window.reach(1)
    return {
        "input": _noise(2, groups * offset_groups, *size),
        "offset": 2
        * _noise(2, offset_groups * window.points * 2, *rules.output_size(window, *size)),
        "mask": _noise(2, offset_groups * window.points, *rules.output_size(window, *size)),
        "weight": _noise(2 * groups, offset_groups, *window.kernel),
        "bias": _noise(2 * groups),
    }


def _aggregation(given: dict[str, Any]) -> dict[str, Any]:
    parts = ("kernel", "stride", "pad", "dilation")
    window = rules.window(*[(given[f"{part}_h"], given[f"{part}_w"]) for part in parts])
    size = 8 + window.reach(0), 11 + window.reach(1)
    pixels = 2, *rules.output_size(window, *size)
    points = given["group"] * (window.points - given.get("remove_center", 0))
    return {
        "input": _noise(2, *size, given["group"] * given["group_channels"]),
        "offset": 2 * _noise(*pixels, points * 2),
        "mask": _noise(*pixels, points),
        "offset_mask": 2 * _noise(*pixels, points * 3 + -points * 3 % 8),
    }


def _attention(given: dict[str, Any]) -> dict[str, Any]:
    shapes = [(3 + level, 7 - level % 3) for level in range(given["shapes"][0])]
    areas = [height * width for height, width in shapes]
    tail = given.get("locations") or given["packed"]
    value, where = _noise(2, sum(areas), tail[0], 16), 0.5 + 0.3 * _noise(2, 7, *tail)
    planes = value.permute(0, 2, 3, 1).contiguous()
    layouts = {"tokens": value, "planes": planes, "levels": planes.split(areas, 3)}
    return {
        "value": layouts[given["value"]],
        "shapes": shapes,
        "starts": torch.tensor([0, *itertools.accumulate(areas[:-1])]),
        "locations": where,
        "packed": where,
        "weights": _noise(2, 7, *given.get("weights", ())),
    }
