"""Tells which stand-in an operator of another project has, or why it has none."""

import inspect
import re
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import torch
from torch import nn
from torchvision.ops import deform_conv2d as torchvision_function

from . import _stand_ins as ours
from ._compute import TORCHVISION_KERNEL
from ._probe import Verdict, probe
from ._stand_ins import Operator

# Those projects are copied into others rather than installed, so their operators go by name.
_AUTOGRAD_FUNCTIONS: dict[str, Operator] = {
    "DeformConv2dFunction": ours.plain_conv,  # mmcv
    "ModulatedDeformConv2dFunction": ours.mmcv_modulated_conv,  # mmcv
    "MultiScaleDeformableAttnFunction": ours.attention_kernel,  # mmcv
    "DeformConvFunction": ours.plain_conv,  # BasicSR
    "ModulatedDeformConvFunction": ours.mmcv_modulated_conv,  # BasicSR, DynamicHead
    "_DeformConv": ours.plain_conv,  # detectron2
    "_ModulatedDeformConv": ours.modulated_conv,  # detectron2
    "_DCNv2": ours.centernet_conv,  # CharlesShang's DCNv2
    "DCNv3Function": ours.dcn_v3_kernel,  # InternImage
    "DCNv4Function": ours.dcn_v4_kernel,  # DCNv4
    "FlashDeformAttnFunction": ours.flash_attention_kernel,  # DCNv4
    "MSDeformAttnFunction": ours.attention_kernel,  # Deformable DETR
    "MultiScaleDeformableAttentionFunction": ours.attention_kernel,  # transformers 4
}
_ATTENTION_CORES = {
    "multi_scale_deformable_attn_pytorch",  # mmcv, Ultralytics
    "ms_deform_attn_core_pytorch",  # Deformable DETR, LW-DETR, RF-DETR
}
_OTHER_ARGUMENTS = "its arguments are not those of the known operator"

# The operator behind each switch, by the switch's id.
ORIGINALS: dict[int, object] = {}


class Unknown(Exception):
    """Why something that looks like a deformable operator has no stand-in."""


def original(value: object) -> object:
    return ORIGINALS.get(id(value), value)


def stand_in(value: object) -> Operator | None:
    try:
        return recognise(value)
    except Unknown:
        return None


def recognise(value: object) -> Operator | None:
    """What replaces `value`, or its `apply`. None if it does not look like an operator."""
    value = original(value)
    if value is torchvision_function:
        return ours.torchvision_function
    if value is TORCHVISION_KERNEL:
        return ours.torchvision_kernel
    if isinstance(value, partial):
        inner = recognise(value.func)
        return inner and partial(inner, *value.args, **value.keywords)
    if isinstance(value, FunctionType):
        return _python_function(value)
    owner = _autograd_function(value)
    if owner is None or not re.search("deform|dcn", owner.__name__, re.IGNORECASE):
        return None
    if owner.__name__ == "DCNv2Function" and "__init__" in vars(owner):  # CenterNet
        return _compatible(ours.old_centernet_conv, _arguments(owner.__init__)[1:])
    if owner.__name__ not in _AUTOGRAD_FUNCTIONS:
        raise Unknown("no known operator has that name")
    return _compatible(_AUTOGRAD_FUNCTIONS[owner.__name__], _arguments(owner.forward)[1:])


def forward_stand_in(module: nn.Module) -> Operator | None:
    """What replaces the whole `forward` of a module that is nothing but an operator."""
    is_operator = type(module).__name__ == "MultiScaleDeformableAttention" and _arguments(
        type(module).forward
    )[1:] == _arguments(ours.transformers_attention)
    return ours.transformers_attention if is_operator else None


def name_of(operator: Any) -> str:
    operator = operator.func if isinstance(operator, partial) else operator
    return str((_autograd_function(operator) or operator).__name__)


def _autograd_function(value: object) -> Any:
    """The torch.autograd.Function that `value` is, or is the `apply` of. Otherwise None."""
    owner = value
    if isinstance(value, MethodType | BuiltinMethodType) and value.__name__ == "apply":
        owner = value.__self__
    return owner if isinstance(owner, type) and issubclass(owner, torch.autograd.Function) else None


def _python_function(function: FunctionType) -> Operator | None:
    if function.__name__ == "dcnv3_core_pytorch":  # InternImage
        return _compatible(ours.dcn_v3_core, _arguments(function))
    if not re.search("deform.*att", function.__name__, re.IGNORECASE):
        return None
    is_known, names = function.__name__ in _ATTENTION_CORES, _arguments(function)
    cores: list[Operator] = [ours.attention_core, ours.attention_core_v2]
    first = 4 if is_known else 0  # Under a known name, the tensors may have other names.
    for core in cores:
        if len(names) >= 4 and names[first:] == _arguments(core)[first : len(names)]:
            verdict = probe(function, _compatible(core, names))
            if verdict is Verdict.DIFFERS:
                raise Unknown("it gives other results than deformable attention")
            if verdict is Verdict.DOES_NOT_RUN:
                return core if is_known else None
            return partial(ours.if_bilinear, verdict, function) if "method" in names else verdict
    if is_known:
        raise Unknown(_OTHER_ARGUMENTS)
    return None


def _arguments(function: Operator) -> list[str]:
    return list(inspect.signature(function).parameters)


def _compatible(operator: Operator, names: list[str]) -> Operator:
    """Forks keep an operator's name while they add or reorder its arguments."""
    try:
        bound = inspect.signature(operator).bind_partial(*names).arguments
    except TypeError:
        raise Unknown(_OTHER_ARGUMENTS) from None
    if any(
        bound.get(name) != name for name in set(names) & {*inspect.getfullargspec(operator).args}
    ):
        raise Unknown(_OTHER_ARGUMENTS)
    return operator
