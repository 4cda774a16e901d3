"""Deformable operators for PyTorch that need no CUDA extension and export as one ONNX node each."""

try:
    import torchvision  # noqa: F401  It imports torch, so this checks both.
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"dcnops.torch needs {error.name}: install dcnops with its extra, as dcnops[torch]",
        name=error.name,
    ) from error

from ._functions import dcn_v3, dcn_v4, deform_conv2d, deformable_attention, swish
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
    "dcn_v3",
    "dcn_v4",
    "deform_conv2d",
    "deformable_attention",
    "swap",
    "swish",
]
