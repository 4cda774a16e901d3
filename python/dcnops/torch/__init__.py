"""Deformable operators for PyTorch that run on our CPU kernels and export as one ONNX node each."""

try:
    import torchvision  # noqa: F401  It imports torch, so this checks both.
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"dcnops.torch needs {error.name}: install dcnops with its extra, as dcnops[torch]",
        name=error.name,
    ) from error

from ._accelerate import accelerate
from ._extensions import provide_extensions
from ._functions import (
    dcn_v3,
    dcn_v4,
    deform_conv2d,
    deformable_attention,
    deformable_attention_from_offsets,
    swish,
)
from ._modules import DCNv1, DCNv2, DCNv3, DCNv4, DeformableAttention, DeformConv2d, Swish
from ._swap import swap

__all__ = [
    "DCNv1",
    "DCNv2",
    "DCNv3",
    "DCNv4",
    "DeformConv2d",
    "DeformableAttention",
    "Swish",
    "accelerate",
    "dcn_v3",
    "dcn_v4",
    "deform_conv2d",
    "deformable_attention",
    "deformable_attention_from_offsets",
    "provide_extensions",
    "swap",
    "swish",
]
