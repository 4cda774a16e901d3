"""Each whole model, and how to get the file that its user would hold without dcnops."""

import shutil
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import deform_conv2d_onnx_exporter
import networks
import numpy as np
import torch
from torch.onnx._internal.torchscript_exporter._type_utils import JitScalarType
from yolo_dcn import imitate_training

GOLDEN = Path(__file__).parents[1] / "golden"
_OPERATOR = "torchvision::deform_conv2d"


@contextmanager
def _as_standard_node():
    """The node that the dynamo exporter writes, but from the quicker TorchScript one."""

    @torch.onnx.symbolic_helper.parse_args(*"vvvvviiiiiiiib")
    def symbolic(graph, x, weight, offset, mask, bias, sh, sw, ph, pw, dh, dw, _g, _og, _masked):
        window = {"strides_i": [sh, sw], "pads_i": [ph, pw] * 2, "dilations_i": [dh, dw]}
        return graph.op("DeformConv", x, weight, offset, bias, mask, **window)

    torch.onnx.register_custom_op_symbolic(_OPERATOR, symbolic, 19)
    yield
    torch.onnx.unregister_custom_op_symbolic(_OPERATOR, 19)


@contextmanager
def _as_gathers():
    # The package looks for this class where it was before PyTorch 2.9.
    deform_conv2d_onnx_exporter.JitScalarType = JitScalarType
    deform_conv2d_onnx_exporter.register_deform_conv2d_onnx_op()
    yield
    torch.onnx.unregister_custom_op_symbolic(_OPERATOR, 12)


@dataclass(frozen=True)
class Built:
    """A model that is built here, with seeded weights."""

    title: str
    sites: int
    build: Callable[[], torch.nn.Module]
    shape: tuple[int, ...]
    outputs: tuple[str, ...]
    exporter: Callable = nullcontext

    def export(self, path):
        """Writes the model to `path`, and returns its input and PyTorch's outputs by name."""
        torch.manual_seed(0)
        model, image = self.build(), torch.rand(self.shape)
        imitate_training(model, image)
        with torch.no_grad(), self.exporter():
            outputs = model(image)
            names = {"input_names": ["image"], "output_names": self.outputs}
            torch.onnx.export(model, (image,), path, dynamo=False, opset_version=19, **names)
        arrays = zip(("image", *self.outputs), (image, *outputs), strict=True)
        return {name: tensor.numpy() for name, tensor in arrays}


@dataclass(frozen=True)
class InternImage:
    """A two-stage InternImage as its own code exported it."""

    title: str
    file: str
    sites = 2

    def export(self, path):
        shutil.copyfile(GOLDEN / self.file, path)
        return dict(np.load(GOLDEN / "internimage_io.npz"))


_AT_640 = (1, 3, 640, 640)
_YOLO = (_AT_640, ("boxes", "scores"))
MODELS = {
    "yolo11n_dcnv2": Built("YOLO11n, DCNv2", 8, networks.yolo_dcn_v2, *_YOLO, _as_standard_node),
    "yolo11n_dcnv3": Built("YOLO11n, DCNv3", 8, networks.yolo_dcn_v3, *_YOLO),
    "resnet50_dcnv2": Built(
        "ResNet-50, DCNv2",
        13,
        networks.ResNet50,
        (1, 3, 320, 512),
        ("c3", "c4", "c5"),
        _as_standard_node,
    ),
    "rtdetr": Built("RT-DETR-R18", 3, networks.RtDetr, _AT_640, ("queries",)),
    "internimage_gridsample": InternImage("InternImage, GridSample", "internimage_gridsample.onnx"),
    "internimage_trtdcnv3": InternImage("InternImage, TRTDCNv3", "internimage_trtdcnv3.onnx"),
    "birefnet_block": Built(
        "BiRefNet-style block", 4, networks.BiRefNetBlock, (1, 64, 64, 64), ("y",), _as_gathers
    ),
}
# With one that takes too long to test at its full size.
TIMED = MODELS | {
    "deformable_detr": Built(
        "Deformable DETR-R50", 12, networks.DeformableDetr, _AT_640, ("boxes", "logits")
    ),
}
