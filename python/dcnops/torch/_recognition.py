"""Tells which stand-in an operator of another project has, or why it has none.

A name and its arguments propose a stand-in, and the probe accepts it.
"""

import inspect
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import torch
from torch import nn
from torchvision.ops import deform_conv2d as torchvision_function

from . import _stand_ins as ours
from ._compute import TORCHVISION_KERNEL
from ._probe import Verdict, probe
from ._replacement import Replacement
from ._samples import attention_forms, role_of, setting_of, usual_settings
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


def recognise(value: Any) -> Operator | None:
    """What replaces `value`, or its `apply`. None if it does not look like an operator."""
    value = original(value)
    if value is torchvision_function:
        return Replacement(value, ours.torchvision_function)
    if value is TORCHVISION_KERNEL:
        return Replacement(value, ours.torchvision_kernel)
    if isinstance(value, partial):
        inner = recognise(value.func)
        return inner and partial(inner, *value.args, **value.keywords)
    if isinstance(value, FunctionType):
        return _python_function(value)
    owner = autograd_function(value)
    if owner is None or not re.search("deform|dcn", owner.__name__, re.IGNORECASE):
        return None
    if owner.__name__ == "DCNv2Function" and "__init__" in vars(owner):  # CenterNet
        return _compatible(ours.old_centernet_conv, _arguments(owner.__init__)[1:])
    if owner.__name__ not in _AUTOGRAD_FUNCTIONS:
        raise Unknown("no known operator has that name")
    operator = _compatible(_AUTOGRAD_FUNCTIONS[owner.__name__], _arguments(owner.forward)[1:])
    roles = _roles(operator, owner.forward, skipped=1)
    # A compiled extension cannot be probed where it does not run, but the Python around it can.
    verdict = probe(owner.apply, operator, usual_settings(roles))
    if verdict not in (Verdict.AGREES, Verdict.ABSENT):
        raise Unknown(verdict.value)
    return Replacement(owner.apply, operator, roles)


def forward_stand_in(layer_class: Any, module: nn.Module | None = None) -> Operator | None:
    """What replaces the whole `forward` of a module that is nothing but an operator."""
    if layer_class.__name__ != "MultiScaleDeformableAttention":
        return None
    forward, operator = layer_class.forward, ours.transformers_forward
    if (names := _arguments(forward)) != ["self", *_arguments(ours.transformers_attention)]:
        return None
    roles = [*map(role_of, names)]
    if module is None:
        return Replacement(forward, operator, roles)
    form = {"self": setting_of("self", module), "shapes": (2, False)}
    return _probed(forward, operator, roles, [form, form | {"shapes": (2, True)}])


def name_of(operator: Any) -> str:
    operator = operator.func if isinstance(operator, partial) else operator
    return str((autograd_function(operator) or operator).__name__)


def autograd_function(value: object) -> Any:
    """The torch.autograd.Function that `value` is, or is the `apply` of. Otherwise None."""
    owner = value
    if isinstance(value, MethodType | BuiltinMethodType) and value.__name__ == "apply":
        owner = value.__self__
    return owner if isinstance(owner, type) and issubclass(owner, torch.autograd.Function) else None


def _python_function(function: FunctionType) -> Operator | None:
    if function.__name__ == "dcnv3_core_pytorch":  # InternImage
        core = _compatible(ours.dcn_v3_core, _arguments(function))
        return _probed(function, core, _roles(core, function), [{}])
    if not re.search("deform.*att", function.__name__, re.IGNORECASE):
        return None
    is_known, names = function.__name__ in _ATTENTION_CORES, _arguments(function)
    cores: list[Operator] = [ours.attention_core, ours.attention_core_v2]
    first = 4 if is_known else 0  # Under a known name, the tensors may have other names.
    for core in cores:
        if len(names) >= 4 and names[first:] == _arguments(core)[first : len(names)]:
            roles = _roles(_compatible(core, names), function)
            if core is ours.attention_core_v2 and "method" in names:
                with suppress(Unknown):  # The two differ only in their discrete method.
                    forms = (form | {"method": "discrete"} for form in attention_forms())
                    return _probed(function, ours.transformers_core_v2, roles, forms)
            return _probed(function, core, roles, attention_forms(), may_be_wrapper=not is_known)
    if is_known:
        raise Unknown(_OTHER_ARGUMENTS)
    return None


def _probed(
    theirs: Operator,
    operator: Operator,
    roles: list[str],
    forms: Iterable[dict[str, Any]],
    may_be_wrapper: bool = False,
) -> Operator | None:
    """For the first form in which the two agree. A wrapper is entered, in search of an operator."""
    worst = Verdict.FAILS
    for form in forms:
        verdict = probe(theirs, operator, usual_settings(roles, **form))
        if verdict is Verdict.AGREES:
            return Replacement(theirs, operator, roles, form.get("value", "tokens"))
        worst = verdict if verdict is Verdict.DIFFERS else worst
    if may_be_wrapper and worst is Verdict.FAILS:
        return None
    raise Unknown(worst.value)


def _roles(operator: Operator, theirs: Operator, skipped: int = 0) -> list[str]:
    """Of as many arguments as their operator takes."""
    names, window = inspect.getfullargspec(operator).args, _arguments(ours.grouped_options)[1:]
    if operator is ours.dcn_v3_core:
        names += window
    elif operator in (ours.dcn_v3_kernel, ours.dcn_v4_kernel):
        names += [*window[:-1], "im2col_step", window[-1]]
    if not inspect.getfullargspec(inspect.unwrap(theirs)).varargs:
        names = names[: len(_arguments(theirs)) - skipped]
    return [*map(role_of, names)]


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
